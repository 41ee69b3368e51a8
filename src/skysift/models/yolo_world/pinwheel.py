"""PConv, the pinwheel-shaped stride-2 block (AeroPinWorld, equations 1 and 2)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from skysift.models.yolo_world.blocks import Conv

# Zeros that each probe adds to the input: left, right, top, bottom.
PROBE_PADDING = ((3, 0, 1, 0), (0, 3, 0, 1), (0, 1, 3, 0), (1, 0, 0, 3))
_WINDOW = 6  # The four probes together span this many pixels each way.


class Pinwheel(nn.Module):
    """Four offset probes from two shared filter banks, fused by a 2x2 convolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.across = Conv(inputs, outputs // 4, (1, 3), 2)
        self.down = Conv(inputs, outputs // 4, (3, 1), 2)
        self.fuse = Conv(outputs, outputs, 2, padded=False)
        # On three colours, four thin convolutions leave most of each vector register empty.
        self.as_one_kernel = inputs <= 4
        self.folded = nn.ModuleList()

    @property
    def banks(self) -> tuple[Conv, Conv, Conv, Conv]:
        """The filter bank of each probe."""
        return self.across, self.across, self.down, self.down

    def forward(self, x: Tensor) -> Tensor:
        return self.fuse(self.probe(x))

    def probe(self, x: Tensor) -> Tensor:
        """The four probes side by side, each one cell larger than the block's output."""
        if self.folded:
            parts = [F.silu(conv(x)) for conv in self.folded]
            return torch.cat(parts, 1) if parts[1:] else parts[0]
        if self.as_one_kernel:
            return F.silu(self._normalise(F.conv2d(x, self._one_kernel(), None, 2, _WINDOW // 2)))
        pairs = zip(self.banks, PROBE_PADDING, strict=True)
        return torch.cat([bank(F.pad(x, padding)) for bank, padding in pairs], 1)

    @torch.no_grad()
    def fold(self) -> None:
        """Turn the folded banks into sparse kernels that need no padded copies of the input."""
        kernel = self._one_kernel()
        bias = torch.cat([bank.get_parameter("conv.bias") for bank in self.banks])
        # The horizontal probes lie in the middle two rows, and the vertical ones in two columns.
        across, down = kernel.chunk(2)
        parts = [kernel] if self.as_one_kernel else [across[:, :, 2:4], down[:, :, :, 2:4]]
        for weight, own in zip(parts, bias.chunk(len(parts)), strict=True):
            outputs, inputs, rows, columns = weight.shape
            conv = nn.Conv2d(inputs, outputs, (rows, columns), 2, (rows // 2, columns // 2))
            conv.load_state_dict({"weight": weight, "bias": own})
            self.folded.append(conv)

    def _one_kernel(self) -> Tensor:
        """The probes as the rows of one sparse kernel."""
        kernels = []
        for bank, (left, _, top, _) in zip(self.banks, PROBE_PADDING, strict=True):
            rows, columns = bank.conv.kernel_size
            place = (3 - left, 3 + left - columns, 3 - top, 3 + top - rows)
            kernels.append(F.pad(bank.conv.weight, place))
        return torch.cat(kernels)

    def _normalise(self, y: Tensor) -> Tensor:
        """Each probe's batch norm in one call; a bank keeps the mean of its probes' statistics."""
        norms = [bank.norm for bank in self.banks]
        weight, bias, mean, variance = (
            torch.cat([getattr(norm, name) for norm in norms])
            for name in ("weight", "bias", "running_mean", "running_var")
        )
        first = norms[0]
        assert isinstance(first, nn.BatchNorm2d) and first.momentum is not None
        y = F.batch_norm(y, mean, variance, weight, bias, first.training, first.momentum, first.eps)
        if first.training:
            for name, values in (("running_mean", mean), ("running_var", variance)):
                across, down = values.view(2, 2, -1).mean(1)
                getattr(self.across.norm, name).copy_(across)
                getattr(self.down.norm, name).copy_(down)
        return y
