"""Laying a sheet's decisions over its detections.

A decision on a box is stored whole, with its label and corners, so that it outlives the detection
that it was made on. A decision on a picture is the list of labels that it was checked for.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from skysift.boxes import iou
from skysift.review.run import ACCEPTED, BOX, OPEN, REJECTED, STATES, Picture, Run, Sheet

Decisions: TypeAlias = Mapping[str, Any]  # By subject: a box's id, or a `check_subject`.

_CHECK = "checked "
# The overlap at which a later job's box is the one that was decided on. A box may have been
# rejected for fitting badly, so a rejection needs more.
_SAME = {"accepted": 0.5, "rejected": 0.7}


def check_subject(picture: Picture) -> str:
    return _CHECK + ",".join(map(str, picture.window))


def adopt(run: Run, sheet: Sheet, decisions: Decisions) -> None:
    """Give the ids of earlier jobs' decisions to the detections that now stand in their place."""
    found, present = sheet.found, set(sheet.found["id"].astype(str).tolist())
    orphans = [
        (subject, decision)
        for subject, decision in _on_boxes(decisions).items()
        if subject not in present and (decision["found"] or decision["job"] != run.job)
    ]
    if not orphans:
        return
    free = ~np.isin(found["id"].astype(str), list(decisions))
    middles = (found["box"][:, 0] + found["box"][:, 2]) / 2
    order = np.argsort(middles)
    middles = middles[order]
    for subject, decision in sorted(orphans, key=lambda pair: pair[1]["state"]):
        forms = [decision, decision["found"] or decision]
        boxes = np.array([form["box"] for form in forms])
        rows = order[slice(*np.searchsorted(middles, [boxes[:, 0].min(), boxes[:, 2].max()]))]
        labels = [run.label_number(form["label"]) for form in forms]
        rows = rows[free[rows] & np.isin(found["label"][rows], labels)]
        overlaps = iou(found["box"][rows, None], boxes[None]).max(axis=1)
        if overlaps.max(initial=0) >= _SAME[decision["state"]]:
            row = rows[overlaps.argmax()]
            found["id"][row], free[row] = subject, False


def apply(run: Run, sheet: Sheet, decisions: Decisions) -> np.ndarray:
    """The sheet's boxes as they stand."""
    rows = {id: row for row, id in enumerate(sheet.found["id"].astype(str).tolist())}
    decided = _on_boxes(decisions)
    # A rejection has nothing more to say once its detection is gone.
    added = [
        id
        for id, decision in decided.items()
        if id not in rows and (decision["state"] == "accepted" or not decision["found"])
    ]
    boxes = np.concatenate([sheet.found, np.zeros(len(added), BOX)])
    for row, id in enumerate(added, len(sheet.found)):
        rows[id], boxes["id"][row], boxes["score"][row] = row, id, decided[id]["score"]
    for id in (id for id in decided if id in rows):
        box, decision = boxes[rows[id]], decided[id]
        box["label"], box["box"] = run.label_number(decision["label"]), decision["box"]
        box["state"] = STATES.index(decision["state"])
    boxes["picture"] = run.homes(sheet, boxes["box"])

    # In a checked picture, whatever was not accepted is not there.
    settled = [
        picture << 32 | run.label_number(label)
        for picture in sheet.pictures
        for label in decisions.get(check_subject(run.pictures[picture]), ())
    ]
    within = np.isin(boxes["picture"].astype(np.int64) << 32 | boxes["label"], settled)
    boxes["state"][within & (boxes["state"] == OPEN)] = REJECTED
    return boxes


def decide(run: Run, box: np.void, earlier: Decisions | None, /, **changes: Any) -> dict[str, Any]:
    """The decision to store for a box: accepted as it is, apart from `changes`."""
    form = {"label": run.labels[box["label"]], "box": box["box"].tolist()}
    first = {**form, "score": float(box["score"]), "found": form, "job": run.job}
    return {**(earlier or first), "state": STATES[ACCEPTED], **changes}


def _on_boxes(decisions: Decisions) -> dict[str, Any]:
    return {key: value for key, value in decisions.items() if not key.startswith(_CHECK)}
