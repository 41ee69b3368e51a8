"""Background vocabularies: the shipped lists, and files with one word to a line."""

import random
from collections.abc import Iterable, Sequence
from pathlib import Path

from skysift.errors import UsageError
from skysift.vocabulary import normalise, split_list

GROUPS = {
    "streetscape": ("road", "building", "sidewalk", "rooftop", "parking lot"),
    "terrain": ("tree", "grass", "farmland", "water", "sand", "soil", "rock", "mountain"),
    "atmosphere": ("sky", "cloud", "fog", "haze", "shadow", "glare", "darkness"),
}
ALL = tuple(word for words in GROUPS.values() for word in words)
CANDIDATES = (
    *ALL,
    *("asphalt", "pavement", "crosswalk", "road marking", "railway", "bridge", "wall", "fence"),
    *("plaza", "runway", "street light", "bush", "forest", "field", "river", "sea", "beach"),
    *("snow", "mud", "gravel", "reflection", "smoke", "rain", "sunlight"),
)
# Nothing that a drone sees or looks for: the control of the paper's Table 4(d).
_UNRELATED = (
    *("violin", "teapot", "keyboard", "pillow", "banana", "stapler", "candle", "wallet"),
    *("toothbrush", "necklace", "sandwich", "dictionary", "hammer", "glove", "spoon", "lipstick"),
    *("chess", "curtain", "envelope", "microscope"),
)
LISTS: dict[str, Sequence[str]] = {
    "all": ALL,
    **GROUPS,
    **{f"random-{count}": random.Random(0).sample(_UNRELATED, count) for count in (5, 10, 20)},
}


def read_words(source: str | Path | Sequence[str]) -> list[str]:
    """The words of a shipped list, of a file in which `#` starts a comment, or as given."""
    if isinstance(source, str) and source in LISTS:
        source = LISTS[source]
    if isinstance(source, str | Path):
        try:
            lines = Path(source).read_text(encoding="utf-8-sig").splitlines()
        except (OSError, UnicodeDecodeError) as error:
            raise UsageError(
                f"{source} is neither a text file of words nor one of {', '.join(LISTS)}"
            ) from error
        source = [word for line in lines for word in split_list(line.partition("#")[0])]
    if not (words := list(dict.fromkeys(filter(None, map(normalise, source))))):
        raise UsageError("the list of background words is empty")
    return words


def clash(word: str, prompts: Iterable[str]) -> str | None:
    """A prompt that names the same kind of thing as `word`, as "tree" and "palm trees" do."""
    return next((prompt for prompt in prompts if _noun(prompt) == _noun(word)), None)


def _noun(phrase: str) -> str:
    return normalise(phrase).rpartition(" ")[2].removesuffix("s")
