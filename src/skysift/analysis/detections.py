"""Models side by side against the truth (AeroPinWorld's Figure 2, DroneFINE's Figure 4, left)."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from skysift.analysis.figure import Analysis, Output, drawing, label, legend, outline, show
from skysift.analysis.inputs import MOST_SHOWN, Progress, Source, choose, detectors, name_of, photos
from skysift.boxes import area, common
from skysift.datasets.dataset import Dataset, Sample
from skysift.datasets.read import Split
from skysift.detections import Detections
from skysift.errors import UsageError
from skysift.evaluation.matching import FALSE, match
from skysift.evaluation.tables import found_of, truths_of
from skysift.media.photos import naming
from skysift.outputs.draw import draw
from skysift.pipeline.detector import Detector
from skysift.pipeline.settings import Settings
from skysift.runtime.engine import Precision

_PANEL = 4.6  # Inches.
_ZOOM = 4
_PIXELS = 560  # Across a panel.
_KINDS = {
    "hits": ("Found", "#00e5ff"),
    "missed": ("Missed", "#ff9d00"),
    "false_alarms": ("False alarm", "#ff2fd0"),
}
_UNJUDGED = "#999999"


class Outcome(NamedTuple):
    """One model's boxes on one picture, by what became of them."""

    hits: np.ndarray
    missed: np.ndarray
    false_alarms: np.ndarray
    claimed: np.ndarray
    """For each of the picture's objects, whether it was found."""


def analyze_detections(
    dataset: Source,
    models: Sequence[str | Path | Detector],
    out: str | Path,
    *,
    split: Split = "val",
    images: int = 3,
    names: Sequence[str] = (),
    settings: Settings | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    progress: Progress | None = None,
) -> Analysis:
    """Draw what each model finds and gets wrong, on `images` pictures or on the files `names`."""
    output, labelled = Output(out, "detections"), _pictures(dataset, split, images, names)
    samples, waiting = labelled.samples, detectors(models, device, precision)
    titles, count = [], len(waiting)
    outcomes: list[list[Outcome]] = [[] for _ in samples]
    for turn in range(count):
        search = waiting.pop(0).search(labelled.prompts, settings=settings)
        titles.append(name_of(search))
        for done, (sample, own) in enumerate(zip(samples, outcomes, strict=True), 1):
            with naming(sample.path):
                own.append(_judge(labelled, sample, search.run_photo(sample.path)[0]))
            if progress:
                progress(turn * len(samples) + done, count * len(samples))
    regions = [_highlight(sample, own) for sample, own in zip(samples, outcomes, strict=True)]
    rows = [
        {
            "image": sample.path.name,
            "highlight": region.tolist(),
            "models": [{kind: len(getattr(one, kind)) for kind in _KINDS} for one in own],
        }
        for sample, region, own in zip(samples, regions, outcomes, strict=True)
    ]
    totals = [
        {"name": name} | {kind: sum(row["models"][n][kind] for row in rows) for kind in _KINDS}
        for n, name in enumerate(titles)
    ]
    line = "{name}: {hits} found, {missed} missed, {false_alarms} false alarms in {} images"
    summary = [line.format(len(rows), **total) for total in totals]
    heights = np.repeat([min(s.height / s.width, 1.2) for s in samples], 2)
    with drawing(_PANEL * (count + 1), _PANEL * heights.sum() + 0.3 * len(rows) + 0.4) as figure:
        grid = figure.subplots(len(heights), count + 1, height_ratios=heights.tolist())
        for n, (sample, pixels) in enumerate(photos(samples)):
            panels = grid[2 * n : 2 * n + 2]
            _draw(panels, sample, labelled.classes, pixels, regions[n], titles, outcomes[n])
        _key(figure)
        return output.save(figure, {"models": totals, "by_image": rows}, summary)


def _pictures(source: Source, split: Split, images: int, names: Sequence[str]) -> Dataset:
    names = [names] if isinstance(names, str) else names
    labelled = choose(source, split, sys.maxsize if names else images)
    if names:
        if unknown := set(names) - {sample.path.name for sample in labelled.samples}:
            raise UsageError(f"{labelled.title} has no image with the file name {min(unknown)}")
        labelled = replace(labelled, samples=[s for s in labelled.samples if s.path.name in names])
    if len(labelled.samples) > MOST_SHOWN:
        raise UsageError(f"one figure shows at most {MOST_SHOWN} images")
    return labelled


def _judge(dataset: Dataset, sample: Sample, found: Detections) -> Outcome:
    """By `evaluate`'s rule at IoU 0.5. A box on a crowd or an ignored region is no mistake."""
    alone = replace(dataset, samples=[replace(sample, stated=None)])
    matches = match(truths_of(alone), found_of(alone, [found]), np.array([0.5]))
    (claims,), boxes = matches.claims, matches.found.boxes
    claimed = np.isin(np.arange(len(sample.boxes)), claims)
    missed = sample.boxes[~claimed & ~sample.crowd]
    false = boxes[claims == FALSE]
    excused = (area(common(false[:, None], sample.ignored)) >= area(false)[:, None] / 2).any(1)
    return Outcome(boxes[claims >= 0], missed, false[~excused], claimed)


def _highlight(sample: Sample, outcomes: list[Outcome]) -> np.ndarray:
    """The window with most objects that only some models find; failing that, most mistakes."""
    claimed = np.array([own.claimed for own in outcomes])
    boxes = sample.boxes[claimed.any(0) & ~claimed.all(0)]
    if not len(boxes):
        boxes = np.concatenate(
            [part for own in outcomes for part in (own.missed, own.false_alarms)]
        )
    size = np.array([sample.width, sample.height])
    window = np.maximum(size // _ZOOM, 1)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 if len(boxes) else size[None] / 2
    corners = (centres - window / 2).clip(0, size - window).astype(int)
    held = [((x <= centres) & (centres < x + window)).all(1).sum() for x in corners]
    corner = corners[np.argmax(held)]
    return np.concatenate([corner, corner + window])


def _draw(
    panels: Any,
    sample: Sample,
    classes: tuple[str, ...],
    pixels: np.ndarray,
    region: np.ndarray,
    titles: list[str],
    outcomes: list[Outcome],
) -> None:
    """The whole picture above, and the highlighted part below."""
    everything = np.array([0, 0, sample.width, sample.height])
    unjudged = np.concatenate([sample.ignored, sample.boxes[sample.crowd]])
    for row, part, width in zip(panels, (everything, region), (0.6, 1.2), strict=True):
        x1, y1, x2, y2 = part.tolist()
        origin, scale = [x1, y1] * 2, _PIXELS / max(x2 - x1, y2 - y1)
        size = max(round((x2 - x1) * scale), 1), max(round((y2 - y1) * scale), 1)
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        photo = cv2.resize(pixels[y1:y2, x1:x2], size, interpolation=method)
        truth = _truth(sample, classes, part)
        truth = replace(truth, boxes=(truth.boxes - origin) * scale)
        show(row[0], draw(photo, truth, [""] * len(truth)))
        for axes, own in zip(row[1:], outcomes, strict=True):
            show(axes, photo)
            for kind, (_, colour) in _KINDS.items():
                outline(axes, (getattr(own, kind) - origin) * scale, colour, width)
        for axes in row:
            outline(axes, (unjudged - origin) * scale, _UNJUDGED, width, linestyle=":")
            if part is everything:
                outline(axes, region[None] * scale, "yellow", 1.5, linestyle="--")
    headings = [f"{label(sample.path.name)}\nThe truth, coloured by class"] + [
        f"{label(name)}\n{len(own.hits)} found, {len(own.missed)} missed, "
        f"{len(own.false_alarms)} false"
        for name, own in zip(titles, outcomes, strict=True)
    ]
    for axes, heading in zip(panels[0], headings, strict=True):
        axes.set_title(heading, fontsize=10)


def _truth(sample: Sample, classes: tuple[str, ...], part: np.ndarray) -> Detections:
    """The objects that reach into `part`, named by the classes that the picture has."""
    present, kinds = np.unique(sample.classes, return_inverse=True)
    names = tuple(classes[index] for index in present)
    seen = (area(common(sample.boxes, part)) > 0) & ~sample.crowd
    return Detections(sample.boxes, np.ones(len(kinds)), kinds, names)[seen]


def _key(figure: Any) -> None:
    from matplotlib.patches import Patch

    names, colours = zip(*_KINDS.values(), ("Crowd or ignored", _UNJUDGED), strict=True)
    handles = [Patch(facecolor="none", edgecolor=colour, linewidth=2) for colour in colours]
    legend(figure, handles, names)
