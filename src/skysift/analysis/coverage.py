"""What SemanticGate does to the best queries' coverage of the truth (DroneFINE's section 4.3)."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from skysift.adapters.network import Adapted
from skysift.analysis.figure import Analysis, Output, drawing, label
from skysift.analysis.inputs import Progress, Source, choose, photos
from skysift.analysis.probe import Probe, view_of
from skysift.boxes import iou
from skysift.datasets.read import Split
from skysift.errors import UsageError
from skysift.models.catalogue import open_model
from skysift.models.model import Model
from skysift.pipeline.query import Query
from skysift.pipeline.settings import Settings
from skysift.vocabulary import Vocabulary

_MEASURES = {
    "coverage": "IoU coverage",
    "recall": "Recall at IoU 0.5",
    "similarity": "Foreground similarity",
}
_MOST_QUERIES = 900
_SAME = 1e-6


class Ranking:
    """The best places of a picture, as a model ranks them before its gate and after."""

    def __init__(self, model: Model, device: str) -> None:
        self._probe = Probe(model, device)
        network = self._probe.network
        if not isinstance(network, Adapted) or network.gate is None:
            raise UsageError(
                f"{model.name} has no SemanticGate: adapt with --method dronefine or semanticgate"
            )
        self.selects, self._bypass = network.gate.selects, False
        self._seen: list[Tensor] = []
        network.gate.register_forward_hook(self._listen)

    def _listen(self, _: Any, given: tuple[Tensor, ...], gated: Tensor) -> Tensor:
        self._seen.append(torch.stack([given[0][0].amax(1), gated[0].amax(1)]))
        return given[0] if self._bypass else gated

    def _run(self, pixels: np.ndarray, text: np.ndarray, bypass: bool) -> tuple[Tensor, Tensor]:
        """Each place's logit before and after the gate, and its box. NaN where it has none."""
        self._seen, self._bypass = [], bypass
        boxes = self._probe.run(pixels, text)
        logits = torch.cat(self._seen, 1)
        if not self.selects:
            return logits, boxes
        placed = boxes.new_full((logits.shape[1], 4), torch.nan)
        placed[logits[0 if bypass else 1].topk(len(boxes)).indices] = boxes
        return logits, placed

    def best(self, pixels: np.ndarray, text: np.ndarray, top: int) -> list[tuple[Any, Any]]:
        """Before and after: the boxes of the `top` places, and those places' ungated logits."""
        logits, boxes = self._run(pixels, text, bypass=False)
        count = int(boxes[:, 0].isfinite().sum())
        chosen = [own.topk(count).indices[:top] for own in logits]
        # A place keeps one box on both sides, so that only the ranking makes a difference.
        if boxes[chosen[0]].isnan().any():
            boxes = boxes.where(boxes.isfinite(), self._run(pixels, text, bypass=True)[1])
        return [(boxes[own].cpu().numpy(), logits[0, own].cpu().numpy()) for own in chosen]


def analyze_coverage(
    dataset: Source,
    model: str | Path,
    out: str | Path,
    *,
    top: int = 20,
    split: Split = "val",
    images: int = 100,
    settings: Settings | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Analysis:
    """Count the pictures on which the `top` queries cover the objects better, and worse."""
    if not 1 <= top <= _MOST_QUERIES:
        raise UsageError(f"top must be from 1 to {_MOST_QUERIES}, but is {top}")
    output, labelled = Output(out, "coverage"), choose(dataset, split, images)
    opened = open_model(model)
    ranking = Ranking(opened, device)
    groups = [*Vocabulary.parse(labelled.prompts).prompts.values(), ()]
    text, *more = Query(opened, groups, multi_label=False).texts
    if more:
        raise UsageError(
            f"{opened.name} ranks for at most {opened.card.max_prompts} classes at once"
        )
    rows: list[dict[str, Any]] = []
    for sample, pixels in photos(labelled.samples, progress):
        view = view_of(sample, pixels, opened.card.sight, settings)
        if len(view.boxes):
            pair = [_measure(view.boxes, *side) for side in ranking.best(view.pixels, text, top)]
            rows.append({"image": sample.path.name} | {k: [x[k] for x in pair] for k in _MEASURES})
    if not rows:
        raise UsageError(f"the images taken from {labelled.title} hold no object")
    values = {key: np.array([row[key] for row in rows]) for key in _MEASURES}
    totals = {key: _total(*own.T) for key, own in values.items()}
    title = f"the top {top} {'queries' if ranking.selects else 'places'} on {len(rows)} images"
    line = "{}: {before:.3f} to {after:.3f}; higher on {higher:.1%} of images, lower on {lower:.1%}"
    summary = [f"{opened.name}: {title}, before and after SemanticGate"]
    summary += [line.format(name, **totals[key]) for key, name in _MEASURES.items()]
    numbers = {"model": opened.name, "top": top, "images": len(rows), **totals, "by_image": rows}
    with drawing(13, 4.2) as figure:
        figure.suptitle(f"{label(opened.name)}: {title}")
        for axes, (key, name) in zip(figure.subplots(1, 3), _MEASURES.items(), strict=True):
            change = np.sort(values[key][:, 1] - values[key][:, 0])
            edges = np.linspace(0, 100, len(change) + 1)
            axes.stairs(change.clip(min=0), edges, fill=True, color="C0")
            axes.stairs(change.clip(max=0), edges, fill=True, color="C1")
            axes.axhline(0, color="grey", linewidth=0.8)
            axes.set(xlabel="% of images, in order of change", ylabel="After less before")
            axes.set_title(
                "{}\nlower on {lower:.1%}, higher on {higher:.1%}".format(name, **totals[key])
            )
        return output.save(figure, numbers, summary)


def _measure(truth: np.ndarray, boxes: np.ndarray, logits: np.ndarray) -> dict[str, float]:
    best = iou(truth[:, None], boxes).max(1)
    values = best.mean(), (best >= 0.5).mean(), logits.mean(dtype=float)
    return dict(zip(_MEASURES, map(float, values), strict=True))


def _total(before: np.ndarray, after: np.ndarray) -> dict[str, float]:
    return {
        "before": float(before.mean()),
        "after": float(after.mean()),
        "higher": float((after > before + _SAME).mean()),
        "lower": float((after < before - _SAME).mean()),
    }
