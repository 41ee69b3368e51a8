"""Where HyperAdapter's foreground queries look (DroneFINE's Figure 4, right)."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from skysift.adapters.hyper_adapter import HyperAdapter
from skysift.adapters.network import Adapted
from skysift.analysis.figure import Analysis, Output, drawing, label, outline, show
from skysift.analysis.inputs import MOST_SHOWN, Progress, Source, choose, photos, spaced
from skysift.analysis.probe import Probe, View, any_text, view_of
from skysift.datasets.read import Split
from skysift.errors import UsageError
from skysift.models.catalogue import open_model
from skysift.pipeline.settings import Settings

_PANEL = 4.2  # Inches.


def analyze_attention(
    dataset: Source,
    model: str | Path,
    out: str | Path,
    *,
    split: Split = "val",
    images: int = 32,
    shown: int = 4,
    settings: Settings | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Analysis:
    """Measure how much attention falls on labelled objects, and draw it on `shown` pictures."""
    if not 1 <= shown <= MOST_SHOWN:
        raise UsageError(f"shown must be from 1 to {MOST_SHOWN}, but is {shown}")
    output, samples = Output(out, "attention"), choose(dataset, split, images).samples
    opened = open_model(model)
    probe, text = Probe(opened, device), any_text(opened)
    network, adapters = probe.network, []
    if isinstance(network, Adapted) and network.options.foreground != "mean":
        adapters = [module for module in network.adapters if isinstance(module, HyperAdapter)]
    if not adapters:
        raise UsageError(
            f"{opened.name} has no foreground attention: adapt with --method dronefine or "
            "hyperadapter, and without --foreground mean"
        )
    maps: dict[int, np.ndarray] = {}
    for number, adapter in enumerate(adapters):
        adapter.register_forward_pre_hook(partial(_keep, maps, number))
    strides = [site.stride for site in probe.base.anatomy().sites]
    to_draw, panels = spaced(samples, shown), []
    attention, covered = np.zeros(len(strides)), 0.0
    for sample, pixels in photos(samples, progress):
        view = view_of(sample, pixels, opened.card.sight, settings)
        probe.run(view.pixels, text)
        share, on_objects = shares_on_objects(view, [maps[n] for n in range(len(strides))])
        covered, attention = covered + share / len(samples), attention + on_objects / len(samples)
        if sample in to_draw:
            means = {
                stride: np.mean([maps[n] for n in maps if strides[n] == stride], 0)
                for stride in strides
            }
            panels.append((sample.path.name, view, means))
    summary = (
        f"{opened.name}, {len(samples)} images: objects cover {covered:.1%} of a tile and get "
        f"{attention.mean():.1%} of the attention, from {attention.min():.1%} to "
        f"{attention.max():.1%} over {len(strides)} adapters"
    )
    numbers = {
        "model": opened.name,
        "images": len(samples),
        "shown": [name for name, *_ in panels],
        "area_on_objects": covered,
        "strides": strides,
        "attention_on_objects": attention.tolist(),
    }
    columns = len(set(strides)) + 1
    heights = [min(view.height / view.width, 1.2) for _, view, _ in panels]
    with drawing(_PANEL * columns, _PANEL * sum(heights) + 0.2 * len(panels)) as figure:
        grid = figure.subplots(len(panels), columns, squeeze=False, height_ratios=heights)
        for row, panel in zip(grid, panels, strict=True):
            _draw(row, *panel)
        return output.save(figure, numbers, [summary])


def _keep(maps: dict[int, np.ndarray], number: int, adapter: Any, given: tuple[Tensor]) -> None:
    maps[number] = adapter.attention(given[0])[0].cpu().numpy()


def shares_on_objects(view: View, maps: list[np.ndarray]) -> tuple[float, np.ndarray]:
    """The share of the tile that lies in a box, and of each map's weight. Padding is left out."""
    real, objects = np.zeros((2, *view.pixels.shape[:2]), bool)
    real[: view.height, : view.width] = True
    for x1, y1, x2, y2 in view.boxes.round().astype(int):
        objects[y1:y2, x1:x2] = True
    by_cell = {
        shape: [_cell_sums(mask, *shape) for mask in (objects, real)]
        for shape in {own.shape for own in maps}
    }
    part, whole = np.array([[(own * x).sum() for x in by_cell[own.shape]] for own in maps]).T
    return float(objects.sum() / real.sum()), part / np.maximum(whole, 1e-30)


def _cell_sums(mask: np.ndarray, rows: int, columns: int) -> np.ndarray:
    down = np.add.reduceat(mask, np.arange(rows) * len(mask) // rows, 0, int)
    return np.add.reduceat(down, np.arange(columns) * mask.shape[1] // columns, 1)


def _draw(row: Any, name: str, view: View, means: dict[int, np.ndarray]) -> None:
    photo, (height, width) = view.pixels[: view.height, : view.width], view.pixels.shape[:2]
    show(row[0], photo, label(name))
    outline(row[0], view.boxes, "white", 0.5)
    for axes, (stride, own) in zip(row[1:], means.items(), strict=True):
        # A softmax can put nearly all its weight on a few cells, which would leave the rest blank.
        seen = own[: -(-view.height // stride), : -(-view.width // stride)]
        low, high = np.percentile(seen, [1, 99.5])
        show(axes, photo, f"Stride {stride}: {low:.2f} to {high:.2f} of an even share")
        style = {"cmap": "turbo", "alpha": 0.6, "interpolation": "bilinear"}
        axes.imshow(own, vmin=low, vmax=high, extent=(0, width, height, 0), **style)
        axes.set(xlim=(0, view.width), ylim=(view.height, 0))
