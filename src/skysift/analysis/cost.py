"""A network's parameters, and the arithmetic of one pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from skysift.adapters.network import Adapted
from skysift.errors import UsageError
from skysift.models.model import Model
from skysift.pipeline.settings import Settings
from skysift.pipeline.tiling import plan

_LARGEST = 2560  # The network is really run, so its memory grows with the picture.


@dataclass(frozen=True)
class Cost:
    """Neither count includes the text encoder, which runs once for each vocabulary."""

    parameters: int
    flops: int
    """Of convolutions, matrix products and attention. A multiply-add is two."""
    width: int
    """As the network is fed, with padding."""
    height: int
    prompts: int


def count_cost(model: Model, width: int, height: int, prompts: int) -> Cost:
    """What `model` costs on one untiled picture of this size, with this many short prompts."""
    if min(width, height) < 1 or max(width, height) > _LARGEST:
        raise UsageError(f"each side must be from 1 to {_LARGEST} pixels, not {width}x{height}")
    if not 1 <= prompts <= model.card.max_prompts:
        raise UsageError(f"{model.name} takes 1 to {model.card.max_prompts} prompts in one pass")
    settings = Settings(tile="off", size=max(width, height))
    width, height = plan(width, height, model.card.sight, settings)[0].shape
    network = model.load_network().requires_grad_(False)
    parameters = sum(weight.numel() for weight in network.parameters())
    if isinstance(network, Adapted):
        network.merge()
    text = torch.from_numpy(model.embed([next(iter(model.stored), "car")] * prompts))
    formulas = {
        torch.ops.aten.convolution: _convolution,
        # torch knows only the GPU's attention kernels, and would count this one as nothing.
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: _attention,
    }
    with torch.no_grad(), FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        network(torch.full((1, 3, height, width), 0.5), text[None])
    return Cost(parameters, counter.get_total_flops(), width, height, prompts)


def _convolution(_: Tensor, kernel: Tensor, *__: Any, out_val: Tensor) -> int:
    """Zeros that only pad a filter are not counted: PConv's thin ones are run inside wide ones."""
    taps = kernel.ne(0).any(1).flatten(1).sum(1)
    taps[taps == 0] = kernel[0, 0].numel()  # A dead filter is part of the design all the same.
    return 2 * out_val[:, 0].numel() * kernel.shape[1] * int(taps.sum())


_convolution._get_raw = True  # type: ignore[attr-defined]  # Asks for tensors in place of shapes.


def _attention(
    query: Sequence[int], key: Sequence[int], value: Sequence[int], *_: Any, **__: Any
) -> int:
    return 2 * math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1])
