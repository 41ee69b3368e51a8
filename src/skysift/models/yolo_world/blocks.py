"""The layers that YOLO-World v2 and AeroPinWorld are made of."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

HEAD_WIDTH = 32  # Channels that share one text gate.


def batch_norm(channels: int) -> nn.BatchNorm2d:
    """Batch norm with the constants that the released weights were trained under."""
    return nn.BatchNorm2d(channels, eps=1e-3, momentum=0.03)


def norm_as_affine(norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """The gain and shift that `norm` applies in evaluation mode."""
    assert norm.running_mean is not None and norm.running_var is not None
    gain = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    return gain, norm.bias - gain * norm.running_mean


class Conv(nn.Module):
    """Convolution, batch norm and SiLU."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int | tuple[int, int] = 1,
        stride: int = 1,
        *,
        padded: bool = True,
        activate: bool = True,
    ) -> None:
        super().__init__()
        padding = kernel // 2 if padded and isinstance(kernel, int) else 0
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
        self.norm: nn.Module = batch_norm(outputs)
        self.activate = activate

    def forward(self, x: Tensor) -> Tensor:
        return self.finish(self.conv(x))

    def finish(self, x: Tensor) -> Tensor:
        """Everything after the convolution."""
        x = self.norm(x)
        return F.silu(x) if self.activate else x

    @torch.no_grad()
    def fold(self) -> None:
        """Move the batch norm into the convolution, for inference."""
        if isinstance(self.norm, nn.BatchNorm2d):
            gain, shift = norm_as_affine(self.norm)
            self.conv.weight.mul_(gain[:, None, None, None])
            self.conv.bias = nn.Parameter(shift)
            self.norm = nn.Identity()


class Bottleneck(nn.Module):
    """Two 3x3 convolutions, with or without a residual path."""

    def __init__(self, width: int, residual: bool) -> None:
        super().__init__()
        self.first = Conv(width, width, 3)
        self.second = Conv(width, width, 3)
        self.residual = residual

    def forward(self, x: Tensor) -> Tensor:
        y = self.second(self.first(x))
        return x + y if self.residual else y


class TextGate(nn.Module):
    """Scales each group of channels by how well it matches its closest prompt."""

    def __init__(self, width: int, text_width: int) -> None:
        super().__init__()
        self.heads = width // HEAD_WIDTH
        self.guide = nn.Linear(text_width, width)
        self.bias = nn.Parameter(torch.zeros(self.heads))
        self.value = Conv(width, width, 3, activate=False)

    def forward(self, x: Tensor, text: Tensor) -> Tensor:
        """Gate `x` (batch, width, rows, columns) by `text` (batch or 1, prompts, text width)."""
        guides = self.guide(text) / math.sqrt(HEAD_WIDTH)
        guides = guides.reshape(len(text), -1, self.heads, HEAD_WIDTH).transpose(1, 2)
        by_head = len(x), self.heads, HEAD_WIDTH, -1
        best = (guides @ x.reshape(by_head)).amax(2, keepdim=True)
        gate = torch.sigmoid(best + self.bias.to(best.dtype)[:, None, None])
        return (self.value(x).reshape(by_head) * gate).reshape(x.shape)


class CrossStage(nn.Module):
    """A cross-stage partial block. In the neck it has a text gate and no residuals."""

    def __init__(self, inputs: int, outputs: int, depth: int, text_width: int = 0) -> None:
        super().__init__()
        half = outputs // 2
        self.enter = Conv(inputs, 2 * half)
        self.blocks = nn.ModuleList(Bottleneck(half, not text_width) for _ in range(depth))
        self.gate = TextGate(half, text_width) if text_width else None
        self.leave = Conv((2 + depth + bool(text_width)) * half, outputs)

    def forward(self, x: Tensor, text: Tensor | None = None) -> Tensor:
        pieces = list(self.enter(x).chunk(2, 1))
        x = pieces[1].contiguous(memory_format=torch.channels_last)
        for block in self.blocks:
            x = block(x)
            pieces.append(x)
        if self.gate is not None:
            pieces.append(self.gate(x, text))
        return self.leave(torch.cat(pieces, 1))


class PyramidPool(nn.Module):
    """Widens the field of view with three chained 5x5 maxima."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter = Conv(width, width // 2)
        self.leave = Conv(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        pieces = [self.enter(x)]
        for _ in range(3):
            pieces.append(F.max_pool2d(pieces[-1], 5, 1, 2))
        return self.leave(torch.cat(pieces, 1))
