"""The serial adapter (Houlsby et al., 2019), and Mona (Yin et al., 2025), which builds on it.

Each takes features (batch, rows, columns, width) and gives what to add to them: at first, zero.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Bottleneck(nn.Module):
    """Down to `rank` channels, GELU, and up again."""

    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.down, self.up = nn.Linear(width, rank), nn.Linear(rank, width)
        nn.init.zeros_(self.up.weight)
        nn.init.zeros_(self.up.bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.up(F.gelu(self.down(x)))


class ScaledNorm(nn.Module):
    """Mona's input: a learned blend of the features and their layer norm."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.normed = nn.Parameter(torch.full((width,), 1e-6))
        self.plain = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x) * self.normed + x * self.plain


class Mona(Bottleneck):
    """A bottleneck with fixed depthwise filters of three sizes."""

    def __init__(self, width: int, rank: int) -> None:
        super().__init__(width, rank)
        self.scale = ScaledNorm(width)
        self.filters = nn.ModuleList(
            nn.Conv2d(rank, rank, size, padding=size // 2, groups=rank) for size in (3, 5, 7)
        )
        self.mix = nn.Linear(rank, rank)
        self.dropout = nn.Dropout(0.1)

    def forward(self, x: Tensor) -> Tensor:
        y = self.down(self.scale(x)).permute(0, 3, 1, 2)
        y = (y + sum(spread(y) for spread in self.filters) / 3).permute(0, 2, 3, 1)
        return self.up(self.dropout(F.gelu(y + self.mix(y))))
