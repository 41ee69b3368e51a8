"""A video track's many sightings as one, in memory that does not grow with its length."""

import math
from collections import defaultdict

import numpy as np

from skysift.geo.sightings import SIGHTING, merit, weights


class Track:
    def __init__(self, frame: int, point: list[float]) -> None:
        self.frames = [frame, frame]
        self.start = self.end = point
        self.last_seen, self.last_error = -math.inf, 0.0
        self.count, self.travel = 0, 0.0
        self.sums = np.zeros(9)
        self.votes: dict[int, float] = defaultdict(float)
        self.best: np.ndarray = np.empty(0, SIGHTING)
        self.best_merit = -math.inf

    def sighting(self) -> np.ndarray:
        """One row: a parked object at the mean of its places, a moving one where last seen."""
        row, mean = self.best.copy(), self.sums / self.sums[0]
        row["moving"] = moving = self.travel > mean[4]
        row["point"] = self.end if moving else mean[1:4]
        row["error"] = self.last_error if moving else mean[4]
        row["loose"] = mean[5:].reshape(2, 2)
        row["label"] = max(self.votes, key=self.votes.__getitem__)
        row["frames"], row["count"], row["last_seen"] = self.frames, self.count, self.last_seen
        return row


def extend_tracks(tracks: dict, keys: list, sightings: np.ndarray, frame: int) -> None:
    """Add one frame's sightings to the tracks that `keys` name, starting any that are new."""
    columns = [
        np.ones(len(keys)),
        sightings["point"],
        sightings["error"],
        sightings["loose"].reshape(-1, 4),
    ]
    terms = np.column_stack(columns) * weights(sightings)[:, None]
    merits = merit(sightings).tolist()
    rows = sightings[["label", "score", "error", "time"]].tolist()
    for index, (key, point) in enumerate(zip(keys, sightings["point"].tolist(), strict=True)):
        if key not in tracks:
            tracks[key] = Track(frame, point)
        track, (label, score, error, time) = tracks[key], rows[index]
        track.sums += terms[index]
        track.count += 1
        track.votes[label] += score
        track.travel = max(track.travel, math.dist(point, track.start))
        track.frames = [min(track.frames[0], frame), max(track.frames[1], frame)]
        if time >= track.last_seen:
            track.end, track.last_seen, track.last_error = point, time, error
        if merits[index] > track.best_merit:
            track.best, track.best_merit = sightings[index : index + 1].copy(), merits[index]
