"""The corrected boxes on the ground, placed and merged by the same code as in `detect`."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from skysift.boxes import iou
from skysift.errors import InputError
from skysift.geo.earth import to_lat_lon
from skysift.geo.objects import GroundObject
from skysift.geo.placing import Placer, kind_of
from skysift.jobs.lines import Line
from skysift.jobs.locate import find_objects, open_inputs, sighting_key
from skysift.jobs.poses import read_poses
from skysift.review.run import ACCEPTED, REJECTED, Run
from skysift.review.state import Filter, Review, strong

# Around a picture, as shares of its sides. An oblique one's far corners may show no ground.
_RIM = np.array([[0, 0], [1, 0], *([1, y / 4] for y in range(1, 5)), [0, 1]])
_RIM = np.vstack([_RIM, [[0, y / 4] for y in (3, 2, 1)]])
_FOOTPRINT_EVERY = 2.0  # Seconds of video.
_NEAR_FRAMES, _SAME_TRACK = 5, 0.3


@dataclass
class Survey:
    """The objects at one revision, whatever the filter."""

    revision: int
    boxes: np.ndarray
    """All but the rejected ones."""
    owners: np.ndarray
    """Each box's object, or 0."""
    objects: list[GroundObject] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def in_view(self, view: Filter) -> list[GroundObject]:
        return [
            found
            for found in self.objects
            if found.score >= view.threshold and found.label not in view.hidden
        ]

    def confirmed(self) -> set[int]:
        """The objects with a sighting that a person has accepted."""
        return set(self.owners[self.boxes["state"] == ACCEPTED].tolist())

    def unplaced(self, run: Run, view: Filter) -> int:
        """How many boxes in view are in no object."""
        boxes = self.boxes[(self.owners == 0) & strong(self.boxes, view.threshold)]
        return sum(run.labels[label] not in view.hidden for label in boxes["label"].tolist())


class Ground:
    """Works from a copy, so that deciding can go on while a large survey is merged."""

    def __init__(self, review: Review) -> None:
        self._review, self._run = review, review.run
        self._lock = threading.Lock()
        self.latest: Survey | None = None
        self.footprints: list[dict[str, Any]] | None = None
        """Known after the first `survey`."""

    def survey(self) -> Survey:
        with self._lock:
            with self._review.current():
                revision, boxes = self._review.revision, self._review.boxes
                if self.latest and self.latest.revision == revision:
                    return self.latest
                boxes = boxes[boxes["state"] != REJECTED]
            self.latest = self._locate(Survey(revision, boxes, np.zeros(len(boxes), int)))
            return self.latest

    def _locate(self, survey: Survey) -> Survey:
        run = self._run
        options, poses = read_poses(run.folder)
        kinds = {sheet.source: kind_of(sheet.line) for sheet in run.sheets}
        if problem := run.sources.problem(kinds):  # Objects would be missing without a word.
            raise InputError(problem)
        names = {source: _name_now(run, source) for source in kinds}
        with ExitStack() as stack:
            areas, terrain = open_inputs(options, (), stack)
            placer = Placer(run.sources.directory, options, terrain)
            photos = [names[source] for source in kinds if kinds[source] == "photo"]
            placer.restore_photos(photos, {names[s]: poses[s] for s in poses if s in names})
            known = {names[s] for s in kinds if placer.can_place(names[s], kinds[s])}
            table = _as_corrected(run, survey.boxes)
            survey.objects, owners, _ = find_objects(_lines(run, table, names), placer, known)
            survey.remarks = list({note: 0 for row in placer.remarks.values() for note in row})
            if self.footprints is None:
                self.footprints = list(_footprints(run, placer, names, known))
        survey.owners[:] = [
            owners.get(sighting_key(line, number, index), 0)
            for number, line in _lines(run, table, names)
            for index in range(len(line["detections"]))
        ]
        if areas and survey.objects:
            from skysift.geo.areas import mark_areas

            mark_areas(survey.objects, areas)
        return survey


def _name_now(run: Run, source: str) -> str:
    sources = run.sources
    moved = sources.is_file(source) and sources.path(source) != sources.directory / source
    return str(sources.path(source).absolute()) if moved else source


def _bounds(run: Run, boxes: np.ndarray) -> list[int]:
    """Where each sheet's boxes start, and where the last end."""
    sheets = np.array([picture.sheet for picture in run.pictures], int)[boxes["picture"]]
    return np.searchsorted(sheets, np.arange(len(run.sheets) + 1)).tolist()


def _as_corrected(run: Run, boxes: np.ndarray) -> np.ndarray:
    """A person's word is certain, and holds for the object's other sightings too.

    A new label outranks a mere acceptance, so that it neither loses the vote nor splits the object.
    """
    boxes, accepted = boxes.copy(), boxes["state"] == ACCEPTED
    boxes["score"][accepted] = 1
    for speaking in (accepted, accepted & (boxes["label"] != boxes["called"])):
        said = np.full(boxes["group"].max(initial=0) + 1, -1)
        said[boxes["group"][speaking]], said[0] = boxes["label"][speaking], -1
        told = ~speaking & (said[boxes["group"]] >= 0)
        boxes["label"][told] = said[boxes["group"][told]]
    _extend_tracks(run, boxes)
    return boxes


def _extend_tracks(run: Run, boxes: np.ndarray) -> None:
    """A box added to a frame joins the track that it overlaps nearby, or else starts its own."""
    bounds, unused = _bounds(run, boxes), boxes["track"].max(initial=0) + 1
    for row in np.flatnonzero((boxes["state"] == ACCEPTED) & (boxes["track"] == 0)).tolist():
        number = run.pictures[boxes["picture"][row]].sheet
        if "frame" not in run.sheets[number].line:
            continue
        around = range(max(number - _NEAR_FRAMES, 0), number + _NEAR_FRAMES + 1)
        same = [n for n in around[: len(run.sheets) - around.start] if _one_video(run, n, number)]
        near = boxes[bounds[same[0]] : bounds[same[-1] + 1]]
        taken = [0, *boxes["track"][bounds[number] : bounds[number + 1]]]
        near = near[~np.isin(near["track"], taken) & (near["label"] == boxes["label"][row])]
        overlaps = iou(near["box"], boxes["box"][row])
        fits = overlaps.max(initial=0) >= _SAME_TRACK
        boxes["track"][row] = near["track"][overlaps.argmax()] if fits else unused
        unused += 1


def _one_video(run: Run, first: int, second: int) -> bool:
    return run.sheets[first].source == run.sheets[second].source


def _lines(run: Run, boxes: np.ndarray, names: dict[str, str]) -> Iterator[tuple[int, Line]]:
    """As `detections.jsonl` would have them."""
    bounds = _bounds(run, boxes)
    for number, sheet in enumerate(run.sheets):
        own = boxes[bounds[number] : bounds[number + 1]]
        columns = (own[name].tolist() for name in ("id", "label", "score", "box", "track"))
        found = [
            {"id": id.decode(), "label": run.labels[label], "score": score, "box": box}
            | {"track": track or None}
            for id, label, score, box, track in zip(*columns, strict=True)
        ]
        yield number, sheet.line | {"source": names[sheet.source], "detections": found}


def _footprints(
    run: Run, placer: Placer, names: dict[str, str], known: set[str]
) -> Iterator[dict[str, Any]]:
    due: dict[str, float] = defaultdict(float)
    for number, (sheet, window) in enumerate(run.pictures):
        line = run.sheets[sheet].line
        source = names[line["source"]]
        if source not in known or line.get("time", 0) < due[source]:
            continue
        due[source] = line["time"] + _FOOTPRINT_EVERY if "frame" in line else 0
        points = window[:2] + _RIM * np.subtract(window[2:], window[:2])
        marks = [{"box": box} for box in np.hstack([points - 0.5, points + 0.5]).tolist()]
        table = placer.place(line | {"source": source, "detections": marks})
        if table is not None and (seen := np.isfinite(table["error"])).sum() > 2:
            rim = np.column_stack(to_lat_lon(table["point"][seen])).round(7)
            yield {"picture": number, "rim": rim.tolist()}
