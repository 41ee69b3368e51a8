"""How much scores depend on the sampling phase, which AeroPinWorld's PConv is meant to lessen."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skysift.analysis.figure import Analysis, Output, drawing, legend
from skysift.analysis.inputs import Progress, Source, choose, detectors, name_of, photos
from skysift.boxes import area, iou
from skysift.datasets.dataset import Sample
from skysift.datasets.read import Split
from skysift.errors import UsageError
from skysift.media.photos import as_pixels
from skysift.pipeline.detector import Detector
from skysift.pipeline.settings import Settings
from skysift.runtime.engine import Precision
from skysift.vocabulary import Find

_FOUND, _FOUND_AGAIN = 0.25, 0.01  # The lowest scores, before the shift and after.
_SIZES = {"under 16": 0, "16 to 32": 16, "32 to 96": 32, "96 and over": 96}
_AT_ONCE = 32  # Objects compared with all the later boxes, which may be very many.


class Shifts(NamedTuple):
    """The arrays have an entry for each object that was found."""

    model: str
    before: np.ndarray
    after: np.ndarray
    """Its score once the picture has moved, or 0 if it is gone."""
    sides: np.ndarray

    @property
    def changes(self) -> np.ndarray:
        return np.abs(self.before - self.after)


def measure_shift(
    detector: Detector,
    samples: Sequence[Sample],
    find: Find,
    settings: Settings | None = None,
    progress: Progress | None = None,
    turn: tuple[int, int] = (0, 1),
) -> Shifts:
    """Find objects, move the picture one pixel diagonally, and look for each of them again."""
    settings = settings or Settings()
    threshold = _FOUND if settings.threshold is None else settings.threshold
    if not isinstance(threshold, float | int) or threshold < _FOUND_AGAIN:
        raise UsageError(f"the threshold must be one number from {_FOUND_AGAIN} to 1")
    first = detector.search(find, settings=replace(settings, threshold=threshold))
    again = replace(settings, threshold=_FOUND_AGAIN, multi_label=True)
    second, parts = detector.search(find, settings=again), []
    for sample, pixels in photos(samples, progress, turn):
        if min(pixels.shape[:2]) < 2:
            raise UsageError(f"{sample.path} is too small to be moved by a pixel")
        before = first.run(as_pixels(pixels[:-1, :-1]))
        after = second.run(as_pixels(pixels[1:, 1:]))
        scores = np.zeros_like(before.scores)
        for start in range(0, len(before), _AT_ONCE):
            rows = slice(start, start + _AT_ONCE)
            same = iou(before.boxes[rows, None], after.boxes + 1) > 0.5
            same &= before.classes[rows, None] == after.classes
            scores[rows] = (same * after.scores).max(1, initial=0)
        parts.append((before.scores, scores, np.sqrt(area(before.boxes))))
    return Shifts(name_of(first), *map(np.concatenate, zip(*parts, strict=True)))


def analyze_shift(
    dataset: Source,
    models: Sequence[str | Path | Detector],
    out: str | Path,
    *,
    find: Find | None = None,
    split: Split = "val",
    images: int = 25,
    settings: Settings | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    progress: Progress | None = None,
) -> Analysis:
    """Compare how far models' scores move. They look for `find`, or the dataset's classes."""
    output, labelled = Output(out, "shift"), choose(dataset, split, images)
    waiting = detectors(models, device, precision)
    count, rows = len(waiting), []
    for turn in range(count):
        detector = waiting.pop(0)  # Its engine is let go before the next one is made.
        words = labelled.prompts if find is None else find
        shifts = measure_shift(detector, labelled.samples, words, settings, progress, (turn, count))
        if not len(shifts.before):
            raise UsageError(f"{shifts.model} found nothing: lower the threshold")
        rows.append(_describe(shifts))
    line = (
        "{name}: a one-pixel shift moves scores by {mean:.4f} on average and loses {lost:.1%} of "
        "{objects:,} objects, in {} images"
    )
    summary = [line.format(len(labelled.samples), **row) for row in rows]
    with drawing(11, 4.4) as figure:
        _draw(figure, rows)
        return output.save(figure, {"images": len(labelled.samples), "models": rows}, summary)


def _describe(shifts: Shifts) -> dict[str, Any]:
    changes, kinds = shifts.changes, np.digitize(shifts.sides, list(_SIZES.values())) - 1
    parts = {size: changes[kinds == number] for number, size in enumerate(_SIZES)}
    return {
        "name": shifts.model,
        "objects": len(changes),
        "mean": float(changes.mean()),
        "lost": float((shifts.after == 0).mean()),
        "percentiles": np.percentile(changes.astype(float), range(101)).round(6).tolist(),
        "by_size": {
            size: {"objects": len(own), "mean": float(own.mean()) if len(own) else None}
            for size, own in parts.items()
        },
    }


def _draw(figure: Any, rows: list[dict[str, Any]]) -> None:
    (spread, sizes), width = figure.subplots(1, 2), 0.8 / len(rows)
    for number, row in enumerate(rows):
        spread.plot(row["percentiles"], range(100, -1, -1))
        means = np.array([own["mean"] for own in row["by_size"].values()], float)
        places = np.arange(len(means)) - 0.4 + (number + 0.5) * width
        sizes.bar(places, np.nan_to_num(means), width)
    spread.set(
        xlabel="Change of score at a one-pixel shift", ylabel="% of objects that change more"
    )
    sizes.set(xlabel="Object size, pixels", ylabel="Mean change of score")
    sizes.set_xticks(range(len(_SIZES)), list(_SIZES))
    legend(figure, spread.lines, (row["name"] for row in rows))
