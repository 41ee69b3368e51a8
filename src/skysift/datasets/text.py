"""Text files of labels, with errors that name the file and the line."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from skysift.errors import UsageError
from skysift.files import check_size
from skysift.shapes import LARGEST, damage_in

# Files that were joined keep their byte-order marks, and DOS ends one with Ctrl-Z.
_BLANKS = " \t\n\xa0\u200b\ufeff\x1a"
_SPACED = re.compile(r'[\d."]\s+[-+.\d"]')
_COMMENT = re.compile("#(?![A-Z#]).*")  # But not a spreadsheet's #VALUE! or #N/A.
_THOUSANDS = re.compile(r"[1-9][.,]\d{3}")
_MOST_PADDING = 20_000_000  # Cells, when every row is made as long as the longest.


def read_text(path: Path, megabytes: int = 4000) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    try:
        check_size(path, megabytes)
        content = path.read_bytes()
        return content.decode(json.detect_encoding(content))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: not UTF-8 text; save it as UTF-8") from error


def read_json(path: Path) -> Any:
    with damage_in(path):
        try:
            return json.loads(read_text(path))
        except json.JSONDecodeError as error:
            raise UsageError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from error


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, trimmed, each with its number."""
    for number, line in enumerate(io.StringIO(read_text(path), newline=None), 1):
        if line := line.strip(_BLANKS):
            yield number, line


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of numbers, and the line of the file that each came from."""

    path: Path
    values: np.ndarray
    """(rows, columns). Rows shorter than the longest are padded with NaN."""
    lines: Sequence[int]

    @property
    def lengths(self) -> np.ndarray:
        return np.isfinite(self.values).sum(axis=1)

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"

    def require(self, valid: np.ndarray, rule: str) -> None:
        """Stop at the first row that is not `valid`."""
        if not valid.all():
            row = int(valid.argmin())
            shown = " ".join(f"{value:g}" for value in self.values[row, : self.lengths[row]])
            raise UsageError(f"{self.place(row)}: {rule}, but the row is: {shown}")


def read_table(path: Path, columns: Sequence[str], *, least: int, most: float = 0) -> Table:
    """Rows of `least` to `most` numbers (by default all `columns`), however they are separated."""
    table = _read_plain(path) or _read_untidy(path, columns)
    most, lengths = most or len(columns), table.lengths
    table.require((lengths >= least) & (lengths <= most), f"expected {', '.join(columns)}")
    return table


def _read_plain(path: Path) -> Table | None:
    """The fast way, for a file as a program writes it."""
    lines = read_text(path).rstrip().splitlines()
    if lines:
        with suppress(ValueError):
            delimiter = "," if "," in lines[0] else None
            values = np.loadtxt(lines, delimiter=delimiter, comments=None, ndmin=2)
            if len(values) == len(lines) and (np.abs(values) < LARGEST).all():
                return Table(path, values, range(1, len(lines) + 1))
    return None


def _read_untidy(path: Path, columns: Sequence[str]) -> Table:
    rows: dict[int, list[float]] = {}
    for number, line in read_lines(path):
        line = _COMMENT.sub("", line).rstrip(",;" + _BLANKS)
        if not line or line.startswith("sep="):
            continue
        try:
            fields = _fields(line)
            if rows or not _is_header(fields, columns):
                rows[number] = [_number(field, ";" in line) for field in fields]
        except (ValueError, csv.Error) as error:
            expected = ", ".join(columns)
            raise UsageError(f"{path}, line {number}: {error}; expected {expected}") from error
    width = max([len(columns), *map(len, rows.values())])
    if len(rows) * (width - len(columns)) - sum(map(len, rows.values())) > _MOST_PADDING:
        line_number = next(number for number, row in rows.items() if len(row) == width)
        raise UsageError(
            f"{path}, line {line_number}: {width:,} values are past the limit for one row of a "
            f"file with {len(rows):,}"
        )
    values = np.full((len(rows), width), np.nan)
    for padded, row in zip(values, rows.values(), strict=True):
        padded[: len(row)] = row
    return Table(path, values, list(rows))


def _fields(line: str) -> list[str]:
    if ";" not in line and (_SPACED.search(line) or "," not in line):
        # Two tabs in a row are an empty cell, which must not shift the columns after it.
        return re.split(r" *\t *|\s+", line)
    return next(csv.reader([line], delimiter=";" if ";" in line else ",", skipinitialspace=True))


def _is_header(fields: list[str], columns: Sequence[str]) -> bool:
    """Only titles in the format's own order: any other header may mean other columns."""
    return len(fields) > 1 and all(
        column in field.lower() for column, field in zip(columns, fields, strict=False)
    )


def _number(field: str, continental: bool) -> float:
    """Where semicolons part the values, a point may be what parts thousands."""
    field = field.strip('"' + _BLANKS).replace("\u2212", "-")
    if _THOUSANDS.fullmatch(field) and (continental or "," in field):
        whole, part = field[0], field[2:]
        raise ValueError(
            f"{field!r} could be {whole}{part} or {whole}.{part}0, so write one of those"
        )
    with suppress(ValueError):
        if abs(value := float(field.replace(",", "."))) < LARGEST:
            return value
    raise ValueError(f"{field[:40]!r} is not a number" if field else "a value is missing")
