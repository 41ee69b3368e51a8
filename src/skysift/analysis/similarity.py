"""How like full fine-tuning's features another method's are (DroneFINE's Figure 1c)."""

import gc
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from skysift.analysis.figure import Analysis, Output, drawing, label, legend
from skysift.analysis.inputs import Progress, Source, choose, photos, several
from skysift.analysis.probe import Probe, View, any_text, base_of, view_of
from skysift.datasets.read import Split
from skysift.errors import UsageError
from skysift.models.catalogue import open_model
from skysift.models.model import Model
from skysift.pipeline.settings import Settings

_CELLS = 512  # Taken from each feature map.


class Alignment:
    """Linear CKA (Kornblith et al., 2019) of rows that come in batches, in constant memory."""

    def __init__(self) -> None:
        self._count = 0
        self._sums: list[Any] = [0] * 5

    def add(self, x: Tensor, y: Tensor) -> None:
        x, y = x.double(), y.double()
        terms = x.sum(0), y.sum(0), x.T @ x, y.T @ y, x.T @ y
        self._sums = [total + term for total, term in zip(self._sums, terms, strict=True)]
        self._count += len(x)

    def value(self) -> float:
        """From 0 to 1. It is 0 where either side never varies."""
        x, y, *products = self._sums
        xx, yy, xy = (
            float(torch.linalg.norm(product - torch.outer(*sums) / self._count))
            for product, sums in zip(products, ((x, x), (y, y), (x, y)), strict=True)
        )
        return min(xy**2 / (xx * yy), 1.0) if xx * yy else 0.0


class Features:
    """A backbone's features at each place where an adapter can go, with what one there adds."""

    def __init__(self, model: Model, device: str) -> None:
        self._probe, self._text = Probe(model, device), any_text(model)
        sites = self._probe.base.anatomy().sites
        self.strides = [site.stride for site in sites]
        self._kept: dict[int, Tensor] = {}
        self._cells: list[tuple[np.ndarray, ...]] = []
        for number, site in enumerate(sites):
            site.attach(partial(self._keep, number))

    def _keep(self, number: int, x: Tensor) -> Tensor:
        self._kept[number] = x[0][self._cells[number]].cpu()
        return torch.zeros_like(x)

    def of(self, view: View, seed: int) -> list[Tensor]:
        """For each site, (cells, width). One seed gives the same cells, none of them padding."""
        random, self._cells = np.random.default_rng(seed), []
        for stride in self.strides:
            grid = max(view.height // stride, 1), max(view.width // stride, 1)
            self._cells.append(np.unravel_index(random.permutation(np.prod(grid))[:_CELLS], grid))
        self._probe.run(view.pixels, self._text)
        return [self._kept[number] for number in range(len(self.strides))]


def analyze_similarity(
    dataset: Source,
    models: Sequence[str | Path],
    out: str | Path,
    *,
    reference: str | Path,
    split: Split = "val",
    images: int = 32,
    settings: Settings | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Analysis:
    """Compare each model's features with those of `reference`, layer by layer.

    If that is an adaptation, its base is compared too, to show how far there was to go.
    """
    output, samples = Output(out, "similarity"), choose(dataset, split, images).samples
    others, target = list(map(open_model, several(models, "model"))), open_model(reference)
    if target.card.adaptation is not None:
        base = replace(base_of(target), name="Before adapting")
        others += [] if base.checksum in (model.checksum for model in others) else [base]
    wanted, sight = Features(target, device), target.card.sight
    rows: list[dict[str, Any]] = []
    for turn, model in enumerate(others):
        features, own = Features(model, device), model.card.sight
        if features.strides != wanted.strides or (own.fixed and own.tile != sight.tile):
            raise UsageError(f"{model.name} and {target.name} have different kinds of backbone")
        alignments = [Alignment() for _ in wanted.strides]
        for seed, (sample, pixels) in enumerate(photos(samples, progress, (turn, len(others)))):
            view = view_of(sample, pixels, sight, settings)
            pairs = zip(alignments, features.of(view, seed), wanted.of(view, seed), strict=True)
            for alignment, x, y in pairs:
                alignment.add(x, y)
        values = [alignment.value() for alignment in alignments]
        rows.append({"name": model.name, "mean": float(np.mean(values)), "cka": values})
        del features
        gc.collect()  # Hooks tie a network in cycles, so it would be kept while the next loads.
    summary = [f"Linear CKA with {target.name}, on {len(samples)} images:"]
    summary += [f"{r['name']}: mean {r['mean']:.4f}, last layer {r['cka'][-1]:.4f}" for r in rows]
    numbers = {"reference": target.name, "images": len(samples), "strides": wanted.strides}
    with drawing(9, 4.8) as figure:
        axes, depths = figure.subplots(), range(1, len(wanted.strides) + 1)
        lines = [axes.plot(depths, row["cka"], "o-", markersize=4)[0] for row in rows]
        axes.set(xlabel="Place in the backbone, from the input on", ylabel="Linear CKA")
        axes.set_title(f"Similarity to {label(target.name)}")
        axes.locator_params("x", integer=True)
        axes.ticklabel_format(useOffset=False)
        legend(figure, lines, (row["name"] for row in rows))
        return output.save(figure, numbers | {"models": rows}, summary)
