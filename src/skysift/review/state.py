"""A run with its decisions applied, kept in step with the file that holds them."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from skysift.boxes import area, common
from skysift.errors import UsageError
from skysift.review.decisions import adopt, apply, check_subject
from skysift.review.run import ACCEPTED, BOX, REJECTED, STATES, Run
from skysift.review.store import Store


@dataclass(frozen=True)
class Filter:
    """What is in view. The threshold never hides a box that a person has accepted."""

    threshold: float = 0.0
    hidden: Sequence[str] = ()
    """Labels."""


class Review:
    """Use it within `current`, which makes it safe to share among threads."""

    def __init__(self, run: Run, store: Store, lock: threading.RLock) -> None:
        self.run, self.store, self._lock = run, store, lock
        # One table for all boxes, sheet after sheet, so that counting them takes no loop.
        self.boxes = np.frombuffer(bytearray().join(s.found.tobytes() for s in run.sheets), BOX)
        self._starts = np.cumsum([0, *(len(sheet.found) for sheet in run.sheets)])
        self.decisions: dict[int, dict[str, Any]] = {}
        self.checked: dict[int, set[str]] = {}
        """The labels that each picture was checked for."""
        self._keys: dict[int, str] = {}
        self.revision = store.latest()
        self.strays = 0
        """Sheets with decisions that are not part of this run."""
        sheets = [(self.sheet_named(key), key) for key in store.sheets()]
        for number, key in sheets:
            if number is None:
                self.strays += 1
            else:
                adopt(run, run.sheets[number], store.read(key))
        self._load([number for number, _ in sheets])

    @contextmanager
    def current(self) -> Iterator[None]:
        with self._lock:
            self.catch_up()
            yield

    def catch_up(self) -> None:
        """Take in the steps that were saved since the last look, by this process or another."""
        if (latest := self.store.latest()) != self.revision:
            self._load([self.sheet_named(key) for key in self.store.sheets(self.revision)])
            self.revision = latest

    def key(self, sheet: int) -> str:
        """The sheet's name in the store."""
        if sheet not in self._keys:
            line = self.run.sheets[sheet].line
            mark = self.run.sources.mark(line["source"])
            self._keys[sheet] = json.dumps([*mark, line.get("frame")])
        return self._keys[sheet]

    def sheet_named(self, key: str) -> int | None:
        *mark, frame = json.loads(key)
        sheet = self.run.places.get((self.run.sources.recognise(mark) or "", frame))
        return sheet if sheet is not None and self._keys.setdefault(sheet, key) == key else None

    def sheet_of(self, picture: int) -> int:
        if not 0 <= picture < len(self.run.pictures):
            raise UsageError(f"there is no picture {picture}")
        return self.run.pictures[picture].sheet

    def on_sheet(self, sheet: int) -> np.ndarray:
        return self.boxes[self._starts[sheet] : self._starts[sheet + 1]]

    def in_picture(self, picture: int) -> np.ndarray:
        """With those that reach in from a map's neighbouring blocks."""
        boxes = self.on_sheet(self.sheet_of(picture))
        return boxes[area(common(boxes["box"], np.array(self.run.pictures[picture].window))) > 0]

    def find(self, picture: int, id: str) -> np.void | None:
        boxes = self.on_sheet(self.sheet_of(picture))
        return next(iter(boxes[boxes["id"] == id.encode(errors="replace")]), None)

    def look_up(self, named: Sequence[tuple[int, str]]) -> list[dict[str, Any]]:
        """Those of the boxes, each named by picture and id, that still exist."""
        found = (self.find(picture, id) for picture, id in named)
        return self.describe([box for box in found if box is not None])

    def labels(self, view: Filter | None = None) -> list[str]:
        """The job's labels and any other that a box carries, unless `view` hides them."""
        own, hidden = len(self.run.record["labels"]), set(view.hidden if view else ())
        used = self.boxes["label"][self.boxes["state"] == ACCEPTED]
        counts = np.bincount(used, minlength=len(self.run.labels))
        return [
            label
            for number, label in enumerate(self.run.labels)
            if (number < own or counts[number]) and label not in hidden
        ]

    def shown(self, boxes: np.ndarray, view: Filter) -> np.ndarray:
        """A mask of the boxes that pass the filter, rejected or not."""
        wanted = np.array([label not in view.hidden for label in self.run.labels])
        return wanted[boxes["label"]] & strong(boxes, view.threshold)

    def kept(self, boxes: np.ndarray, view: Filter) -> np.ndarray:
        return self.shown(boxes, view) & (boxes["state"] != REJECTED)

    def fully_checked(self, view: Filter) -> list[int]:
        """A picture that was checked before a label came into view may yet hold some of those."""
        labels = set(self.labels(view))
        return sorted(picture for picture, done in self.checked.items() if labels <= done)

    def describe(self, boxes: Sequence[np.void] | np.ndarray) -> list[dict[str, Any]]:
        """As the page takes them."""
        rows = np.array(boxes, BOX)
        names = ("id", "label", "score", "box", "picture", "group", "state")
        return [
            {"id": id.decode(), "label": self.run.labels[label], "score": score, "box": box}
            | {"picture": picture, "group": group, "state": STATES[state]}
            for id, label, score, box, picture, group, state in zip(
                *(rows[name].tolist() for name in names), strict=True
            )
        ]

    def _load(self, numbers: Sequence[int | None]) -> None:
        run, resized = self.run, {}
        for number in sorted({number for number in numbers if number is not None}):
            sheet = run.sheets[number]
            decisions = self.decisions[number] = self.store.read(self.key(number))
            for picture in sheet.pictures:
                self.checked.pop(picture, None)
                if labels := decisions.get(check_subject(run.pictures[picture])):
                    self.checked[picture] = set(labels)
            boxes = apply(run, sheet, decisions)
            if len(boxes) == len(self.on_sheet(number)):
                self.on_sheet(number)[:] = boxes
            else:
                resized[number] = boxes
        if resized:
            parts, done, sizes = [], 0, np.diff(self._starts)
            for number, boxes in resized.items():
                parts += [self.boxes[done : self._starts[number]], boxes]
                done, sizes[number] = self._starts[number + 1], len(boxes)
            self.boxes = np.concatenate([*parts, self.boxes[done:]])
            self._starts = np.cumsum([0, *sizes])


def strong(boxes: np.ndarray, threshold: float) -> np.ndarray:
    return (boxes["score"] >= threshold) | (boxes["state"] == ACCEPTED)
