"""Following objects from frame to frame, seen from a camera that moves too."""

from collections.abc import Sequence

import numpy as np

from skysift.boxes import iou
from skysift.detections import Detections
from skysift.pipeline.suppression import near_pairs

MEMORY = 2.0  # Seconds for which a track outlives its last sighting.
PROBATION = 4  # Further frames in which a new track must prove to be more than a flicker.

_SPARSE = 0.25  # Seconds between frames from which two sightings prove it, and not three.
_LEAST_OVERLAP = 0.2  # Of boxes doubled in size, so that small, fast objects still meet.
_CLOSE_OVERLAP = 0.5  # The same for a sure track, and for a "car" that is to become a "van".
_SPEED_SECONDS = 0.2  # Speed is averaged over about this long.

# Places and speeds are complex numbers, so that turning and zooming is one multiplication.
_TRACK = np.dtype(
    [
        *[("centre", complex), ("speed", complex), ("size", float, 2), ("seen", float)],
        *[("watched", float), ("key", int), ("id", int), ("label", int)],
        *[("hits", int), ("frames", int), ("misses", int)],
    ]
)


class Tracker:
    """Holds only the tracks that are alive, so its memory and time for a frame stay flat."""

    def __init__(self, ids_used: int = 0) -> None:
        self._tracks = np.zeros(0, _TRACK)
        self._time: float | None = None
        self._keys, self._ids = 0, ids_used

    def forget(self) -> None:
        """End every track, as after a break in the picture. Ids are never used again."""
        self._tracks, self._time = self._tracks[:0], None

    def ids(self) -> dict[int, int]:
        """For the key of each living track that has proved itself, its id, counting from 1."""
        return dict(self._tracks[["key", "id"]][self._tracks["id"] > 0].tolist())

    def update(self, found: Detections, time: float, motion: Sequence[float] | None) -> list[int]:
        """The key of each box's track. `motion` is `camera_motion` since the last update."""
        step = 0.0 if self._time is None else max(time - self._time, 0)
        self._time = time
        self._predict(step, motion or (1, 0, 0, 0))
        boxes = found.boxes.astype(float)
        middles = (boxes[:, :2] + boxes[:, 2:]) / 2
        seen = np.zeros(len(found), _TRACK)
        seen["centre"] = middles[:, 0] + 1j * middles[:, 1]
        seen["size"], seen["label"] = boxes[:, 2:] - boxes[:, :2], found.classes
        seen["seen"], seen["hits"] = time, 1

        old, new = _match(self._tracks, seen, time)
        self._correct(old, seen[new], time)
        seen["key"][new] = self._tracks["key"][old]
        born = np.flatnonzero(seen["key"] == 0)
        seen["key"][born] = self._keys + 1 + np.arange(len(born))
        self._keys += len(born)
        tracks = np.concatenate([self._tracks, seen[born]], dtype=_TRACK)

        enough = tracks["hits"] >= (3 if step < _SPARSE else 2 if step < MEMORY else 1)
        proved = np.flatnonzero(enough & (tracks["id"] == 0) & (tracks["misses"] == 0))
        tracks["id"][proved] = self._ids + 1 + np.arange(len(proved))
        self._ids += len(proved)
        lost = (time - tracks["seen"] > MEMORY) & (tracks["misses"] > 1)
        failed = (tracks["id"] == 0) & (tracks["frames"] >= PROBATION)
        self._tracks = tracks[~lost & ~failed]
        return seen["key"].tolist()

    def _predict(self, step: float, motion: Sequence[float]) -> None:
        tracks, turn, shift = self._tracks, complex(*motion[:2]), complex(*motion[2:])
        tracks["speed"] *= turn
        tracks["centre"] = tracks["centre"] * turn + shift + tracks["speed"] * step
        tracks["size"] *= abs(turn)
        tracks["frames"] += 1
        tracks["misses"] += 1

    def _correct(self, rows: list[int], seen: np.ndarray, time: float) -> None:
        tracks = self._tracks[rows]
        waited = np.maximum(time - tracks["seen"], 1e-3)
        # A young track takes its mean speed so far; an older one forgets gradually.
        tracks["watched"] += waited
        span = np.minimum(tracks["watched"], waited + _SPEED_SECONDS)
        tracks["speed"] += (seen["centre"] - tracks["centre"]) / span
        tracks["size"] = (tracks["size"] + seen["size"]) / 2
        for name in ("centre", "label", "seen"):
            tracks[name] = seen[name]
        tracks["hits"] += 1
        tracks["misses"] = 0
        self._tracks[rows] = tracks


def _match(tracks: np.ndarray, seen: np.ndarray, time: float) -> tuple[list[int], list[int]]:
    """Pairs of a track and a box, each used once, the best fit first."""
    both = np.concatenate([tracks, seen], dtype=_TRACK)
    centres = np.column_stack([both["centre"].real, both["centre"].imag])
    boxes = np.hstack([centres - both["size"], centres + both["size"]])
    nearby = near_pairs(boxes, np.zeros(len(both), int), _LEAST_OVERLAP)
    pairs = np.sort(np.hstack([np.empty((2, 0), int), *map(np.stack, nearby)]), axis=0)
    old, new = pairs[:, (pairs[0] < len(tracks)) & (pairs[1] >= len(tracks))]

    fit, relabelled = iou(boxes[old], boxes[new]), both["label"][old] != both["label"][new]
    waited = np.clip(time - both["seen"][old], 0, MEMORY)
    # A track with a known speed that was seen a moment ago cannot have leapt to the next lane.
    certainty = (both["hits"][old] > 2) * np.exp(-waited / _SPEED_SECONDS)
    least = _LEAST_OVERLAP + (_CLOSE_OVERLAP - _LEAST_OVERLAP) * np.maximum(certainty, relabelled)
    # Of two tracks that fit alike, prefer the proven one, of that label, that was seen lately.
    doubt = 0.25 * (both["id"][old] == 0) + 0.35 * relabelled + 0.1 * waited
    order = np.argsort(doubt - fit, kind="stable")
    order = order[fit[order] > least[order]]
    matches: dict[int, int] = {}
    taken = set()
    for track, box in zip(old[order].tolist(), (new[order] - len(tracks)).tolist(), strict=True):
        if track not in matches and box not in taken:
            matches[track] = box
            taken.add(box)
    return list(matches), list(matches.values())
