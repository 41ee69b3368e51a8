"""An exponential moving average of the weights that training changes."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


def moving_tensors(network: nn.Module) -> dict[str, Tensor]:
    """The trainable parameters and the stored buffers, such as batch-norm statistics."""
    frozen = {name for name, weight in network.named_parameters() if not weight.requires_grad}
    return {name: value for name, value in network.state_dict().items() if name not in frozen}


class Average:
    """Holds tensors, not a second network, so frozen weights are never copied."""

    def __init__(self, network: nn.Module, decay: float, ramp: float) -> None:
        self.live = moving_tensors(network)
        self.tensors = {name: x.clone() for name, x in self.live.items() if x.is_floating_point()}
        self._decay, self._ramp = decay, ramp

    def update(self, step: int) -> None:
        """Take in the weights after `step` steps. Early on, the average follows them closely."""
        decay = self._decay * (1 - math.exp(-step / self._ramp))
        live = [self.live[name] for name in self.tensors]
        torch._foreach_lerp_(list(self.tensors.values()), live, 1 - decay)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Give the network the averaged weights for a while."""
        own = {name: value.clone() for name, value in self.live.items()}
        self.load(self.tensors)
        try:
            yield
        finally:
            self.load(own)

    def load(self, tensors: dict[str, Tensor]) -> None:
        """Set the network's own weights."""
        for name, value in tensors.items():
            self.live[name].copy_(value)
