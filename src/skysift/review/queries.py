"""What the page shows of a review: its outline, the counts, and the gallery's order."""

from typing import Any, Literal, TypeAlias

import numpy as np

from skysift.outputs.draw import colour
from skysift.review.run import REJECTED, STATES
from skysift.review.state import Filter, Review, strong

Showing: TypeAlias = Literal["all", "open", "accepted", "rejected"]

PAGE = 60  # Crops in the gallery at a time.


def css_colour(label: int) -> str:
    """The same as in the pictures that `detect --draw` saves."""
    return "#{:02x}{:02x}{:02x}".format(*colour(label))


def outline(review: Review) -> dict[str, Any]:
    run = review.run
    notes = [run.sources.problem(sheet.source for sheet in run.sheets)]
    notes += [f"Not searched in full: {source}: {cause}" for source, cause in run.failures.items()]
    if review.strays:
        notes.append(
            f"Pictures with decisions that are not part of these results: {review.strays:,}. "
            "Their decisions are kept."
        )
    return {
        "edition": run.edition,
        "name": run.folder.resolve().name,
        "models": [model["name"] for model in run.record.get("models", ())],
        "titles": [run.title(picture) for picture in range(len(run.pictures))],
        "lowest": float(review.boxes["score"].min(initial=1)) if len(review.boxes) else 0,
        "grouped": bool(review.boxes["group"].any()),
        "video": any("frame" in sheet.line for sheet in run.sheets),
        "notes": [note for note in notes if note],
    }


def tally(review: Review, view: Filter) -> dict[str, Any]:
    boxes, run = review.boxes, review.run
    kept = strong(boxes, view.threshold) & (boxes["state"] != REJECTED)
    counts = np.bincount(boxes["label"][kept], minlength=len(run.labels)).tolist()
    shown = review.shown(boxes, view)
    states = np.bincount(boxes["state"][shown], minlength=len(STATES)).tolist()
    homes = boxes["picture"][shown & kept]
    numbers = {label: run.label_number(label) for label in review.labels()}
    checked = review.fully_checked(view)
    return {
        "revision": review.revision,
        "labels": [
            {"name": label, "colour": css_colour(number), "count": counts[number]}
            for label, number in numbers.items()
        ],
        "states": dict(zip(STATES, states, strict=True)),
        "pictures": np.bincount(homes, minlength=len(run.pictures)).tolist(),
        "checked": checked,
        "partly": sorted(review.checked.keys() - checked),
    }


def gallery(
    review: Review, view: Filter, showing: Showing, grouped: bool, after: tuple[float, str] | None
) -> dict[str, Any]:
    """One page, best first. It starts `after` a score and id, so deciding shifts no page."""
    wanted = review.shown(review.boxes, view)
    if showing != "all":
        wanted &= review.boxes["state"] == STATES.index(showing)
    rows = np.flatnonzero(wanted)
    scores, ids, groups = (review.boxes[name] for name in ("score", "id", "group"))
    if grouped:
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        alone = groups[rows] == 0
        best = np.unique(groups[rows[~alone]], return_index=True)[1]
        rows = np.concatenate([rows[alone], rows[~alone][best]])
    total = len(rows)
    if after:
        score, id = after[0], after[1].encode(errors="replace")
        rows = rows[(scores[rows] < score) | ((scores[rows] == score) & (ids[rows] > id))]
    left = len(rows)
    if left > PAGE:
        rows = rows[scores[rows] >= np.partition(scores[rows], -PAGE)[-PAGE]]
    rows = rows[np.lexsort((ids[rows], -scores[rows]))][:PAGE]
    sizes = np.bincount(groups)[groups[rows]] * (groups[rows] > 0)
    return {
        "boxes": review.describe(review.boxes[rows]),
        "sightings": sizes.tolist(),
        "total": total,
        "before": total - left,
    }
