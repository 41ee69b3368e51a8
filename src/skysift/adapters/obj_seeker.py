"""ObjSeeker, the density-map head of ESOD (Liu et al., 2024), for the paper's Table 4(a)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from skysift.adapters.bottleneck import Bottleneck
from skysift.models.family import Targets

_KERNEL = 13
_AT_THE_EDGE = 0.5  # The density halfway along a box's side.


class ObjSeeker(nn.Module):
    """Says of each cell how surely it is on an object."""

    def __init__(self, rank: int, stride: int) -> None:
        super().__init__()
        self.spread = nn.Conv2d(rank, rank, _KERNEL, padding=_KERNEL // 2, groups=rank)
        self.norm = nn.LayerNorm(rank)
        self.score = nn.Linear(rank, 1)
        self.stride = stride
        self.seen: list[Tensor] | None = None
        """While it is a list, it collects the maps for the loss."""

    def forward(self, y: Tensor) -> Tensor:
        """Logits (batch, rows, columns, 1)."""
        spread = self.spread(y.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        logits = self.score(self.norm(spread).relu())
        if self.seen is not None:
            self.seen.append(logits[..., 0])
        return logits

    def loss(self, targets: Targets) -> Tensor:
        """Cross-entropy and Dice loss against a Gaussian on each box."""
        assert self.seen
        logits = self.seen[0].float()
        wanted = density(targets, logits, self.stride)
        found = logits.sigmoid()
        dice = 1 - (2 * (found * wanted).sum() + 1) / (found.sum() + wanted.sum() + 1)
        return F.binary_cross_entropy_with_logits(logits, wanted) + dice


def density(targets: Targets, like: Tensor, stride: int) -> Tensor:
    """(batch, rows, columns): 1 at the centre of each box. A box covers at least one cell."""
    boxes = targets.boxes / stride
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    cells = torch.arange(max(like.shape[1:]), device=like.device) + 0.5
    falls = _AT_THE_EDGE ** ((cells - centres[..., None]) / halves.clamp(min=0.5)[..., None]) ** 2
    wanted = torch.zeros_like(like)
    for picture, (across, down) in zip(targets.pictures.tolist(), falls, strict=True):
        bump = down[: like.shape[1], None] * across[: like.shape[2]]
        wanted[picture] = torch.maximum(wanted[picture], bump)
    return wanted


class SeekingAdapter(Bottleneck):
    """A plain adapter whose features count as far as ObjSeeker sees an object."""

    def __init__(self, width: int, rank: int, stride: int) -> None:
        super().__init__(width, rank)
        self.seeker = ObjSeeker(rank, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = self.down(x)
        return self.up(F.gelu(y) * self.seeker(y).sigmoid())
