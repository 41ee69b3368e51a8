"""How a family tells adapters where they go. Adapters know nothing else of a network.

Hooks are bound methods, never closures, so that a deep copy of a network uses its own adapters.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Change = Callable[[Tensor], Tensor]  # From features (batch, rows, columns, width) to what is added.


class Site(NamedTuple):
    """A feature map that an adapter can add to."""

    width: int
    stride: int
    attach: Callable[[Change], None]


class Attention(NamedTuple):
    """A self-attention layer that can be given more tokens."""

    width: int
    attach: Callable[[nn.Parameter], None]


class Scorer(NamedTuple):
    """A module that is called with features and text, and perhaps each text token's prompt."""

    module: nn.Module
    output: int
    """Where its logits are in the tuple that it returns."""


@dataclass(frozen=True)
class Anatomy:
    """The parts of a network, as adaptation sees them."""

    backbone: list[nn.Module]
    head: list[nn.Module]
    """What every method trains."""
    sites: list[Site]
    projections: list[nn.Module]
    """The linear or convolutional layers that LoRA changes."""
    attentions: list[Attention]
    scorers: list[Scorer]
    selects: bool = False
    """The scorers choose queries for a decoder, and do not give the final scores. The network's
    boxes are then those of the chosen places, in order of their highest logit."""
    words: Callable[[Tensor], Tensor] = torch.clone
    """From prompt embeddings to one vector for each that the scorers take."""


def after(module: nn.Module, width: int, stride: int) -> Site:
    """The output of a convolutional block."""
    return Site(width, stride, partial(_attach_after, module))


def _attach_after(module: nn.Module, change: Change) -> None:
    module.register_forward_hook(partial(_add_to_map, change))


def _add_to_map(change: Change, _: nn.Module, __: Any, x: Tensor) -> Tensor:
    return x + change(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Block:
    """A transformer block, which has a site after each of its two residual additions.

    `branch` is the last module before the first addition. Without a fixed `grid`, the block's
    second argument is its rows and columns. The `leading` tokens are not on the grid.
    """

    def __init__(
        self,
        block: nn.Module,
        branch: nn.Module,
        grid: tuple[int, int] | None = None,
        leading: int = 0,
    ) -> None:
        self._block, self._branch, self._fixed, self._leading = block, branch, grid, leading
        self._grid: Any = grid
        self._input: Any = None

    def sites(self, width: int, stride: int) -> list[Site]:
        """Both must be attached, or neither."""
        return [Site(width, stride, self._attach_first), Site(width, stride, self._attach_second)]

    def _attach_first(self, change: Change) -> None:
        self._block.register_forward_pre_hook(self._enter)
        self._branch.register_forward_hook(partial(self._add, change))

    def _attach_second(self, change: Change) -> None:
        self._block.register_forward_hook(partial(self._add, change))

    def _enter(self, _: nn.Module, arguments: tuple[Any, ...]) -> None:
        self._input, self._grid = arguments[0], self._fixed or arguments[1]

    def _add(self, change: Change, _: nn.Module, __: Any, output: Any) -> Any:
        own, *rest = output if isinstance(output, tuple) else (output,)
        # The branch's output has yet to be added to the block's input.
        x, self._input = own if self._input is None else self._input + own, None
        cells = x[:, self._leading :].reshape(-1, *self._grid, x.shape[2])
        own = own + F.pad(change(cells).flatten(1, 2), (0, 0, self._leading, 0))
        return (own, *rest) if isinstance(output, tuple) else own


def promptable(attention: nn.Module, width: int, bias: nn.Module | None = None) -> Attention:
    """`bias` is the module that gives the layer's relative position bias, if it has one."""
    return Attention(width, partial(_attach_tokens, attention, bias))


def _attach_tokens(attention: nn.Module, bias: nn.Module | None, tokens: nn.Parameter) -> None:
    attention.register_forward_pre_hook(partial(_prepend, tokens), with_kwargs=True)
    attention.register_forward_hook(partial(_strip, len(tokens)))
    if bias is not None:
        bias.register_forward_hook(partial(_widen, len(tokens)))


def _prepend(tokens: Tensor, _: nn.Module, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
    named = dict(zip(("hidden_states", "attention_mask"), given, strict=False)) | named
    x, mask = named["hidden_states"], named["attention_mask"]
    named["hidden_states"] = torch.cat([tokens.to(x.dtype).expand(x.shape[0], -1, -1), x], 1)
    named["attention_mask"] = None if mask is None else _widen(len(tokens), None, None, mask)
    return (), named


def _widen(count: int, _: Any, __: Any, pairs: Tensor) -> Tensor:
    return F.pad(pairs, (count, 0, count, 0))


def _strip(count: int, _: nn.Module, __: Any, output: tuple[Tensor, Any]) -> tuple[Tensor, None]:
    return output[0][:, count:].contiguous(), None
