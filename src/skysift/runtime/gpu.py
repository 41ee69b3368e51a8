"""Running a network on a GPU, with few kernel launches and little copied back."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from skysift.models.family import Network
from skysift.runtime.eager import Answer, EagerEngine, prepare

_WARM_CALLS = 3  # A shape that has come this often is worth recording.
_RECORDINGS = 4  # Each holds its own activations.


class GpuEngine(EagerEngine):
    """Takes over a freshly loaded network."""

    def __init__(self, network: Network, device: torch.device, half: bool) -> None:
        super().__init__(prepare(network, device), half)
        self._seen: Counter[tuple[torch.Size, ...]] = Counter()
        self._recordings: dict[tuple[torch.Size, ...], _Recording] = {}

    def _answer(self, tiles: Tensor, text: Tensor, floor: float) -> Answer:
        boxes, logits = self._forward_for((tiles, text))(tiles, text)
        # As many rows for each tile as the busiest needs, in the order that they came in.
        best = logits.amax(2)
        count = max(int((best >= floor).sum(1).max()), 1)
        rows = best.topk(count, sorted=False).indices.sort().values[:, :, None]
        return boxes.take_along_dim(rows, 1), logits.take_along_dim(rows, 1)

    def _forward_for(self, inputs: tuple[Tensor, Tensor]) -> Callable[[Tensor, Tensor], Answer]:
        shapes = tuple(x.shape for x in inputs)
        room = len(self._recordings) < _RECORDINGS
        if room and self._device.type == "cuda" and self._network.replayable:
            self._seen[shapes] += 1
            if self._seen[shapes] == _WARM_CALLS:
                self._recordings[shapes] = _Recording(self._forward, inputs)
        return self._recordings.get(shapes, self._forward)

    def near_pairs(
        self, boxes: np.ndarray, groups: np.ndarray, least_iou: float
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The search that suppression spends its time on. Every box meets every other."""
        corners = torch.tensor(boxes, dtype=torch.float32, device=self._device)
        kinds = torch.tensor(groups, device=self._device)
        shared = torch.ones((), device=self._device)
        for low, high in (corners[:, 0::2].T, corners[:, 1::2].T):
            shared = shared * (high.minimum(high[:, None]) - low.maximum(low[:, None])).relu()
        # A union is at least either area. The slack is for rounding.
        near = shared > 0.99 * least_iou * shared.diagonal().maximum(shared.diagonal()[:, None])
        first, second = (near & (kinds == kinds[:, None])).triu(1).nonzero().T.cpu().numpy()
        yield first, second


class _Recording:
    """One forward pass as a CUDA graph, whose hundreds of kernels start with a single launch."""

    def __init__(
        self, forward: Callable[[Tensor, Tensor], Answer], inputs: tuple[Tensor, Tensor]
    ) -> None:
        self._inputs = [x.clone() for x in inputs]
        with torch.cuda.device(inputs[0].device):
            self._graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):  # Workspaces are made for each stream, on first use.
                forward(*self._inputs)
            # Other threads may be using the GPU meanwhile.
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._answer = forward(*self._inputs)

    def __call__(self, tiles: Tensor, text: Tensor) -> Answer:
        """The answer lasts until the next call."""
        for kept, new in zip(self._inputs, (tiles, text), strict=True):
            kept.copy_(new)
        self._graph.replay()
        return self._answer
