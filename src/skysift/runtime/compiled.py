"""Running a network's cached graph in OpenVINO, which needs neither torch nor transformers."""

import logging
import tempfile
import threading
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from skysift import __version__
from skysift.files import fingerprint, remembered_sha256
from skysift.graphs import compile_graph, core
from skysift.models.model import Model
from skysift.runtime.cache import cached
from skysift.runtime.engine import Scored
from skysift.runtime.half import halve, is_native

_GRAPH_VERSION = 2  # Raise it when a network's exported graph changes.

log = logging.getLogger(__name__)


class CompiledEngine:
    """One graph serves every picture size and every list of prompts.

    With `half`, the part that the card names runs in bfloat16 if this processor has it.
    Without `keep`, nothing is added to the cache: for a graph that is only being tried out.
    """

    def __init__(
        self, model: Model, int8: bool = False, *, half: bool = False, keep: bool = True
    ) -> None:
        self._model, self._keep = model, keep
        self._ranges = model.card.ranges if int8 else None
        self._file = model.graphs.get("int8" if int8 else "float")
        self._half = model.card.half if half and model.card.half and is_native() else None
        self._request: Any = None
        self._lock = threading.Lock()
        self.name = f"openvino {'int8' if int8 else 'bfloat16' if self._half else 'float32'}"

    def batch_size(self, shape: tuple[int, int]) -> int:
        return 1

    def run(self, tiles: np.ndarray, text: np.ndarray, floor: float = -np.inf) -> Scored:
        with self._lock:
            if self._request is None:
                build = partial(self._build, text)
                compiled = cached(self._key(), build) if self._keep else build()
                self._request = compiled.create_infer_request()
            inputs = [tiles, text, np.array([floor], np.float32)][: len(self._request.model_inputs)]
            boxes, logits = self._request.infer(inputs, share_inputs=True).to_tuple()
        return boxes, logits

    def _key(self) -> str:
        if self._file:
            return fingerprint(remembered_sha256(self._file), self._half)
        made_from = self._model.checksum, self._model.card.config, self._ranges, self._half
        return fingerprint(*made_from, __version__, _GRAPH_VERSION)

    def _build(self, text: np.ndarray) -> Any:
        if self._file:
            return self._compile(self._file)
        log.info("Compiling %s for this computer. This happens once.", self._model.name)
        from skysift.runtime.export import export_graph

        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / "graph.onnx"
            export_graph(self._model, text, path, self._ranges, sparse=True)
            return self._compile(path)

    def _compile(self, path: Path) -> Any:
        if not self._half:
            return compile_graph(path)
        graph = core().read_model(path)
        halve(graph, self._half)
        return compile_graph(graph)
