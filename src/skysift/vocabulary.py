"""What the user asked to find: labels, the prompts behind them, and look-alikes to leave out."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self, TypeAlias

from skysift.errors import UsageError

Find: TypeAlias = str | Iterable[str] | Mapping[str, str | Iterable[str]]

# Keyboards for Chinese, Japanese and Arabic type their own commas, and a spreadsheet pastes tabs.
_SEPARATORS = re.compile("[,;\t\r\n\uff0c\uff1b\u3001\u060c]")
# Blanks, and the quotes and invisible marks that come along with a pasted list.
_WRAPPING = ' \xa0\u3000\u200b\ufeff"\u201c\u201d'
_UNDECODED = re.compile("[\ud800-\udfff]")


def normalise(prompt: str) -> str:
    """The spelling that a model sees: lower case, with single spaces for blanks and underscores."""
    return " ".join(unicodedata.normalize("NFKC", prompt).lower().replace("_", " ").split())


@dataclass(frozen=True)
class Vocabulary:
    """Labels as typed, each with its normalised prompts, and the negative prompts."""

    prompts: dict[str, tuple[str, ...]]
    negatives: tuple[str, ...] = ()

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.prompts)

    @classmethod
    def parse(cls, find: Find, negative: str | Iterable[str] = ()) -> Self:
        """Read `"car, boat=ship|ferry"`, a list of literal labels, or a map of label to prompts."""
        prompts: dict[str, tuple[str, ...]] = {}
        for label, words in _entries(find):
            cleaned = _clean([words] if isinstance(words, str) else words)
            if not isinstance(label, str) or not label.strip() or not cleaned:
                raise UsageError(f"every label needs a name and a prompt, but got {label!r}")
            prompts[label] = tuple(sorted({*cleaned, *prompts.get(label, ())}))
        if not prompts:
            raise UsageError('name at least one thing to find, such as "car, person"')
        negatives = _clean(split_list(negative) if isinstance(negative, str) else negative)
        if both := set(negatives).intersection(word for row in prompts.values() for word in row):
            raise UsageError(f"{min(both)!r} is both a thing to find and a negative prompt")
        return cls(prompts, negatives)


def _entries(find: Find) -> list[tuple[str, str | Iterable[str]]]:
    if isinstance(find, Mapping):
        return list(find.items())
    if not isinstance(find, str):
        return [(label, [label]) for label in find]
    parts = (part.partition("=") for part in split_list(find))
    return [(label.strip(), words.split("|") if sign else label) for label, sign, words in parts]


def split_list(text: str) -> list[str]:
    """The items of a list that was typed or pasted."""
    return [item for part in _SEPARATORS.split(text) if (item := part.strip(_WRAPPING).strip())]


def _clean(words: Iterable[str]) -> tuple[str, ...]:
    words = list(words)
    if wrong := [word for word in words if not isinstance(word, str)]:
        raise UsageError(f"a prompt must be text, but got {wrong[0]!r}")
    if wrong := list(filter(_UNDECODED.search, words)):
        raise UsageError(f"the prompt {wrong[0]!r} is not UTF-8 text")
    return tuple(sorted({normalise(word) for word in words} - {""}))
