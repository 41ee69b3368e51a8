"""The gap between datasets: object size and foreground share (DroneFINE's Figure 1a)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from skysift.analysis.figure import Analysis, Output, drawing, legend, log_x
from skysift.analysis.inputs import Source, choose, several
from skysift.boxes import area
from skysift.datasets.dataset import Dataset, Sample
from skysift.datasets.read import Split
from skysift.errors import UsageError

_SMALL, _MEDIUM = 32, 96  # COCO's limits, as the side of a square.
# For each measure: the title of its axis, what is counted, the unit shown, and the bins' edges.
_PANELS = {
    "side": ("Object size, pixels", "objects", 1, np.geomspace(1, 4096, 37)),
    "relative_side": (
        "Object size, % of the image's side",
        "objects",
        100,
        np.geomspace(1e-3, 1, 31),
    ),
    "foreground": ("Foreground, % of the image", "images", 100, np.linspace(0, 1, 21)),
}


def analyze_datasets(
    datasets: Sequence[Source], out: str | Path, *, split: Split = "val", images: int = 5000
) -> Analysis:
    """Compare the labels of datasets. No photo is needed where the labels state its size."""
    output = Output(out, "datasets")
    sources = several(datasets, "dataset")
    rows = [_measure(choose(source, split, images, need_photos=False)) for source in sources]
    with drawing(13, 4) as figure:
        for axes, (key, panel) in zip(figure.subplots(1, 3), _PANELS.items(), strict=True):
            title, counted, unit, edges = panel
            for number, row in enumerate(rows):
                shares = 100 * np.array(row[key]["counts"]) / row[counted]
                axes.stairs(shares, unit * edges, fill=True, alpha=0.15, color=f"C{number}")
                axes.stairs(shares, unit * edges, linewidth=1.8, color=f"C{number}")
            axes.set(xlabel=title, ylabel=f"% of {counted}")
            if edges[0]:
                log_x(axes)
        legend(figure, axes.patches[1::2], (row["name"] for row in rows))
        return output.save(figure, {"datasets": rows}, list(map(_summarise, rows)))


def _measure(dataset: Dataset) -> dict[str, Any]:
    samples = dataset.samples
    sides = [np.sqrt(area(s.boxes[~s.crowd].astype(float))) for s in samples]
    side = np.concatenate(sides)
    if not len(side):
        raise UsageError(f"the {len(samples)} images taken from {dataset.title} hold no object")
    relative = [own / np.sqrt(s.width * s.height) for own, s in zip(sides, samples, strict=True)]
    values = side, np.concatenate(relative), np.array([_foreground(s) for s in samples])
    shares = np.bincount(np.digitize(side, [_SMALL, _MEDIUM]), minlength=3) / len(side)
    return {
        "name": dataset.title,
        "images": len(samples),
        "objects": len(side),
        **dict(zip(("small", "medium", "large"), shares.tolist(), strict=True)),
        **{key: _spread(own, _PANELS[key][3]) for key, own in zip(_PANELS, values, strict=True)},
    }


def _foreground(sample: Sample) -> float:
    """The share of the picture that lies in at least one box."""
    covered = shapely.union_all(shapely.box(*sample.boxes.T.astype(float))).area
    return covered / (sample.width * sample.height)


def _spread(values: np.ndarray, edges: np.ndarray) -> dict[str, Any]:
    return {
        "mean": float(values.mean()),
        "median": float(np.median(values)),
        "edges": edges.tolist(),
        "counts": np.histogram(values.clip(edges[0], edges[-1]), edges)[0].tolist(),
    }


def _summarise(row: dict[str, Any]) -> str:
    return (
        f"{row['name']}: {row['objects']:,} objects in {row['images']:,} images. Median size "
        f"{row['side']['median']:.0f} px, {row['small']:.0%} under {_SMALL} px. Mean foreground "
        f"{row['foreground']['mean']:.1%}"
    )
