"""Text files of labels: rows of numbers and JSON, with errors that name the file and line."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from skysift.errors import UsageError


def read_text(path: Path) -> str:
    """Any of the Unicode encodings that JSON allows, with or without a byte-order mark."""
    try:
        content = path.read_bytes()
        return content.decode(json.detect_encoding(content))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: not UTF-8 text; save it as UTF-8") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from error


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of numbers, and the line of the file that each came from."""

    path: Path
    values: np.ndarray
    lines: Sequence[int]

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"

    def require(self, valid: np.ndarray, cause: str) -> None:
        """Stop at the first row that is not `valid`."""
        if not valid.all():
            row = int(valid.argmin())
            shown = ",".join(f"{value:g}" for value in self.values[row])
            raise UsageError(f"{self.place(row)}: {cause}, but the row is {shown}")


def read_rows(path: Path) -> list[tuple[int, list[float]]]:
    """Each line's number and values."""
    rows = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if fields := re.split(r"[,\s]+", line.strip().rstrip(",")) if line.strip() else []:
            try:
                values = [float(field) for field in fields]
            except ValueError as error:
                raise UsageError(f"{path}, line {number}: {error}") from error
            if not all(map(math.isfinite, values)):
                raise UsageError(f"{path}, line {number}: not a finite number")
            rows.append((number, values))
    return rows


def read_table(path: Path, columns: str, needed: int) -> Table:
    """The first `needed` of the comma-separated `columns`; a row may stop after those."""
    rows = read_rows(path)
    for number, values in rows:
        if not needed <= len(values) <= columns.count(",") + 1:
            raise UsageError(f"{path}, line {number}: expected {columns}")
    values = np.array([values[:needed] for _, values in rows]).reshape(-1, needed)
    return Table(path, values, [number for number, _ in rows])
