"""Running a network in PyTorch as it stands, such as for validation while it trains."""

import threading

import numpy as np
import torch
from torch import Tensor

from skysift.errors import UsageError
from skysift.models.family import Network, as_input
from skysift.runtime.engine import Scored

_GPU_PIXELS = 8_000_000  # In one batch.

Answer = tuple[Tensor, Tensor]


class EagerEngine:
    """An engine around a network that is already on its device and in evaluation mode."""

    def __init__(self, network: Network, half: bool = False) -> None:
        self._network, self._half = network, half
        self._device = next(network.parameters()).device
        self._lock = threading.Lock()
        self.name = f"torch {self._device.type} {'float16' if half else 'float32'}"

    def batch_size(self, shape: tuple[int, int]) -> int:
        return 1 if self._device.type == "cpu" else max(_GPU_PIXELS // (shape[0] * shape[1]), 1)

    def run(self, tiles: np.ndarray, text: np.ndarray, floor: float = -np.inf) -> Scored:
        with self._lock, torch.no_grad():
            inputs = [torch.from_numpy(x).to(self._device) for x in (tiles, text)]
            boxes, logits = self._answer(inputs[0], inputs[1], floor)
            return boxes.float().cpu().numpy(), logits.float().cpu().numpy()

    def _answer(self, tiles: Tensor, text: Tensor, floor: float) -> Answer:
        return self._forward(tiles, text)

    def _forward(self, tiles: Tensor, text: Tensor) -> Answer:
        with torch.autocast(self._device.type, torch.float16, self._half, cache_enabled=False):
            return self._network(as_input(tiles), text[None])


def prepare(network: Network, device: torch.device) -> Network:
    """Make a freshly loaded network fast on `device`."""
    network.fold()
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def find_gpu(device: str) -> torch.device | None:
    """The GPU that `device` names. For `auto`, the first there is, or None."""
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] if torch.backends.mps.is_available() else []
    if device == "auto":
        return torch.device(present[0]) if present else None
    if device in present or f"{device}:0" in present:
        return torch.device(device)
    raise UsageError(f"there is no device {device}; PyTorch sees {', '.join(['cpu', *present])}")
