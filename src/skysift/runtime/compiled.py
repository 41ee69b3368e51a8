"""Running a network's cached graph in OpenVINO, which needs neither torch nor transformers."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from skysift import __version__
from skysift.files import cache_folder, fingerprint, replacing
from skysift.models.model import Model
from skysift.runtime.engine import Scored

_GRAPH_VERSION = 1  # Raise it when a network's exported graph changes.

log = logging.getLogger(__name__)


@cache
def _core() -> Any:
    os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
    import openvino

    return openvino.Core()


class CompiledEngine:
    """One graph serves every picture size and every list of prompts."""

    name = "openvino float32"

    def __init__(self, model: Model) -> None:
        self._model = model
        self._request: Any = None
        self._lock = threading.Lock()

    def batch_size(self, shape: tuple[int, int]) -> int:
        return 1

    def run(self, tiles: np.ndarray, text: np.ndarray) -> Scored:
        with self._lock:
            if self._request is None:
                self._request = self._compile(text).create_infer_request()
            boxes, logits = self._request.infer([tiles, text], share_inputs=True).to_tuple()
        return boxes, logits

    def _compile(self, text: np.ndarray) -> Any:
        model = self._model
        key = fingerprint(model.checksum, model.card.config, __version__, _GRAPH_VERSION)

        def export(path: Path) -> None:
            log.info("Compiling %s for this computer. This happens once.", model.name)
            from skysift.runtime.export import export_graph

            export_graph(model, text, path)

        # Left to itself, OpenVINO computes in bfloat16 where it can, which blurs the boxes.
        options = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
        graph = _cached(cache_folder() / "graphs" / f"{key}.onnx", export, _core().read_model)
        return _core().compile_model(graph, "CPU", options)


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
