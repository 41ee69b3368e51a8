"""A `detect` output in memory, as pictures to page through. Nothing here writes to it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skysift.errors import UsageError
from skysift.files import fingerprint
from skysift.jobs.folder import FORMAT_VERSION, LOG
from skysift.jobs.lines import Line, checked_lines
from skysift.jobs.reading import ReadOptions
from skysift.outputs.run import read_run
from skysift.review.sources import Sources
from skysift.shapes import MALFORMED

OPEN, ACCEPTED, REJECTED = range(3)
STATES = ("open", "accepted", "rejected")
BOX = np.dtype(
    [
        ("id", "S16"),
        ("label", "i4"),  # a place in `Run.labels`
        ("called", "i4"),  # the label that the model gave it
        ("score", "f8"),
        ("box", "f8", 4),
        ("picture", "i4"),  # in a map, the block whose middle is nearest
        ("track", "i4"),  # 0 for none
        ("group", "i4"),  # shared by the sightings of one object or track; 0 for none
        ("state", "i1"),
    ]
)
_JOB = ("prompts", "negative", "models", "settings", "reading")


@dataclass(eq=False)
class Sheet:
    """What boxes are drawn on: a photo, a video frame or a whole map."""

    line: Line
    """Its first line, without the detections."""
    found: np.ndarray
    pictures: list[int] = field(default_factory=list)

    @property
    def source(self) -> str:
        return self.line["source"]


class Picture(NamedTuple):
    """What is looked at and checked in one go: a photo, a frame, or one block of a map."""

    sheet: int
    window: tuple[int, int, int, int]


def edition_of(folder: Path) -> str:
    """A name that changes whenever `detect` writes to the folder."""
    try:
        status = (folder / LOG).stat()
    except OSError:
        return "none"
    return fingerprint(folder.absolute(), status.st_size, status.st_mtime_ns)[:12]


class Run:
    """`moved_to` is a folder in which to look for sources that are no longer where they were."""

    def __init__(self, folder: Path, moved_to: Path | None = None) -> None:
        self.folder, self.edition = folder, edition_of(folder)
        self.record = record = _read_record(folder)
        self.labels: list[str] = list(record["labels"])
        """The job's own, and then those that decisions bring."""
        self.job = fingerprint([record.get(key) for key in _JOB])
        try:
            self.reading = ReadOptions(**record.get("reading", {}))
        except MALFORMED as error:
            raise UsageError(f"{folder / 'run.json'} is damaged: {error}") from error
        self.sources = Sources(Path(record.get("directory", "")), record["sources"], moved_to)
        self.sheets: list[Sheet] = []
        self.pictures: list[Picture] = []
        self.failures: dict[str, str] = {}
        self.places: dict[tuple[str, int | None], int] = {}
        """Each sheet's number, by source and frame."""
        self._numbers = {label: number for number, label in enumerate(self.labels)}
        self._groups: dict[Any, int] = {None: 0}
        try:
            self._read_lines()
        except MALFORMED as error:
            raise UsageError(f"{folder / LOG} is not as detect writes it: {error!r}") from error

    def label_number(self, label: str) -> int:
        if label not in self._numbers:
            self._numbers[label] = len(self.labels)
            self.labels.append(label)
        return self._numbers[label]

    def title(self, picture: int) -> str:
        sheet, window = self.pictures[picture]
        line = self.sheets[sheet].line
        name = Path(line["source"]).name
        if "frame" in line:
            return f"{name} · frame {line['frame']}"
        return (
            f"{name} · {window[0]}, {window[1]}" if len(self.sheets[sheet].pictures) > 1 else name
        )

    def homes(self, sheet: Sheet, boxes: np.ndarray) -> np.ndarray | int:
        """The picture under which each of a sheet's boxes is counted."""
        if len(sheet.pictures) == 1:
            return sheet.pictures[0]
        from scipy.spatial import KDTree

        windows = np.array([self.pictures[number].window for number in sheet.pictures])
        sides = 2 * (windows[0, 2:] - windows[0, :2])
        tree = KDTree((windows[:, :2] + windows[:, 2:]) / sides)
        nearest = tree.query((boxes[:, :2] + boxes[:, 2:]) / sides, p=np.inf)[1]
        return np.array(sheet.pictures)[nearest]

    def _read_lines(self) -> None:
        parts: list[list[np.ndarray]] = []
        for line in filter(None, checked_lines(self.folder / LOG, self._numbers)):
            if "error" in line:
                self.failures[line["source"]] = line["error"]
                continue
            found = self._table(line["source"], line.pop("detections"))
            number = self.places.setdefault((line["source"], line.get("frame")), len(parts))
            if number == len(parts):
                parts.append([])
                self.sheets.append(Sheet(line, found))
            parts[number].append(found)
            self.sheets[number].pictures.append(len(self.pictures))
            window = line.get("window", (0, 0, line["width"], line["height"]))
            self.pictures.append(Picture(number, tuple(window)))
        for sheet, tables in zip(self.sheets, parts, strict=True):
            sheet.found = np.concatenate(tables) if tables[1:] else tables[0]
            sheet.found["picture"] = self.homes(sheet, sheet.found["box"])

    def _table(self, source: str, records: list[dict[str, Any]]) -> np.ndarray:
        rows, groups = [], self._groups
        for found in records:
            track = found.get("track") or 0
            key = found.get("object") or ((source, track) if track else None)
            label, group = self._numbers[found["label"]], groups.setdefault(key, len(groups))
            own = found["id"], label, label, found["score"], found["box"]
            rows.append((*own, 0, track, group, OPEN))
        return np.array(rows, BOX)


def _read_record(folder: Path) -> dict[str, Any]:
    record = read_run(folder, "format_version", "labels", "sources")
    if not (folder / LOG).is_file():
        raise UsageError(f"{folder} is not the output of `skysift detect`: it has no {LOG}")
    version = record["format_version"]
    if version != FORMAT_VERSION:
        raise UsageError(f"{folder} is in format {version}; this Skysift reads {FORMAT_VERSION}")
    return record
