"""HyperAdapter (DroneFINE's equations 3 to 8): an adapter whose filters depend on the picture."""

import math
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from skysift.adapters.bottleneck import Bottleneck, ScaledNorm
from skysift.adapters.obj_seeker import ObjSeeker
from skysift.adapters.windows import Windows

SIZES = (1, 3, 5)
_MARGIN = max(SIZES) // 2
_QUERIES = 16
_SHARING = 2  # Neighbouring channels that use the same kernel.
_HIDDEN = 32


class Hypernetwork(nn.Module):
    """Turns foreground features into kernels (Eq. 3). One serves every adapter."""

    def __init__(self, rank: int) -> None:
        super().__init__()
        self.rank, self.taps = rank, [size * size for size in SIZES]
        self.hidden = nn.Linear(rank, _HIDDEN)
        self.out = nn.Linear(_HIDDEN, rank // _SHARING * sum(self.taps))

    def forward(self, foreground: Tensor) -> list[Tensor]:
        """For each size, (windows, taps, rank)."""
        # Depths differ a hundredfold in scale, and kernels that grew with it would square that.
        hidden = F.gelu(self.hidden(F.layer_norm(foreground, [self.rank])))
        shared = self.out(hidden).reshape(-1, sum(self.taps), self.rank // _SHARING, 1)
        return list(torch.cat([shared] * _SHARING, 3).flatten(2).split(self.taps, 1))


class HyperAdapter(Bottleneck):
    """`window` is the side, in pixels, of the pictures that it is trained on."""

    def __init__(self, width: int, rank: int, stride: int, window: int, foreground: str) -> None:
        super().__init__(width, rank)
        self.window = math.ceil(window / stride)
        self.scale = ScaledNorm(width)
        self.mix = nn.ModuleList(nn.Linear(rank, rank) for _ in SIZES)
        self.queries = self.seeker = None
        if foreground == "queries":
            self.queries = nn.Parameter(torch.randn(_QUERIES, rank) / math.sqrt(rank))
        elif foreground == "objseeker":
            self.seeker = ObjSeeker(rank, stride)

    def forward(self, x: Tensor, hypernetwork: Hypernetwork) -> Tensor:  # type: ignore[override]
        y = self.down(self.scale(x))
        windows = Windows(y, self.window, _MARGIN)
        parts = windows.cut(y)
        kernels = hypernetwork(self._pool(y, windows, windows.inner(parts)))
        paths = zip(self.mix, kernels, SIZES, strict=True)
        first, *rest = (mix(_depthwise(parts, kernel, size)) for mix, kernel, size in paths)
        return self.up(F.gelu(y + windows.join(sum(rest, first)) / len(SIZES)))

    def attention(self, x: Tensor) -> Tensor:
        """(batch, rows, columns): each cell's weight in the pooling, where 1 is an even share."""
        y = self.down(self.scale(x))
        windows = Windows(y, self.window, _MARGIN)
        parts = windows.cut(y)
        cells, (rows, columns) = windows.inner(parts), (n - 2 * _MARGIN for n in parts.shape[1:3])
        weights = self._weights(y, windows, cells)
        if weights is None:
            return torch.ones_like(y[..., 0])
        return windows.join(weights.mean(1).reshape(-1, rows, columns, 1))[..., 0] * rows * columns

    def _pool(self, y: Tensor, windows: Windows, cells: Tensor) -> Tensor:
        """(windows, rank): each window's foreground features (Eq. 8)."""
        weights = self._weights(y, windows, cells)
        return (cells if weights is None else weights @ cells).mean(1)

    def _weights(self, y: Tensor, windows: Windows, cells: Tensor) -> Tensor | None:
        """(windows, queries, cells), which is Eq. 7. None where all cells count alike."""
        if self.queries is not None:
            return (self.queries @ cells.transpose(1, 2)).softmax(2)
        if self.seeker is not None:
            logits = F.logsigmoid(windows.inner(windows.cut(self.seeker(y))))
            return logits.transpose(1, 2).softmax(2)
        return None


def _depthwise(parts: Tensor, kernels: Tensor, size: int) -> Tensor:
    """Filter each window with its own kernels. The result has no margin."""
    skipped = _MARGIN - size // 2
    if size == 1 or torch.jit.is_tracing():
        # ONNX fixes a convolution's groups, and here they are as many as the picture has windows.
        spans = [slice(skipped + at, skipped + at - 2 * _MARGIN or None) for at in range(size)]
        taps = zip(product(spans, spans), kernels[:, None, None].split(1, 3), strict=True)
        first, *rest = (parts[:, down, across] * tap[:, :, :, 0] for (down, across), tap in taps)
        return sum(rest, first)
    inside = slice(skipped, -skipped or None)
    stacked = parts[:, inside, inside].permute(1, 2, 0, 3).flatten(2)[None].permute(0, 3, 1, 2)
    weights = kernels.transpose(1, 2).reshape(-1, 1, size, size)
    filtered = F.conv2d(stacked, weights, groups=len(weights))
    return filtered[0].unflatten(0, (len(parts), -1)).permute(0, 2, 3, 1)
