"""One model's search of one picture: tile, score, and merge."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from skysift.boxes import area, common
from skysift.models.model import Model
from skysift.pipeline.query import Query, label_thresholds, logit_floor
from skysift.pipeline.seams import Sightings, classify, mend
from skysift.pipeline.settings import Settings
from skysift.pipeline.suppression import suppress
from skysift.pipeline.tiling import Level, cut, plan
from skysift.runtime.engine import Engine, Scored


class Scan:
    """`groups` has the prompts of each of `labels`, and last the negative prompts."""

    def __init__(
        self,
        model: Model,
        engine: Engine,
        labels: Sequence[str],
        groups: Sequence[Sequence[str]],
        settings: Settings,
    ) -> None:
        card = model.card
        self.model, self.engine, self.groups, self._settings = model, engine, groups, settings
        self.thresholds = label_thresholds(labels, settings.threshold, card.threshold)
        self.nms_iou = card.nms_iou if settings.nms_iou is None else settings.nms_iou
        plan(1, 1, card.sight, settings)  # Refuses wrong settings before any work is done.
        self._query = Query(model, groups, settings.multi_label)
        self.rivals = self._query.rivals

    def run(
        self, pixels: np.ndarray, progress: Callable[[int, int], None] | None = None
    ) -> Sightings:
        """One box for each object, best first. `progress` hears how many tiles of all are done."""
        height, width = pixels.shape[:2]
        views: list[Sightings] = []
        levels = list(plan(width, height, self.model.card.sight, self._settings))
        for level in levels:
            to_picture = np.tile([width / level.size[0], height / level.size[1]], 2)
            for window, scored in zip(level.windows, self._score(pixels, level), strict=True):
                if progress:
                    progress(len(views) + 1, sum(len(each.windows) for each in levels))
                view = self._read(scored, window, level)
                boxes = np.minimum(view.boxes * to_picture, [width, height] * 2)
                views.append(view._replace(boxes=boxes, windows=view.windows * to_picture))
        if len(views) == 1:
            return views[0]
        found = mend(Sightings.join(views))
        return found.take(self._survivors(found))

    def _score(self, pixels: np.ndarray, level: Level) -> Iterator[list[Scored]]:
        """For each window, the answer to each pass of the query."""
        tiles = cut(pixels, level, self.model.card.sight.fill)
        floor = logit_floor(self.thresholds)
        while batch := list(islice(tiles, self.engine.batch_size(level.shape))):
            stack = batch[0][None] if len(batch) == 1 else np.stack(batch)
            passes = [self.engine.run(stack, text, floor) for text in self._query.texts]
            for index in range(len(batch)):
                yield [(boxes[index], logits[index]) for boxes, logits in passes]

    def _read(self, passes: list[Scored], window: np.ndarray, level: Level) -> Sightings:
        """A window's objects, in the pixels of its level."""
        boxes, scores, classes = self._query.candidates(passes, self.thresholds)
        boxes = common(boxes + np.tile(window[:2], 2), window)
        at_seam, redundant = classify(boxes, window, level)
        found = Sightings(boxes, scores, classes, np.broadcast_to(window, boxes.shape), at_seam)
        # Redundant boxes still suppress, or their weaker twins would take their place.
        kept = self._survivors(found)
        return found.take(kept[~redundant[kept] & (area(boxes[kept]) > 0)])

    def _survivors(self, found: Sightings) -> np.ndarray:
        return suppress(found.boxes, found.scores, found.classes, self.nms_iou, self.rivals)
