"""All that one server holds: the review, its pixels and its map, read again when results change."""

import threading
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skysift.errors import UsageError
from skysift.review.pixels import Pixels
from skysift.review.run import Run, edition_of
from skysift.review.state import Review
from skysift.review.store import Conflict, Store

if TYPE_CHECKING:
    from skysift.review.ground import Ground


class Edition:
    """The results as they were at one time. Pictures' numbers mean something only within it."""

    def __init__(self, review: Review) -> None:
        self.review, self.pixels = review, Pixels(review.run)

    @cached_property
    def ground(self) -> "Ground":
        from skysift.review.ground import Ground

        return Ground(self.review)

    def map(self) -> dict[str, Any]:
        survey = self.ground.survey()
        confirmed = survey.confirmed()
        names = ("id", "label", "score", "lat", "lon", "error_m", "detection")
        return {
            "revision": survey.revision,
            "objects": [
                {name: getattr(found, name) for name in names} | {"accepted": found.id in confirmed}
                for found in survey.objects
            ],
            "footprints": self.ground.footprints,
            "unplaced": int((survey.owners == 0).sum()),
            "remarks": survey.remarks,
        }

    def sightings(self, id: str) -> dict[str, Any]:
        """The object that a box shows on the latest map, and its boxes as they now stand."""
        survey, wanted = self.ground.latest, id.encode(errors="replace")
        if survey is None or wanted not in survey.boxes["id"]:
            survey = self.ground.survey()
        owners = survey.owners[survey.boxes["id"] == wanted]
        if not owners.any():
            raise UsageError("that box is part of no object on the map")
        with self.review.current():
            rows = survey.boxes[survey.owners == owners[0]][["picture", "id"]].tolist()
            boxes = self.review.look_up([(picture, id.decode()) for picture, id in rows])
        kept = [box for box in boxes if box["state"] != "rejected"]
        return {
            "object": survey.objects[owners[0] - 1].properties(),
            "boxes": sorted(kept, key=lambda box: -box["score"]),
        }


class Desk:
    def __init__(self, folder: Path, moved_to: Path | None) -> None:
        self.folder, self._moved_to, self._lock = folder, moved_to, threading.RLock()
        run = Run(folder, moved_to)  # First, so that a wrong folder gains no file.
        self.store = Store(folder)
        self._edition = Edition(Review(run, self.store, self._lock))

    def newest(self) -> Edition:
        with self._lock:
            if edition_of(self.folder) != self._edition.review.run.edition:
                run = Run(self.folder, self._moved_to)
                self._edition = Edition(Review(run, self.store, self._lock))
            return self._edition

    def named(self, edition: str) -> Edition:
        current = self._edition
        if edition != current.review.run.edition:
            raise Conflict("the results have changed since this page was opened: reload it")
        return current
