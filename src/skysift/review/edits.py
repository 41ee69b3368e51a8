"""What a person can decide. Each is one step: saved whole or not at all, and undone as one."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias

import numpy as np

from skysift.errors import UsageError
from skysift.review.decisions import check_subject, decide
from skysift.review.run import OPEN, REJECTED
from skysift.review.state import Filter, Review
from skysift.review.store import Conflict

Action: TypeAlias = Literal["accept", "reject", "delete"]
Corners: TypeAlias = Sequence[float]


def judge(
    review: Review,
    tab: str,
    named: Sequence[tuple[int, str]],
    action: Action,
    *,
    label: str | None = None,
    corners: Corners | None = None,
    whole: bool = False,
) -> None:
    """Decide on the boxes named by picture and id. To relabel or move one is to accept it.

    `whole` takes in the other sightings of the same objects, apart from rejected ones.
    """
    with _step(review, tab) as changes:
        boxes = []
        for picture, id in named:
            if (box := review.find(picture, id)) is None:
                raise Conflict("that box is gone: it may have been deleted in another tab")
            boxes.append(box)
        if whole:
            others = np.isin(review.boxes["group"], [box["group"] for box in boxes if box["group"]])
            boxes += list(review.boxes[others & (review.boxes["state"] != REJECTED)])
        for box in boxes:
            sheet, id = review.sheet_of(box["picture"]), box["id"].decode()
            new: dict[str, Any] = {} if action == "accept" else {"state": "rejected"}
            new |= {"label": label} if label else {}
            new |= {"box": _inside(review, sheet, corners)} if corners else {}
            decision = decide(review.run, box, review.decisions.get(sheet, {}).get(id), **new)
            # A detection cannot be deleted, only rejected: the job's own files never change.
            drawn = action == "delete" and id.encode() not in review.run.sheets[sheet].found["id"]
            changes[review.key(sheet), id] = None if drawn else decision


def add(
    review: Review, tab: str, picture: int, boxes: Sequence[tuple[str, Corners, float]]
) -> list[str]:
    """Accept new boxes, each a label, corners and a score, and return their ids."""
    with _step(review, tab) as changes:
        sheet = review.sheet_of(picture)
        for label, corners, score in boxes:
            form = {"label": label, "box": _inside(review, sheet, corners), "score": score}
            origin = {"found": None, "job": review.run.job}
            changes[review.key(sheet), secrets.token_hex(8)] = form | origin | {"state": "accepted"}
    return [id for _, id in changes]


def check(review: Review, tab: str, picture: int, view: Filter, checked: bool) -> None:
    """Say that, for the labels in view, the boxes in view are right and none is missing."""
    with _step(review, tab) as changes:
        key = review.key(review.sheet_of(picture))
        labels = sorted({*review.labels(view), *review.checked.get(picture, ())})
        changes[key, check_subject(review.run.pictures[picture])] = labels if checked else None
        if checked:
            # Nobody has seen a picture whose file is gone.
            review.run.sources.path(review.run.sheets[review.sheet_of(picture)].source)
            boxes = review.in_picture(picture)
            for box in boxes[review.shown(boxes, view) & (boxes["state"] == OPEN)]:
                changes[key, box["id"].decode()] = decide(review.run, box, None)


def undo(review: Review, tab: str) -> dict[str, Any]:
    """Take back the tab's last step, and say in which picture that shows."""
    with review.current():
        before = review.boxes.copy()
        key, subject = review.store.undo(tab)
        review.catch_up()
        if (sheet := review.sheet_named(key)) is None:
            return {"picture": None, "id": None}
        pictures = review.run.sheets[sheet].pictures
        homes = [p for p in pictures if check_subject(review.run.pictures[p]) == subject]
        for boxes in (review.boxes, before):
            homes += boxes["picture"][boxes["id"] == subject.encode()].tolist()
        return {"picture": next(iter(homes), pictures[0]), "id": subject}


@contextmanager
def _step(review: Review, tab: str) -> Iterator[dict[tuple[str, str], Any]]:
    changes: dict[tuple[str, str], Any] = {}
    with review.current():
        with review.store.writing():
            review.catch_up()  # Again, now that no other process can write.
            yield changes
            review.store.record(tab, changes)
        review.catch_up()


def _inside(review: Review, sheet: int, corners: Corners) -> list[float]:
    line = review.run.sheets[sheet].line
    box = np.clip(corners, 0, [line["width"], line["height"]] * 2).round(2)
    if (box[2:] - box[:2] < 1).any():
        raise UsageError("a box is x1, y1, x2, y2, and covers at least one pixel of its picture")
    return box.tolist()
