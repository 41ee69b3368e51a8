"""A vocabulary made ready, to be run on any number of pictures."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from skysift.detections import Detections
from skysift.media.exif import read_pose
from skysift.media.headers import photo_size
from skysift.media.photos import Photo, read_photo
from skysift.models.model import Model
from skysift.pipeline.ahead import map_ahead
from skysift.pipeline.resolution import can_halve
from skysift.pipeline.scan import Scan
from skysift.pipeline.seams import Sightings
from skysift.pipeline.settings import Settings
from skysift.pipeline.suppression import suppress
from skysift.runtime.engine import Engine
from skysift.vocabulary import Vocabulary

Route: TypeAlias = Callable[[str], tuple[Model, Engine]]  # From a prompt to what answers it.

_IN_FLIGHT = 2  # While the model scores one picture, the next is cut up or the last is merged.


class Search:
    """Safe to run from several threads."""

    def __init__(self, vocabulary: Vocabulary, route: Route, settings: Settings) -> None:
        self.vocabulary, self.settings = vocabulary, settings
        # Classes are numbered alphabetically inside, so that even ties ignore the typed order.
        self._labels = sorted(vocabulary.labels)
        typed = {label: index for index, label in enumerate(vocabulary.labels)}
        self._as_typed = np.array([typed[label] for label in self._labels])
        groups = [*(vocabulary.prompts[label] for label in self._labels), vocabulary.negatives]
        routes = {word: route(word) for group in groups for word in group}
        self._scans = []
        for model, engine in sorted(set(routes.values()), key=lambda pair: pair[0].name):
            own = [[word for word in group if routes[word][0] is model] for group in groups]
            if not model.card.closed:
                own[-1] = list(vocabulary.negatives)
            self._scans.append(Scan(model, engine, self._labels, own, settings))
        self.finest = min(filter(None, (scan.finest for scan in self._scans)), default=None)
        """The metres a pixel that it needs, where a model says."""

    def run(
        self, pixels: np.ndarray, progress: Callable[[int, int], None] | None = None
    ) -> Detections:
        """What is in (height, width, 3) uint8 RGB pixels, best first. `progress` counts tiles."""
        return self._finish([scan.run(pixels, progress) for scan in self._scans])

    def run_photo(
        self, path: str | os.PathLike[str], progress: Callable[[int, int], None] | None = None
    ) -> tuple[Detections, Photo]:
        """What is in a photo file, and the photo as it was last decoded, perhaps at half size."""
        automatic = self.settings.tile == "auto" and self.settings.size is None
        read, results = cache(partial(read_photo, path)), []
        for scan in self._scans:
            halve = bool(automatic and scan.finest and can_halve(read_pose(path), scan.finest))
            photo = read(halve=halve)
            found = scan.run(photo.pixels, progress)
            if halve:
                growth = np.tile(np.divide(photo_size(path), photo.pixels.shape[1::-1]), 2)
                found = found._replace(boxes=found.boxes * growth)
            results.append(found)
        return self._finish(results), photo

    def run_all(self, pictures: Iterable[np.ndarray]) -> Iterator[Detections]:
        """`run` on each picture in order, reading ahead by a bounded number."""
        return map_ahead(self.run, pictures, _IN_FLIGHT)

    def overlap_rule(self) -> tuple[float, np.ndarray]:
        """The `limit` and `rivals` with which `suppress` merges the results of several runs."""
        rivals = np.any([scan.rivals for scan in self._scans], axis=0)
        inside = np.argsort(self._as_typed)
        return max(scan.nms_iou for scan in self._scans), rivals[np.ix_(inside, inside)]

    def describe(self) -> dict[str, Any]:
        """All that decides the results, as it is recorded in `run.json`."""
        vocabulary, settings = self.vocabulary, self.settings
        return {
            "labels": list(vocabulary.labels),
            "prompts": {label: list(words) for label, words in vocabulary.prompts.items()},
            "negative": list(vocabulary.negatives),
            "models": [self._describe_scan(scan) for scan in self._scans],
            "settings": {key: getattr(settings, key) for key in ("tile", "size", "multi_label")},
        }

    def _finish(self, results: list[Sightings]) -> Detections:
        found = results[0] if len(results) == 1 else self._reconcile(results)
        found = found.take(found.classes < len(self._labels))
        boxes, classes = found.boxes.astype(np.float32), self._as_typed[found.classes]
        return Detections(boxes, found.scores, classes, self.vocabulary.labels)

    def _describe_scan(self, scan: Scan) -> dict[str, Any]:
        rows = zip(self._labels, scan.groups, scan.thresholds.tolist(), strict=False)
        return {
            "name": scan.model.name,
            "checksum": scan.model.checksum,
            "licence": scan.model.card.licence,
            "prompts": sorted({word for group in scan.groups for word in group}),
            "thresholds": {label: threshold for label, words, threshold in rows if words},
            "nms_iou": scan.nms_iou,
            "engine": scan.engine.name,
        }

    def _reconcile(self, results: list[Sightings]) -> Sightings:
        """Across models, only a synonym or a negative prompt can take an object from a label."""
        found = Sightings.join(results)
        # Each model scores on its own scale, which its default threshold measures.
        scales = [scan.model.card.threshold for scan in self._scans]
        strength = found.scores / np.repeat(scales, [len(part.scores) for part in results])
        rivals = np.zeros((len(self._labels) + 1,) * 2, bool)
        rivals[-1, :-1] = rivals[:-1, -1] = True
        limit = max(scan.nms_iou for scan in self._scans)
        found = found.take(suppress(found.boxes, strength, found.classes, limit, rivals))
        return found.take(np.argsort(-found.scores, kind="stable"))
