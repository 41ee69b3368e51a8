"""Checking stored JSON against type hints, for the paths that have no time to import pydantic."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from skysift.errors import SkysiftError, UsageError

LARGEST = 1e15
"""No size, place or score comes near this, and products of such numbers stay finite."""
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
"""What parsing, and then using, data of the wrong shape raises."""


@contextmanager
def damage_in(name: object, remedy: str = "") -> Iterator[None]:
    """Around code that takes a stored file apart: what goes wrong is the file's fault."""
    try:
        yield
    except SkysiftError:
        raise
    except MALFORMED as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise UsageError(f"{name} is damaged ({cause:.200}){remedy and ': '}{remedy}") from error


def check_shape(content: Any, hints: Mapping[str, Any] | type) -> None:
    """Raise `ValueError` unless each key that `content` has fits its hint, or its field's."""
    if not isinstance(content, dict):
        raise ValueError(f"expected an object, but found {content!r:.40}")
    for key, hint in (get_type_hints(hints) if isinstance(hints, type) else hints).items():
        if key in content and is_dataclass(hint):
            check_shape(content[key], get_type_hints(hint))
        elif key in content and not _fits(content[key], hint):
            raise ValueError(f"{key} cannot be {content[key]!r:.40}")


def _fits(value: Any, hint: Any) -> bool:
    origin, inner = get_origin(hint), get_args(hint)
    if origin is UnionType:
        return any(_fits(value, choice) for choice in inner)
    if origin is list:
        return isinstance(value, list) and all(_fits(item, inner[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(_fits(item, inner[1]) for item in value.values())
    if hint is float:
        return type(value) in (int, float) and abs(value) < LARGEST
    return type(value) is hint if hint in (bool, int, str, type(None)) else True
