"""Turning a trained stride-2 convolution into a PConv that computes nearly the same."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from skysift.models.yolo_world.blocks import Conv, norm_as_affine
from skysift.models.yolo_world.network import YoloWorld
from skysift.models.yolo_world.pinwheel import Pinwheel

_LINEAR_OFFSET = 3.0  # This far above zero, SiLU is nearly a straight line.
_RIDGE = 1e-3
_ENOUGH_CELLS = 100_000


@torch.no_grad()
def fit_pinwheels(
    student: YoloWorld, teacher: YoloWorld, batches: Sequence[tuple[Tensor, Tensor]]
) -> None:
    """Fit each PConv that `student` has in place of a plain layer of `teacher`.

    `batches` are pixels with their text. Layers are fitted in order, each from the student's own
    activations, so that it also makes up for the errors before it.
    """
    for name, block in student.reduce.items():
        plain = teacher.reduce[name]
        if not (isinstance(block, Pinwheel) and isinstance(plain, Conv)):
            continue
        inputs, wanted = [], []
        for batch in batches:
            inputs.append(_input_of(block, student, batch))
            wanted.append(plain.norm(plain.conv(_input_of(plain, teacher, batch))))
            if sum(output[:, 0].numel() for output in wanted) > _ENOUGH_CELLS:
                break
        assert isinstance(plain.norm, nn.BatchNorm2d)
        kernel = plain.conv.weight * norm_as_affine(plain.norm)[0][:, None, None, None]
        _fit_bank(block.across, kernel.permute(2, 0, 1, 3), inputs, taps=(1, 2))
        _fit_bank(block.down, kernel.permute(3, 0, 1, 2), inputs, taps=(0, 1))
        _fit_fusion(block, inputs, wanted)


def _fit_bank(bank: Conv, lines: Tensor, inputs: list[Tensor], taps: tuple[int, int]) -> None:
    """The filters that keep most of what the kernel's rows (or columns), `lines`, respond to."""
    count, channels = bank.conv.weight.shape[:2]
    mean, covariance = _moments(_patches(x, bank.conv.kernel_size, 2) for x in inputs)
    lines = lines.reshape(-1, 3 * channels).double()
    directions = torch.linalg.eigh(lines @ covariance @ lines.T).eigenvectors
    filters = directions[:, -count:].flip(1).T @ lines
    if count >= 2 * channels:
        # There is room to copy pixels outright, and these taps reach all nine of the kernel's.
        copies = torch.eye(3 * channels).view(channels, 3, -1)[:, taps].flatten(0, 1)
        filters = torch.cat([copies.double(), filters])[:count]
    bank.conv.weight.copy_(filters.view_as(bank.conv.weight))
    variance = (filters @ covariance * filters).sum(1)
    _set_norm(bank, filters @ mean, variance, torch.ones(()), torch.tensor(_LINEAR_OFFSET))


def _fit_fusion(block: Pinwheel, inputs: list[Tensor], wanted: list[Tensor]) -> None:
    """Ridge regression from the probes to the old layer's output before its SiLU."""
    pairs = zip(inputs, wanted, strict=True)
    rows = (torch.cat([_patches(block.probe(x), 2, 1), _patches(y, 1, 1)], 1) for x, y in pairs)
    mean, covariance = _moments(rows)
    split = block.fuse.conv.weight[0].numel()
    among, across = covariance[:split, :split], covariance[:split, split:]
    ridge = _RIDGE * among.diagonal().mean() * torch.eye(split)
    kernel = torch.linalg.solve(among + ridge, across).T
    block.fuse.conv.weight.copy_(kernel.reshape_as(block.fuse.conv.weight))
    # True statistics with a gain that undoes them, so that training mode keeps the fit.
    variance = (kernel @ among * kernel).sum(1)
    _set_norm(block.fuse, kernel @ mean[:split], variance, None, mean[split:])


def _set_norm(
    conv: Conv, mean: Tensor, variance: Tensor, gain: Tensor | None, bias: Tensor
) -> None:
    norm = conv.norm
    assert isinstance(norm, nn.BatchNorm2d)
    assert norm.running_mean is not None and norm.running_var is not None
    norm.running_mean.copy_(mean)
    norm.running_var.copy_(variance)
    norm.weight.copy_((variance + norm.eps).sqrt() if gain is None else gain)
    norm.bias.copy_(bias)


def _input_of(layer: nn.Module, network: YoloWorld, batch: tuple[Tensor, Tensor]) -> Tensor:
    seen: list[Tensor] = []
    with layer.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
        network.pyramid(*batch)
    return seen[0]


def _patches(x: Tensor, kernel: int | tuple[int, ...], stride: int) -> Tensor:
    """One row for each place of a kernel, ordered as a convolution's weights are."""
    return F.unfold(x, kernel, stride=stride).transpose(1, 2).flatten(0, 1)


def _moments(parts: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
    """The mean and covariance of rows that come in parts."""
    count, total, products = 0, torch.zeros(()), torch.zeros(())
    for part in map(Tensor.double, parts):
        count, total, products = count + len(part), total + part.sum(0), products + part.T @ part
    mean = total / count
    return mean, products / count - torch.outer(mean, mean)
