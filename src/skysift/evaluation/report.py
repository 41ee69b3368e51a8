"""One HTML page that holds its own charts and pictures, for one evaluation or several."""

import base64
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np
import simplejpeg

from skysift.datasets.build import extents
from skysift.datasets.dataset import Sample
from skysift.errors import InputError
from skysift.evaluation import summary
from skysift.evaluation.compare import Difference, compare
from skysift.evaluation.mistakes import Mistakes, find_mistakes
from skysift.evaluation.run import Evaluation
from skysift.evaluation.score import Score
from skysift.evaluation.tables import Found, Rows
from skysift.files import write_text
from skysift.media.photos import read_photo

_WORST = 6
_PHOTO_SIDE = 1280
_MATRIX_CLASSES = 20  # A larger matrix cannot be read, so it shows the most confused ones.


def write_report(
    path: str | Path,
    evaluations: Sequence[Evaluation],
    differences: Sequence[Difference] | None = None,
) -> None:
    """The later evaluations are compared with the first, unless `differences` has done that."""
    scores = [evaluation.score for evaluation in evaluations]
    if differences is None:
        differences = [compare(scores[0], score) for score in scores[1:]]
    mistakes = [find_mistakes(score) for score in scores]
    pages = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    pages.filters |= {"figure": summary.figure, "points": _points}
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    page = pages.from_string(template).render(
        evaluations=evaluations,
        dataset=evaluations[0].dataset,
        scores=scores,
        differences=differences,
        mistakes=mistakes,
        matrices=[_matrix(own, scores[0].dataset.classes) for own in mistakes],
        worst=_worst(scores[0], mistakes),
        summary=summary,
    )
    write_text(Path(path), page.encode(errors="replace").decode())  # File names may not be UTF-8.


def _points(curve: np.ndarray) -> str:
    """A precision-recall curve on a square of side 100, ending where recall does."""
    reached = np.trim_zeros(curve, "b").tolist()
    points = [f"{recall},{100 - 100 * value:.1f}" for recall, value in enumerate(reached)]
    return " ".join([*points, f"{max(len(points) - 1, 0)},100"])


def _matrix(mistakes: Mistakes, classes: Sequence[str]) -> dict[str, Any]:
    counts = mistakes.confusion
    involved = (counts.sum(axis=0) + counts.sum(axis=1))[:-1]
    wrong = involved - 2 * counts.diagonal()[:-1]
    shown = [i for i in np.argsort(-wrong, kind="stable").tolist() if involved[i]]
    kept = [*sorted(shown[:_MATRIX_CLASSES]), len(classes)]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return {
        "names": [classes[index] for index in kept[:-1]],
        "counts": counts[np.ix_(kept, kept)].tolist(),
        "shares": shares[np.ix_(kept, kept)].round(2).tolist(),
        "left_out": len(shown[_MATRIX_CLASSES:]),
    }


def _worst(score: Score, mistakes: list[Mistakes]) -> list[dict[str, Any]]:
    """The pictures with the most mistakes, each from another sequence while there are any."""
    samples, names = score.dataset.samples, score.dataset.classes
    wrong = np.sum([own.per_image(len(samples)) for own in mistakes], axis=0)
    ranked = np.argsort(-wrong, kind="stable")[: np.count_nonzero(wrong)].tolist()
    leaders = {samples[index].sequence: index for index in reversed(ranked)}
    ranked.sort(key=lambda index: leaders[samples[index].sequence] != index)

    def shapes(rows: Rows, image: int) -> list[tuple[list[float], str]]:
        own = rows[rows.images == image]
        titles = [names[index] for index in own.classes]
        if isinstance(own, Found):
            titles = [f"{name} {value:.2f}" for name, value in zip(titles, own.scores, strict=True)]
        return list(zip(extents(own.boxes).round(1).tolist(), titles, strict=True))

    truths = score.matches.truths
    return [
        {
            "sample": samples[image],
            "photo": _photo(samples[image]),
            "truth": shapes(truths[~truths.crowd], image),
            "ignored": shapes(truths[truths.crowd], image)
            + [(box, "ignored region") for box in extents(samples[image].ignored).tolist()],
            "models": [
                {
                    kind: shapes(getattr(own, kind), image)
                    for kind in ("false_alarms", "missed", "hits")
                }
                for own in mistakes
            ],
        }
        for image in ranked[:_WORST]
    ]


def _photo(sample: Sample) -> str | None:
    """As base64 JPEG. Without a photo, the boxes are drawn on grey."""
    try:
        pixels = read_photo(sample.path).pixels
    except InputError:
        return None
    scale = min(1, _PHOTO_SIDE / max(pixels.shape))
    size = [max(1, round(side * scale)) for side in pixels.shape[1::-1]]
    small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return base64.b64encode(simplejpeg.encode_jpeg(small, 80, colorsubsampling="420")).decode()
