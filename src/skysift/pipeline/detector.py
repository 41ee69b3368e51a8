"""The detector that users hold: a model, or a choice of models, on a device."""

import logging
import os
import threading
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from skysift.detections import Detections
from skysift.files import fingerprint
from skysift.media.photos import as_pixels, naming
from skysift.models.catalogue import open_model
from skysift.models.fallback import open_fallback
from skysift.models.model import Model
from skysift.pipeline.search import Search
from skysift.pipeline.settings import Settings
from skysift.runtime.engine import Engine, Precision, check_options, open_engine
from skysift.vocabulary import Find, Vocabulary

_REMEMBERED_SEARCHES = 8

log = logging.getLogger(__name__)


class Detector:
    """Finds what you name. Prompts belong to each call, never to the detector."""

    def __init__(self, model: Model, device: str, precision: Precision, *, auto: bool) -> None:
        check_options(device, precision)
        self.model = model
        self._device, self._precision, self._auto = device, precision, auto
        self._for_new_words: Model | None = None
        self._engines: dict[Model, Engine] = {}
        self._searches: OrderedDict[str, Search] = OrderedDict()
        self._lock = threading.Lock()

    def detect(
        self,
        image: Any,
        find: Find,
        *,
        negative: str | Iterable[str] = (),
        threshold: float | Mapping[str, float] | None = None,
        tile: Literal["auto", "off"] | int = "auto",
        size: int | None = None,
        nms_iou: float | None = None,
        multi_label: bool = False,
    ) -> Detections:
        """Search a path, an RGB array or a PIL image. `Settings` explains the options."""
        settings = Settings(threshold, tile, size, nms_iou, multi_label)
        search = self.search(find, negative=negative, settings=settings)
        if not isinstance(image, str | os.PathLike):
            return search.run(as_pixels(image))
        with naming(image):
            return search.run_photo(image)[0]

    def search(
        self, find: Find, *, negative: str | Iterable[str] = (), settings: Settings | None = None
    ) -> Search:
        """Encode the prompts and prepare the models once, for many pictures."""
        vocabulary, settings = Vocabulary.parse(find, negative), settings or Settings()
        key = fingerprint(repr(vocabulary), repr(settings))
        with self._lock:
            if key not in self._searches:
                self._searches[key] = Search(vocabulary, self._route, settings)
                self._announce(self._searches[key])
                if len(self._searches) > _REMEMBERED_SEARCHES:
                    self._searches.popitem(last=False)
            return self._searches[key]

    def _route(self, prompt: str) -> tuple[Model, Engine]:
        model = self.model
        if self._auto and not model.card.knows(prompt):
            model = self._for_new_words = self._for_new_words or open_fallback(prompt)
        if model not in self._engines:
            self._engines[model] = open_engine(model, self._device, self._precision)
        return model, self._engines[model]

    def _announce(self, search: Search) -> None:
        for used in search.describe()["models"] if self._auto else []:
            prompts = ", ".join(used["prompts"][:8]) + (", ..." if used["prompts"][8:] else "")
            log.info("Using %s for %s. Licence: %s", used["name"], prompts, used["licence"])


def load(
    model: str | Path = "auto", *, device: str = "auto", precision: Precision = "auto"
) -> Detector:
    """A detector for a model's name, hub id, checkpoint file or folder.

    `auto` takes `starter` for the words that it knows, and an open-vocabulary model for the rest.
    `device` is `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
    """
    return Detector(open_model(model), device, precision, auto=model == "auto")
