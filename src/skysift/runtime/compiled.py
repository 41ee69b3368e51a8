"""Running a network's cached graph in OpenVINO, which needs neither torch nor transformers."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from skysift import __version__
from skysift.files import cache_folder, fingerprint, replacing
from skysift.graphs import core, request_for
from skysift.models.model import Model
from skysift.runtime.engine import Scored

_GRAPH_VERSION = 3  # Raise it when a network's exported graph changes.

log = logging.getLogger(__name__)


class CompiledEngine:
    """One graph serves every picture size and every list of prompts."""

    def __init__(self, model: Model, int8: bool = False) -> None:
        self._model, self._int8 = model, int8
        self._request: Any = None
        self._lock = threading.Lock()
        self.name = f"openvino {'int8' if int8 else 'float32'}"

    def batch_size(self, shape: tuple[int, int]) -> int:
        return 1

    def run(self, tiles: np.ndarray, text: np.ndarray) -> Scored:
        with self._lock:
            if self._request is None:
                self._request = request_for(self._graph(text))
            boxes, logits = self._request.infer([tiles, text], share_inputs=True).to_tuple()
        return boxes, logits

    def _graph(self, text: np.ndarray) -> Any:
        model = self._model
        if model.graphs:
            return core().read_model(model.graphs["int8" if self._int8 else "float"])
        ranges = model.card.ranges if self._int8 else None

        def export(path: Path) -> None:
            log.info("Compiling %s for this computer. This happens once.", model.name)
            from skysift.runtime.export import export_graph

            export_graph(model, text, path, ranges)

        key = fingerprint(model.checksum, model.card.config, ranges, __version__, _GRAPH_VERSION)
        return _cached(cache_folder() / "graphs" / f"{key}.onnx", export, core().read_model)


def _cached(path: Path, write: Callable[[Path], None], read: Callable[[Path], Any]) -> Any:
    """Read a cache file, after writing it if it is missing or damaged."""
    if path.is_file():
        with suppress(RuntimeError):
            return read(path)
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    # The system drops this lock if its holder dies, and the file only ever appears whole.
    with FileLock(path.with_suffix(".lock")):
        with suppress(RuntimeError):
            return read(path)  # Another process wrote it while this one waited.
        with replacing(path) as scratch:
            write(scratch)
    return read(path)
