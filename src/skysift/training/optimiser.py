"""Optimisers and their schedule."""

from typing import Any

import torch
from torch import nn

from skysift.training.muon import Muon
from skysift.training.recipe import Optimiser

_THINNEST_ORTHOGONAL = 8  # A matrix with fewer rows or columns has too few directions to even out.


def build_optimiser(network: nn.Module, settings: Optimiser, half: bool) -> torch.optim.Optimizer:
    """An optimiser for the trainable parameters. Only kernels and matrices decay.

    A parameter may carry a `rate_factor` attribute, which scales its learning rate.
    """
    kinds: dict[tuple[bool, bool, bool, float], list[nn.Parameter]] = {}
    for name, weight in network.named_parameters():
        if weight.requires_grad:
            matrix = weight.ndim > 1
            orthogonal = matrix and min(weight.shape[:2]) >= _THINNEST_ORTHOGONAL
            kind = matrix, orthogonal, name.endswith("bias"), getattr(weight, "rate_factor", 1.0)
            kinds.setdefault(kind, []).append(weight)
    groups: list[dict[str, Any]] = [
        {
            "params": weights,
            "weight_decay": settings.weight_decay * matrix,
            "orthogonal": orthogonal,
            "bias": bias,
            "rate_factor": factor,
        }
        for (matrix, orthogonal, bias, factor), weights in kinds.items()
    ]
    if settings.name == "sgd":
        nesterov = settings.momentum > 0
        return torch.optim.SGD(groups, settings.rate, settings.momentum, nesterov=nesterov)
    if settings.name == "muon":
        return Muon(groups, half, lr=settings.rate, betas=(settings.momentum, 0.99), fused=True)
    return torch.optim.AdamW(groups, settings.rate, (settings.momentum, 0.999), fused=True)


def follow_schedule(optimiser: Any, settings: Optimiser, progress: float) -> float:
    """Set the rates for the share `progress` of the run, and return the main one."""
    fallen = max(progress - settings.hold, 0) / (1 - settings.hold)
    rate = settings.rate * (1 - fallen * (1 - settings.final_rate))
    warm = min(progress / settings.warm_up, 1) if settings.warm_up else 1
    for group in optimiser.param_groups:
        cold = settings.warm_up_bias_rate if group["bias"] else 0
        group["lr"] = (cold + warm * (rate - cold)) * group["rate_factor"]
        if (start := settings.warm_up_momentum) is not None and "momentum" in group:
            group["momentum"] = start + warm * (settings.momentum - start)
    return rate * warm
