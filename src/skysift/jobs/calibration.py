"""Calibrating INT8 on a dataset's pictures, and measuring what it costs on others of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from skysift.boxes import iou
from skysift.datasets.dataset import Sample
from skysift.datasets.read import read_dataset
from skysift.detections import Detections
from skysift.evaluation.coco import score_coco
from skysift.media.photos import as_pixels
from skysift.models.model import Model
from skysift.pipeline.search import Search
from skysift.pipeline.settings import Settings
from skysift.pipeline.tiling import cut, plan
from skysift.runtime.compiled import CompiledEngine
from skysift.runtime.quantise import Ranges, measure_ranges
from skysift.vocabulary import Vocabulary, normalise

_MEASURED, _CHECKED = 32, 32  # Pictures.
_LARGEST_SIDE = 768  # Of what is measured in a tile, since every layer's input is held at once.
_BEST = 20  # The boxes of each picture that INT8 must find again.


@dataclass(frozen=True)
class Verdict:
    """INT8 against float on the same pictures."""

    pictures: int
    agreement: float
    """The share of float's best boxes that INT8 has too, in place and in score."""
    float_ap: float | None
    """None where the model knows none of the dataset's classes."""
    int8_ap: float | None

    @property
    def loss(self) -> float:
        return (self.float_ap or 0) - (self.int8_ap or 0)

    @property
    def broken(self) -> bool:
        return self.agreement < 0.6 or self.loss > max(0.02, 0.1 * (self.float_ap or 0))

    @property
    def harmless(self) -> bool:
        """A model that finds next to nothing would lose nothing by any change."""
        return (self.float_ap or 0) > 0.02 and self.loss <= 0.005

    def __str__(self) -> str:
        text = f"on {self.pictures} pictures, INT8 has {self.agreement:.0%} of float's best boxes"
        if self.float_ap is None:
            return text
        return f"{text}, and AP {self.int8_ap:.3f} against {self.float_ap:.3f}"


class Calibration:
    """A dataset's pictures, taken evenly and in turns for measuring and for checking."""

    def __init__(self, path: str | Path, model: Model) -> None:
        dataset, card = read_dataset(path, split="train"), model.card
        count = min(len(dataset.samples), _MEASURED + _CHECKED)
        places = np.linspace(0, len(dataset.samples) - 1, count).round().astype(int)
        chosen = [dataset.samples[place] for place in places]
        self._model, self._measured = model, chosen[::2]
        self._checked = replace(dataset, samples=chosen[1::2] or chosen)
        self._labelled = {
            name: prompt
            for name, prompt in dataset.prompts.items()
            if not card.closed or card.knows(normalise(prompt))
        }
        self._vocabulary = Vocabulary.parse(self._labelled or card.classes)
        self.prompts = [word for row in self._vocabulary.prompts.values() for word in row]

    def measure(self, graph: Path) -> Ranges:
        """The range of each layer's input in the model's float `graph`."""
        card = self._model.card
        prompts = [*card.context, *([] if card.closed else self.prompts)] or card.classes
        text = self._model.embed(prompts[: card.max_prompts])
        return measure_ranges(onnx.load(graph), self._tiles(self._measured), text)

    def compare(self, model: Model) -> Verdict:
        """Run `model`, which has both precisions, on the pictures that were not measured."""
        exact, rounded = (self._search(model, int8) for int8 in (False, True))
        # In a picture with few objects, most of the best boxes are noise, which any change moves.
        floor = max(found.scores.max(initial=0) for found in exact) / 4
        pairs = zip((found[found.scores >= floor] for found in exact), rounded, strict=True)
        kept = np.concatenate([_found_again(*pair) for pair in pairs])
        scores: list[float | None] = [None, None]
        dataset = self._checked.with_classes(list(self._labelled)) if self._labelled else None
        if dataset and any((~sample.crowd).any() for sample in dataset.samples):
            scores = [score_coco(dataset, found).ap for found in (exact, rounded)]
        return Verdict(len(exact), float(kept.mean()) if len(kept) else 0.0, *scores)

    def _tiles(self, samples: list[Sample]) -> Iterator[np.ndarray]:
        sight = self._model.card.sight
        side = sight.tile if sight.fixed else _LARGEST_SIDE
        for sample in samples:
            pixels = as_pixels(sample.path)
            level = plan(pixels.shape[1], pixels.shape[0], sight, Settings())[0]
            middle = len(level.windows) // 2
            tile = next(cut(pixels, replace(level, windows=level.windows[middle:]), sight.fill))
            top, left = (max(length - side, 0) // 2 for length in tile.shape[:2])
            yield np.ascontiguousarray(tile[top : top + side, left : left + side])

    def _search(self, model: Model, int8: bool) -> list[Detections]:
        route = model, CompiledEngine(model, int8, keep=False)
        settings = Settings(threshold=0.001, multi_label=True)
        search = Search(self._vocabulary, lambda _: route, settings)
        return list(search.run_all(as_pixels(sample.path) for sample in self._checked.samples))


def _found_again(exact: Detections, rounded: Detections) -> np.ndarray:
    best = exact[:_BEST]
    same = (iou(best.boxes[:, None], rounded.boxes) > 0.5) & (
        best.classes[:, None] == rounded.classes
    )
    close = np.abs(np.log(best.scores[:, None] / rounded.scores)) < np.log(1.5)
    return (same & close).any(1)
