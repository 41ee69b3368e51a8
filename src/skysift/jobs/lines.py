"""The lines of `detections.jsonl`."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any, TypeAlias

from skysift.detections import Detections
from skysift.errors import UsageError
from skysift.shapes import LARGEST, MALFORMED

Line: TypeAlias = dict[str, Any]


def result_line(source: str, size: tuple[int, int], found: Detections, **more: Any) -> Line:
    """The line of one photo, frame or block."""
    records = found.to_records()
    for record in records:
        # From the content, so that an id can never come to mean another box.
        identity = ascii((source, more.get("frame"), record["label"], record["box"]))
        record["id"] = hashlib.blake2b(identity.encode(), digest_size=8).hexdigest()
    return {"source": source, "width": size[0], "height": size[1], **more, "detections": records}


def error_line(source: str, cause: object) -> Line:
    return {"source": source, "error": str(cause)}


def encode(line: Line) -> bytes:
    # A file name that is not UTF-8 comes out as JSON escapes, which read back to the same name.
    return json.dumps(line, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def read_lines(path: Path, offset: int = 0) -> Iterator[Line]:
    """The lines of a file, without any that a crash left incomplete."""
    return (line for _, line in _numbered(path, offset))


def checked_lines(path: Path, labels: Collection[str] | None) -> Iterator[Line | None]:
    """For a file that may have been edited. None stands for a line that a crash left incomplete."""
    with path.open("rb") as file:
        for number, text in enumerate(file, 1):
            try:
                line = json.loads(text)
            except MALFORMED:
                if text.strip():
                    yield None
                continue
            if not _is_sound(line, labels):
                raise UsageError(
                    f"{path}, line {number}, is not as detect writes it: put it right, or start "
                    "afresh with --overwrite"
                )
            yield line


def _is_sound(line: Any, labels: Collection[str] | None) -> bool:
    try:
        if "error" in line:
            return isinstance(line["source"], str) and "detections" not in line
        for found in line["detections"]:
            x1, y1, x2, y2 = found["box"]
            if not abs(x1) + abs(y1) + abs(x2) + abs(y2) + abs(found["score"]) < LARGEST:
                return False
            if "id" not in found or (labels is not None and found["label"] not in labels):
                return False
        return isinstance(line["source"], str) and isinstance(line["detections"], list)
    except MALFORMED:
        return False


class Log:
    """A file of lines, to be read one source at a time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._starts: dict[str, list[int]] = defaultdict(list)
        for source, run in groupby(_numbered(path, 0), lambda pair: pair[1]["source"]):
            self._starts[source].append(next(run)[0])

    def results(self, source: str) -> Iterator[Line]:
        """The source's lines, other than errors."""
        for offset in self._starts.get(source, ()):
            run = takewhile(lambda line: line["source"] == source, read_lines(self._path, offset))
            yield from (line for line in run if "detections" in line)


def _numbered(path: Path, offset: int) -> Iterator[tuple[int, Line]]:
    if not path.exists():
        return
    with path.open("rb") as file:
        file.seek(offset)
        for text in file:
            with suppress(ValueError, RecursionError):
                if isinstance(line := json.loads(text), dict):
                    yield offset, line
            offset += len(text)
