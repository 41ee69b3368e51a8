"""Reading `detections.jsonl` back."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NotRequired

from pydantic import FiniteFloat, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from skysift.datasets.coco import Place
from skysift.datasets.documents import explain, trail
from skysift.datasets.folders import fold
from skysift.detections import Detections
from skysift.errors import UsageError
from skysift.files import fingerprint
from skysift.outputs.run import read_run
from skysift.shapes import damage_in


class _Detection(TypedDict):
    label: str
    score: FiniteFloat
    box: tuple[Place, Place, Place, Place]


class Record(TypedDict):
    source: str
    width: NotRequired[int]
    height: NotRequired[int]
    frame: NotRequired[int | None]
    window: NotRequired[object]
    error: NotRequired[str | None]
    detections: NotRequired[list[_Detection]]


_RECORD = TypeAdapter(Record)
_UNSAFE = re.compile(r'[<>:"|?*\x00-\x1f]')  # In a file name on Windows.


def parse_record(line: str | bytes, place: str) -> Record:
    try:
        # Not pydantic's own parser, which refuses the escapes of a file name that is not UTF-8.
        return _RECORD.validate_python(json.loads(line))
    except json.JSONDecodeError as error:
        raise UsageError(f"{place}: Invalid JSON: {error.msg} (column {error.colno})") from error
    except ValidationError as error:
        keys, cause = explain(error)
        raise UsageError(f"{place}: {trail(keys)}{cause}") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{place}: Invalid JSON: {error}") from error


@dataclass(frozen=True, eq=False)
class Picture:
    """Everything found in one photo, video frame or raster."""

    name: str
    """A file name without an extension, which no other picture of the output has."""
    source: Path
    frame: int | None
    width: int
    height: int
    found: Detections


class Output:
    """A finished `detect` folder. Iterating holds one picture at a time and skips failed inputs."""

    def __init__(self, folder: Path) -> None:
        run = read_run(folder, "labels")
        self.labels = tuple(run["labels"])
        self._home = Path(run.get("directory", ""))  # Where relative sources start from.
        self._path = folder / "detections.jsonl"
        # A raster's blocks are lines of their own, and need not be next to each other.
        self._offsets: dict[tuple[str, int | None], list[int]] = defaultdict(list)
        with self._path.open("rb") as file:
            for number, line in enumerate(file, 1):
                record = parse_record(line, f"{self._path}, line {number}")
                if "detections" in record:
                    key = record["source"], record.get("frame")
                    self._offsets[key].append(file.tell() - len(line))

    def __iter__(self) -> Iterator[Picture]:
        stems = _stems({source for source, _ in self._offsets})
        with self._path.open("rb") as file:
            for (source, frame), offsets in self._offsets.items():
                rows = []
                for offset in offsets:
                    file.seek(offset)
                    record = parse_record(file.readline(), str(self._path))
                    rows += record["detections"]
                with damage_in(self._path):
                    found = Detections.from_records(rows, self.labels)
                    size = record["width"], record["height"]
                name = stems[source] if frame is None else f"{stems[source]}_{frame:06d}"
                yield Picture(name, self._home / source, frame, *size, found)


def _stems(sources: set[str]) -> dict[str, str]:
    """Each source's own stem; where stems clash, with its folder's name and then a checksum."""

    def choices(source: str) -> tuple[str, str, str]:
        path = PurePosixPath(source.replace("\\", "/"))
        stem, home = (_UNSAFE.sub("_", part).lstrip(".") for part in (path.stem, path.parent.name))
        return stem, f"{home}_{stem}", f"{stem}_{fingerprint(source)}"

    options = {source: choices(source) for source in sources}
    uses = Counter(fold(name) for names in options.values() for name in names)
    return {
        source: next(name for name in names if uses[fold(name)] == 1)
        for source, names in options.items()
    }
