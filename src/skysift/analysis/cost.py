"""A network's parameters, and the arithmetic of one pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from skysift.analysis.figure import Analysis, Output, drawing, label
from skysift.analysis.inputs import several
from skysift.analysis.probe import Probe, any_text
from skysift.errors import UsageError
from skysift.models.catalogue import open_model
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
    probe, text = Probe(model), any_text(model, prompts)
    formulas = {
        torch.ops.aten.convolution: _convolution,
        # torch knows only the GPU's attention kernels, and would count this one as nothing.
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: _attention,
    }
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        probe.run(np.full((height, width, 3), model.card.sight.fill, np.uint8), text)
    return Cost(probe.parameters, counter.get_total_flops(), width, height, prompts)


def analyze_cost(
    models: Sequence[str | Path],
    out: str | Path,
    *,
    size: tuple[int, int] | None = None,
    prompts: int = 10,
) -> Analysis:
    """Count and draw. `size` is a width and height; by default each model's own untiled square."""
    output, rows = Output(out, "cost"), []
    for name in several(models, "model"):
        model = open_model(name)
        width, height = size or (model.card.sight.size,) * 2
        rows.append({"name": model.name, **vars(count_cost(model, width, height, prompts))})
    summary = [
        f"{row['name']}: {row['parameters']:,} parameters; {row['flops'] / 1e9:.2f} GFLOPs at "
        f"{row['width']}x{row['height']} with {prompts} prompts"
        for row in rows
    ]
    with drawing(10, 1.2 + 0.5 * len(rows)) as figure:
        left, right = figure.subplots(1, 2, sharey=True)
        for axes, key, unit in ((left, "parameters", 1e6), (right, "flops", 1e9)):
            bars = axes.barh(range(len(rows)), [row[key] / unit for row in rows], 0.6)
            axes.bar_label(bars, fmt="%.2f", padding=3)
            axes.margins(x=0.15)
        names = ["{}\n{width}x{height}".format(label(row["name"]), **row) for row in rows]
        left.set_yticks(range(len(rows)), names)
        left.invert_yaxis()
        left.set_xlabel("Parameters, millions")
        right.set_xlabel(f"GFLOPs with {prompts} prompts")
        return output.save(figure, {"models": rows}, summary)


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
