"""A video as a task: frames are searched in any order, and tracked in theirs."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from skysift.detections import Detections
from skysift.errors import InputError
from skysift.jobs.lines import Line, error_line, result_line
from skysift.jobs.work import Piece, Step, Task, ready
from skysift.media.video import Frame, Mark, count_frames, list_marks, read_frames
from skysift.pipeline.motion import camera_motion, thumbnail
from skysift.pipeline.search import Search
from skysift.pipeline.tracking import MEMORY, PROBATION, Tracker

CLIP = 150  # Searched frames in a piece that is sent to another machine.


class VideoTask(Task):
    """`earlier` has the lines that an interrupted run wrote, of which `latest` is the last."""

    def __init__(
        self,
        name: str,
        path: Path,
        labels: Sequence[str],
        stride: int,
        earlier: Iterable[Line] = (),
        latest: Line | None = None,
    ) -> None:
        super().__init__(name, path)
        self._labels, self._stride, self._earlier = labels, stride, earlier
        self._after = Mark(latest["frame"], latest["time"]) if latest else None
        self._done = latest["frame"] if latest else -1
        with suppress(InputError):  # Reading it will say what is wrong.
            self.to_do = max(math.ceil((count_frames(self.path) - self._done - 1) / stride), 1)

    def pieces(self, *, spread: bool) -> Iterable[Piece]:
        marks = list_marks(self.path)[max(self._done, 0) : -1] if spread else []
        cuts = marks[:: self._stride * CLIP][1:]
        ends = [*(mark.time for mark in cuts), math.inf]
        return [
            partial(_clip, self.name, self.path, self._stride, after, end)
            for after, end in zip([self._after, *cuts], ends, strict=True)
        ]

    def finish(self, raw: Iterator[Line]) -> Iterator[Line]:
        causes: list[str] = []

        def frames() -> Iterator[Line]:
            for line in raw:
                if "error" in line:
                    causes.append(line["error"])
                    return  # A later clip's frames would leave a hole that no rerun fills.
                if "detections" in line:
                    yield line

        # Tracking the earlier lines again puts the tracker in the very state that it had.
        lines = add_tracks(chain(self._earlier, frames()), self._labels, Tracker(), PROBATION)
        held, damaged = None, 0
        for line in lines:
            damaged += line.get("damaged", 0)
            if held:
                yield held
            held = line if line["frame"] > self._done else None
        if damaged:
            causes.append(f"the video is damaged in about {damaged:,} of its frames")
        if held:
            yield held if causes else {**held, "last": True}
        if causes:
            yield error_line(self.name, "; ".join(causes))


class FrameSteps:
    """Makes the step for each frame in turn, which also measures the motion since the last."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._before: np.ndarray | None = None

    def __call__(self, frame: Frame) -> Step:
        before, after = self._before, thumbnail(frame.pixels)
        self._before = after

        def step(search: Search) -> Line:
            height, width = frame.pixels.shape[:2]
            motion = None if before is None else camera_motion(before, after, width)
            place = {"frame": frame.number, "time": frame.time, "motion": motion, **frame.notes}
            return result_line(self._name, (width, height), search.run(frame.pixels), **place)

        return step


def add_tracks(
    lines: Iterable[Line], labels: Sequence[str], tracker: Tracker, lag: int
) -> Iterator[Line]:
    """Give each detection its `track`, or None if it has not proved to be more than a flicker.

    Lines are held back for `lag` frames, so that a track has its id from its first sighting on.
    """
    held: deque[tuple[Line, list[int]]] = deque()
    size = None
    for line in lines:
        if line.get("gap", 0) > MEMORY or (line["width"], line["height"]) != size:
            tracker.forget()
        size = line["width"], line["height"]
        found = Detections.from_records(line["detections"], labels)
        held.append((line, tracker.update(found, line["time"], line["motion"])))
        for record in line["detections"]:
            record["track"] = None
        ids = tracker.ids()
        for waiting, keys in held:
            for record, key in zip(waiting["detections"], keys, strict=True):
                if key in ids:
                    record["track"] = ids[key]
        if len(held) > lag:
            yield held.popleft()[0]
    yield from (line for line, _ in held)


def _clip(name: str, path: Path, stride: int, after: Mark | None, end: float) -> Iterator[Step]:
    steps = FrameSteps(name)
    for frame in read_frames(path, stride, after, end):
        step = steps(frame)
        # The frame at `after` is done, and is read only to measure the motion from it.
        yield ready({"source": name}) if after and frame.number <= after.number else step
