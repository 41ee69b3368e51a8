"""How much of a weight update its leading singular values hold (DroneFINE's Figure 1b)."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from skysift.analysis.figure import Analysis, Output, drawing, label, log_x
from skysift.analysis.probe import Probe, any_text, base_of
from skysift.errors import UsageError
from skysift.models.catalogue import open_model
from skysift.models.model import Model

_SHARES = (0.5, 0.9, 0.99)


def analyze_rank(
    model: str | Path,
    out: str | Path,
    *,
    base: str | Path | None = None,
    part: Literal["backbone", "head"] = "backbone",
    layers: str = "",
    of: Literal["update", "weight"] = "update",
) -> Analysis:
    """Rank against energy, for each linear or convolutional layer with `layers` in its name.

    An update is the difference from `base`, which by default is what `model` was adapted from.
    """
    if part not in ("backbone", "head") or of not in ("update", "weight"):
        raise UsageError("part must be backbone or head, and of must be update or weight")
    output, tuned = Output(out, "rank"), open_model(model)
    origin = None
    if of == "update":
        if base is None and tuned.card.adaptation is None:
            raise UsageError(f"{tuned.name} is no adaptation: give the --base it was trained from")
        origin = base_of(tuned) if base is None else open_model(base)
    probe = Probe(tuned)
    every = _matrices(probe, part)
    matrices = {name: every[name] for name in _in_order(every, probe, tuned) if layers in name}
    if not matrices:
        names = ", ".join(list(every)[:: max(len(every) // 4, 1)])
        raise UsageError(f"no layer of the {part} has {layers!r} in its name. Some are {names}")
    if origin is not None:
        matrices = _updates(matrices, _matrices(Probe(origin), part))
        if not matrices:
            raise UsageError(
                f"no such layer of the {part} is in both {tuned.name} and {origin.name} and "
                "differs. Of the methods, only full and lora change the backbone's own weights"
            )
    rows = [_spectrum(name, matrix) for name, matrix in matrices.items()]
    needed, full = ([row[key] for row in rows] for key in ("rank_90", "full_rank"))
    summary = (
        f"{tuned.name}, {len(rows)} layers of the {part}: 90% of each {of}'s energy takes rank "
        f"{min(needed)} to {max(needed)}, with a median of {np.median(needed):g}. The median full "
        f"rank is {np.median(full):g}"
    )
    numbers = {"model": tuned.name, "base": origin and origin.name, "part": part, "of": of}
    with drawing(12, 4.5) as figure:
        figure.suptitle(f"{label(tuned.name)}: the {of}s of its {part}")
        _draw(figure, rows)
        return output.save(figure, numbers | {"layers": rows}, [summary])


def _matrices(probe: Probe, part: str) -> dict[str, Tensor]:
    network = probe.base
    names = {module: name for name, module in network.named_modules()}
    blocks = nn.ModuleList(getattr(network.anatomy(), part))
    inside = (m for m in blocks.modules() if isinstance(m, nn.Linear | nn.Conv2d))
    return {names[layer]: layer.weight for layer in inside}


class _FirstUse(TorchFunctionMode):
    """Numbers weights as they are used. Hooks would miss a layer that only lends its weight."""

    def __init__(self) -> None:
        super().__init__()
        self.turns: dict[Tensor, int] = {}

    def __torch_function__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        for value in given:
            if isinstance(value, nn.Parameter):
                self.turns.setdefault(value, len(self.turns))
        return function(*given, **named or {})


def _in_order(weights: dict[str, Tensor], probe: Probe, model: Model) -> list[str]:
    """By depth, which is not always the order in which a network lists its layers."""
    sight, text = model.card.sight, any_text(model)
    side = sight.tile if sight.fixed else 128
    with _FirstUse() as use:
        probe.run(np.zeros((side, side, 3), np.uint8), text)
    return sorted(weights, key=lambda name: use.turns.get(weights[name], len(use.turns)))


def _updates(after: dict[str, Tensor], before: dict[str, Tensor]) -> dict[str, Tensor]:
    """A layer that is new, or has not changed, has none."""
    shared = [name for name in after if name in before and before[name].shape == after[name].shape]
    return {n: after[n] - before[n] for n in shared if not torch.equal(after[n], before[n])}


def _spectrum(name: str, matrix: Tensor) -> dict[str, Any]:
    matrix = matrix.flatten(1)  # A convolution has a row for each filter.
    if not matrix.isfinite().all():
        raise UsageError(f"the weights of {name} are not finite")
    energy = torch.linalg.svdvals(matrix.double()).square().cumsum(0).numpy()
    shares = energy / energy[-1] if energy[-1] else np.ones_like(energy)
    return {
        "name": name,
        "shape": list(matrix.shape),
        "full_rank": len(shares),
        "total_energy": float(energy[-1]),
        **{f"rank_{100 * x:.0f}": int(np.searchsorted(shares, x)) + 1 for x in _SHARES},
        "energy": shares.round(6).tolist(),
    }


def _draw(figure: Any, rows: list[dict[str, Any]]) -> None:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize
    from matplotlib.ticker import MaxNLocator

    curves, ranks = figure.subplots(1, 2)
    depths, colours = range(1, len(rows) + 1), ScalarMappable(Normalize(1, max(len(rows), 2)))
    for row, colour in zip(rows, colours.to_rgba(np.array(depths)), strict=True):
        shares = 100 * np.array(row["energy"])
        curves.plot(range(1, len(shares) + 1), shares, color=colour, linewidth=1.2)
    curves.set(xlabel="Rank", ylabel="Energy kept, %", ylim=(0, 101))
    log_x(curves)
    figure.colorbar(colours, ax=curves, label="Layer", ticks=MaxNLocator(integer=True))
    ranks.plot(depths, [row["full_rank"] for row in rows], ".:", color="grey", label="Full rank")
    for share in reversed(_SHARES):
        needed = [row[f"rank_{100 * share:.0f}"] for row in rows]
        ranks.plot(depths, needed, ".-", label=f"{share:.0%} of the energy")
    ranks.set(xlabel="Layer", ylabel="Rank needed", ylim=(0, None))
    ranks.locator_params(integer=True)
    ranks.legend(loc="upper left")
