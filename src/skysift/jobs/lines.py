"""The lines of `detections.jsonl`."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from skysift.detections import Detections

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


def read_lines(path: Path) -> Iterator[Line]:
    """The lines of a file, up to the first that a crash left incomplete."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for text in file:
            try:
                yield json.loads(text)
            except ValueError:
                return
