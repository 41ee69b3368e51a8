"""One model's search of one picture: tile, score, and merge."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from skysift.boxes import area, common
from skysift.models.model import Model
from skysift.pipeline.plain import is_plain
from skysift.pipeline.query import Query, label_thresholds, logit_floor
from skysift.pipeline.resolution import finest_for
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
        self.query = Query(model, groups, settings.multi_label)
        self.finest = finest_for(self.query.sought, model.card.sight.finest)
        self.rivals = self.query.rivals

    def run(
        self, pixels: np.ndarray, progress: Callable[[int, int], None] | None = None
    ) -> Sightings:
        """One box for each object, best first. `progress` hears how many tiles of all are done."""
        height, width = pixels.shape[:2]
        views: list[Sightings] = []
        levels = list(plan(width, height, self.model.card.sight, self._settings))
        done, total = 0, sum(len(level.windows) for level in levels)
        for level in levels:
            to_picture = np.tile([width / level.size[0], height / level.size[1]], 2)
            # The coarsest view is always scored: something large may itself be plain.
            for index, scored in self._score(pixels, level, skip=level is not levels[-1]):
                if progress:
                    progress(done + index + 1, total)
                view = self._read(scored, level.windows[index], level)
                boxes = np.minimum(view.boxes * to_picture, [width, height] * 2)
                views.append(view._replace(boxes=boxes, windows=view.windows * to_picture))
            done += len(level.windows)
        if len(views) == 1:
            return views[0]
        found = mend(Sightings.join(views))
        return found.take(self._survivors(found))

    def _score(
        self, pixels: np.ndarray, level: Level, skip: bool
    ) -> Iterator[tuple[int, list[Scored]]]:
        """Each window's number and its answer to each pass. With `skip`, not the plain ones."""
        width, height = level.windows[0, 2:]
        tiles = (
            (index, tile)
            for index, tile in enumerate(cut(pixels, level, self.model.card.sight.fill))
            if not (skip and is_plain(tile[:height, :width]))
        )
        floor = logit_floor(self.thresholds)
        while batch := list(islice(tiles, self.engine.batch_size(level.shape))):
            indices, own = zip(*batch, strict=True)
            stack = own[0][None] if len(own) == 1 else np.stack(own)
            passes = [self.engine.run(stack, text, floor) for text in self.query.texts]
            for row, index in enumerate(indices):
                yield index, [(boxes[row], logits[row]) for boxes, logits in passes]

    def _read(self, passes: list[Scored], window: np.ndarray, level: Level) -> Sightings:
        """A window's objects, in the pixels of its level."""
        boxes, scores, classes = self.query.candidates(passes, self.thresholds)
        boxes = common(boxes + np.tile(window[:2], 2), window)
        at_seam, redundant = classify(boxes, window, level)
        found = Sightings(boxes, scores, classes, np.broadcast_to(window, boxes.shape), at_seam)
        # Redundant boxes still suppress, or their weaker twins would take their place.
        kept = self._survivors(found)
        return found.take(kept[~redundant[kept] & (area(boxes[kept]) > 0)])

    def _survivors(self, found: Sightings) -> np.ndarray:
        rule = self.nms_iou, self.rivals, getattr(self.engine, "near_pairs", None)
        return suppress(found.boxes, found.scores, found.classes, *rule)
