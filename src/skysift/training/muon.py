"""Muon (Jordan et al. 2024) for convolutions and matrices, with AdamW for everything else."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
# An orthogonal update times this and the root of its longer side is as large as AdamW's,
# so both halves share one learning rate (Liu et al. 2025).
_LIKE_ADAMW = 0.2


class Muon(torch.optim.AdamW):
    """Groups marked `orthogonal` take momentum whose singular values are all set near 1.

    PyTorch's own Muon takes neither convolutions nor a mix of kinds.
    """

    def __init__(self, groups: list[dict[str, Any]], half: bool, **settings: Any) -> None:
        super().__init__(groups, **settings)
        self._dtype = torch.bfloat16 if half else torch.float32

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        if getattr(self, "found_inf", 0):  # A loss scaler leaves skipping to fused optimisers.
            return
        for group in self.param_groups:
            if group.get("orthogonal"):
                self._step_group(group)
        super().step()

    def _step_group(self, group: dict[str, Any]) -> None:
        momentum, rate = group["betas"][0], group["lr"]
        by_shape = defaultdict(list)  # Equal shapes are orthogonalised in one batch.
        for weight in group["params"]:
            if weight.grad is None:
                continue
            if not self.state[weight]:
                self.state[weight].update(velocity=torch.zeros_like(weight), step=torch.zeros(()))
            velocity = self.state[weight]["velocity"].lerp_(weight.grad, 1 - momentum)
            by_shape[weight.shape].append((weight, weight.grad.lerp(velocity, momentum)))
            weight.grad = None  # So that AdamW passes it by.
        for pairs in by_shape.values():
            # Channels last, which is how the trainer holds the weights.
            stack = torch.stack([update.to(self._dtype).movedim(1, -1) for _, update in pairs])
            updates = orthogonalise(stack.flatten(2))
            gain = _LIKE_ADAMW * max(updates.shape[1:]) ** 0.5
            for (weight, _), update in zip(pairs, updates.reshape(stack.shape), strict=True):
                weight.mul_(1 - rate * group["weight_decay"])
                weight.add_(update.movedim(-1, 1), alpha=-rate * gain)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of each of a batch of matrices towards 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
