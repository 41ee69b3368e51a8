"""A review as one HTML file, with no scripts and nothing to fetch."""

import base64
from collections import Counter
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from skysift.files import replacing
from skysift.geo.earth import north_east, to_points
from skysift.geo.objects import GroundObject
from skysift.review.ground import Survey
from skysift.review.pixels import Pixels
from skysift.review.queries import css_colour
from skysift.review.run import ACCEPTED, REJECTED
from skysift.review.state import Filter, Review, strong

_MOST_CROPS = 300  # About 5 MB, which still goes by e-mail.
_MOST_NUMBERS = 200
_BESIDE = np.array([[0, -11], [0, 12], [15, 0], [-15, 0]])
_MAP = np.array([900, 520])


def write_report(
    path: Path,
    review: Review,
    survey: Survey,
    footprints: Sequence[dict[str, Any]],
    view: Filter,
    progress: Callable[[int, int], None],
) -> str:
    """It names files without their folders, since it is made to be passed on."""
    run, objects = review.run, survey.in_view(view)
    with review.current():
        labels, checked = review.labels(view), len(review.fully_checked(view))
        in_view = review.kept(survey.boxes, view)
        rejected = Counter(review.boxes["label"][review.boxes["state"] == REJECTED].tolist())
        numbers = {label: run.label_number(label) for label in run.labels}
    boxes = survey.boxes[in_view]
    finds = _finds(survey, objects, in_view)
    pixels, cards = Pixels(run), {}
    by_picture = sorted(enumerate(finds[:_MOST_CROPS]), key=lambda pair: pair[1][0]["picture"])
    for done, (rank, (box, found, score)) in enumerate(by_picture):
        progress(done, len(by_picture))
        picture = int(box["picture"])
        kept = run.sources.is_file(run.sheets[run.pictures[picture].sheet].source)
        cards[rank] = {
            "crop": base64.b64encode(pixels.crop(picture, (*box["box"],))).decode()
            if kept
            else None,
            "label": found.label if found else run.labels[box["label"]],
            "score": score,
            "title": run.title(picture),
            "object": found,
        }
    placed, kept_boxes = Counter(found.label for found in objects), Counter(boxes["label"].tolist())
    accepted = Counter(boxes["label"][boxes["state"] == ACCEPTED].tolist())
    columns = kept_boxes, accepted, rejected
    pages = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    page = pages.from_string(template).render(
        name=run.folder.resolve().name,
        models=[Path(model["name"]).name for model in run.record.get("models", ())],
        pictures=len(run.pictures),
        checked=checked,
        view=view,
        thinned=not strong(survey.boxes, view.threshold).all(),
        unread=[Path(source).name for source in run.failures],
        unplaced=survey.unplaced(run, view),
        colours={label: css_colour(number) for label, number in numbers.items()},
        counts=[(name, placed[name], [c[numbers[name]] for c in columns]) for name in labels],
        map=_map(objects, footprints) if objects else None,
        cards=[cards[rank] for rank in sorted(cards)],
        total=len(finds),
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")
    return f"Finds: {len(finds):,}, of which {len(cards):,} are pictured."


def _finds(
    survey: Survey, objects: Sequence[GroundObject], in_view: np.ndarray
) -> list[tuple[np.void, GroundObject | None, float | None]]:
    """The best box of each object, and of each track or box that has no place. Best first.

    Each comes with its object and its score, which is None if a person has accepted it.
    """
    by_id = {found.id: found for found in objects}
    boxes, owners = survey.boxes[in_view], survey.owners[in_view]
    best = np.isin(boxes["id"], [found.detection.encode() for found in objects])
    scores = np.where(boxes["state"] == ACCEPTED, 2, boxes["score"])
    order = np.lexsort((-scores, ~best & (owners > 0)))
    finds: dict[tuple[str, int], tuple[np.void, GroundObject | None]] = {}
    for row, owner in zip(order.tolist(), owners[order].tolist(), strict=True):
        box = boxes[row]
        if not owner or owner in by_id:
            alone = ("track", int(box["group"])) if box["group"] else ("box", row)
            finds.setdefault(("object", owner) if owner else alone, (box, by_id.get(owner)))
    confirmed = survey.confirmed()
    rated = [
        (box, found, None if box["state"] == ACCEPTED else float(box["score"]))
        if found is None
        else (box, found, None if found.id in confirmed else found.score)
        for box, found in finds.values()
    ]
    return sorted(rated, key=lambda find: -2 if find[2] is None else -find[2])


def _map(objects: Sequence[GroundObject], footprints: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Everything in pixels of a drawing with north up."""
    origin = to_points(objects[0].lat, objects[0].lon)

    def metres(places: Any) -> np.ndarray:
        return north_east(origin, to_points(*np.transpose(places)))[:, ::-1] * [1, -1]

    dots = metres([(found.lat, found.lon) for found in objects])
    rims = [metres(footprint["rim"]) for footprint in footprints]
    everything = np.vstack([dots, *rims])
    low, high = everything.min(axis=0), everything.max(axis=0)
    zoom = ((_MAP - 70) / np.maximum(high - low, 20)).min()

    def drawn(points: np.ndarray) -> list[list[float]]:
        return ((points - (low + high) / 2) * zoom + _MAP / 2).round(1).tolist()

    places = drawn(dots)
    bar = max(m for power in range(-1, 8) for n in (1, 2, 5) if (m := n * 10**power) * zoom <= 160)
    return {
        "size": _MAP.tolist(),
        "rims": [" ".join(f"{x},{y}" for x, y in drawn(rim)) for rim in rims],
        "dots": list(zip(objects, places, _number_places(np.array(places)), strict=True)),
        "bar": (f"{bar:,g} m", round(bar * zoom)),
    }


def _number_places(dots: np.ndarray) -> list[list[float] | None]:
    """Where each dot's number covers no dot and no other number, if there is such a place."""
    places: list[list[float] | None] = [None] * len(dots)
    taken = dots
    for index, dot in enumerate(dots if len(dots) <= _MOST_NUMBERS else []):
        for place in dot + _BESIDE:
            if (np.abs(taken - place) >= [14, 9]).any(axis=1).all():
                places[index], taken = place.tolist(), np.vstack([taken, place])
                break
    return places
