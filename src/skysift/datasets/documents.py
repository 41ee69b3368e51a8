"""JSON files checked against a shape, with errors that name the line."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, TypeVar

from pydantic import TypeAdapter, ValidationError

from skysift.datasets.text import read_text
from skysift.errors import UsageError

Shape = TypeVar("Shape")
_GAP = re.compile(r"[\s,:]*")
_BETWEEN_OBJECTS = re.compile(r"\}\s*,(?=\s*\{)")
_PIECE = 50_000  # Characters.


def read_document(path: Path, shape: TypeAdapter[Shape]) -> Shape:
    try:
        return shape.validate_json(read_text(path))
    except ValidationError as error:
        reject(path, *explain(error))


def read_pieces(path: Path, shape: TypeAdapter[list[Shape]]) -> Iterator[list[Shape]]:
    """A long list of objects in pieces, which takes a fraction of the time and memory."""
    text, start, done = read_text(path), 0, 0
    while start < len(text):
        cut = _BETWEEN_OBJECTS.search(text, start + _PIECE)
        piece = text[start : cut.start() + 1] + "]" if cut else text[start:]
        try:
            rows = shape.validate_json("[" + piece if start else piece)
        except ValidationError:
            # A fault, which the whole file places rightly, or a cut inside one of the objects.
            yield read_document(path, shape)[done:]
            return
        yield rows
        start, done = cut.end() if cut else len(text), done + len(rows)


def explain(error: ValidationError) -> tuple[Sequence[int | str], str]:
    """The keys that lead to the first fault, and its cause."""
    fault = error.errors(include_url=False)[0]
    if fault["type"] == "missing" and isinstance(fault["loc"][-1], int):
        return fault["loc"][:-1], f"too few values in {fault['input']}"
    if fault["type"] == "missing":
        return fault["loc"][:-1], f"{fault['loc'][-1]!r} is missing"
    cause = fault["msg"].removeprefix("Input ")
    if fault["type"] != "json_invalid":
        cause += f", but is {json.dumps(fault['input'], default=str):.60}"
    return fault["loc"], cause


def trail(keys: Sequence[int | str]) -> str:
    """Keys as a prefix for a message, such as `annotations[3].bbox: `."""
    steps = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)
    return f"{steps.lstrip('.')}: " if keys else ""


def reject(path: Path, keys: Sequence[int | str], cause: str) -> NoReturn:
    """Raise an error about the value that `keys` lead to."""
    raise UsageError(f"{where(path, keys)}: {trail(keys)}{cause}")


def where(path: Path, keys: Sequence[int | str]) -> str:
    return f"{path}, line {_line_of(read_text(path), keys)}" if keys else str(path)


def _line_of(text: str, keys: Sequence[int | str]) -> int:
    """Parsers forget positions, so walk the text again, skipping each value that is not wanted."""
    decode = json.JSONDecoder().raw_decode

    def skip(position: int) -> int:
        gap = _GAP.match(text, position)
        return gap.end() if gap else position

    def find(key: int | str, start: int) -> int | None:
        position, index = skip(start + 1), 0
        while text[position] not in "]}":
            name = index
            if text[start] == "{":
                name, end = decode(text, position)
                position = skip(end)
            if name == key:
                return position
            position, index = skip(decode(text, position)[1]), index + 1
        return None

    position = skip(0)
    with suppress(ValueError, RecursionError):  # What only this parser refuses: stop short of it.
        for key in keys:
            if text[position] in "[{":
                position = find(key, position) or position
    return text.count("\n", 0, position) + 1
