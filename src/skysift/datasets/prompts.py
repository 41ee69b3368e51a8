"""The words that a model is asked for, given a dataset's class names."""

from collections.abc import Mapping, Sequence

from skysift.errors import UsageError
from skysift.vocabulary import normalise

# Names that mean something else to a text encoder than to the people who labelled them.
_MEANINGS = {"motor": "motorcycle"}


def default_prompt(name: str) -> str:
    words = normalise(name.replace("-", " ")) or name
    return _MEANINGS.get(words, words)


def prompts_for(classes: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """Each class's prompt: the one in `chosen`, or else its name in plain words."""
    if unknown := [name for name in chosen if name not in classes]:
        raise UsageError(
            f"a prompt is given for {unknown[0]!r}, but the classes are {', '.join(classes)}"
        )
    return {name: chosen.get(name) or default_prompt(name) for name in classes}
