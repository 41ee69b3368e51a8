"""Trying a new prompt on one picture. Nothing is saved until a person keeps a suggestion."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from skysift.boxes import iou
from skysift.review.export import Progress
from skysift.review.pixels import Pixels
from skysift.review.state import Filter, Review
from skysift.vocabulary import Vocabulary

if TYPE_CHECKING:
    from skysift.pipeline.detector import Detector

_ALREADY_THERE = 0.5  # Overlap with a box of the same label.


class Trials:
    """The model is loaded on first use, so that the page opens without it."""

    def __init__(self, model: "str | Path | Detector") -> None:
        self._model = model

    @cached_property
    def _detector(self) -> "Detector":
        from skysift.pipeline.detector import Detector, load

        return self._model if isinstance(self._model, Detector) else load(self._model)

    def run(
        self, review: Review, picture: int, words: Vocabulary, view: Filter, progress: Progress
    ) -> dict[str, Any]:
        progress("Preparing the model", 0, None)
        search = self._detector.search(words.prompts)
        progress("Reading the picture", 0, None)
        pixels = Pixels(review.run).for_model(picture, search.finest)
        progress("Searching", 0, None)
        found = search.run(pixels, lambda done, total: progress("Searching", done, total))
        window = np.array(review.run.pictures[picture].window)
        zoom = np.tile((window[2:] - window[:2]) / pixels.shape[1::-1], 2)
        found = replace(found, boxes=found.boxes * zoom + np.tile(window[:2], 2))
        with review.current():
            boxes = review.in_picture(picture)
            boxes = boxes[review.kept(boxes, Filter(view.threshold))]
            same = found.labels[:, None] == np.array(review.run.labels)[boxes["label"]]
        there = (same & (iou(found.boxes[:, None], boxes["box"]) >= _ALREADY_THERE)).any(axis=1)
        tiny = (found.boxes[:, 2:] - found.boxes[:, :2] < 2).any(axis=1)
        models = search.describe()["models"]
        return {
            "boxes": found[~there & ~tiny].to_records(),
            "known": int(there.sum()),
            "models": [f"{model['name']}, {model['licence']}" for model in models],
        }
