"""Scoring a model, or anyone's predictions, on a labelled dataset."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from skysift.datasets.dataset import Dataset
from skysift.datasets.prompts import prompts_for
from skysift.datasets.read import Split, read_dataset, splits_of
from skysift.detections import Detections
from skysift.errors import InputError, UsageError
from skysift.evaluation.coco import score_coco
from skysift.evaluation.collector import Predictions, UnknownImage
from skysift.evaluation.official import VEHICLE, score_uavdt, score_visdrone, with_vehicle
from skysift.evaluation.predictions import read_predictions, read_search
from skysift.evaluation.score import Score, check_cap
from skysift.models.card import Sight
from skysift.pipeline.ahead import map_ahead
from skysift.pipeline.settings import Settings

if TYPE_CHECKING:
    from skysift.pipeline.detector import Detector

Protocol: TypeAlias = Literal["coco", "visdrone", "uavdt"]
Progress: TypeAlias = Callable[[int, int], None]
"""Called with the number of pictures done and their total."""

_SCORERS: dict[str, Callable[..., Score]] = {
    "coco": score_coco,
    "visdrone": score_visdrone,
    "uavdt": score_uavdt,
}
_THRESHOLD = 0.001  # AP rewards the whole ranking, so next to nothing is cut.

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A score, with everything needed to say how it was reached."""

    name: str
    score: Score
    dataset: Dataset
    predictions: Predictions
    search: dict[str, Any] | None
    """The model, its prompts and its settings; None for a file that does not record them."""

    @property
    def prompts(self) -> dict[str, str]:
        """What the model was asked for; where that is not known, what labels were matched by."""
        if self.search is None:
            return self.dataset.prompts
        return {label: "|".join(words) for label, words in self.search["prompts"].items()}

    @property
    def warnings(self) -> list[str]:
        lacking = {
            "could not be searched": self.predictions.failed,
            "are not in the predictions": self.predictions.unmentioned,
        }
        return [
            f"{len(images):,} of {len(self.dataset.samples):,} images {cause} and count as having "
            f"no detections, such as {images[0]}"
            for cause, images in lacking.items()
            if images
        ] + list(self.score.warnings)

    def to_json(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        dataset, settings = self.dataset, (self.search or {}).get("settings", {})
        return {
            "name": self.name,
            **self.score.to_json(),
            "dataset": {"name": dataset.name, "format": dataset.format, "split": dataset.split}
            | dataset.counts(),
            "prompts": self.prompts,
            "size": settings.get("size"),
            "tile": settings.get("tile"),
            "search": self.search,
            "detections": sum(map(len, self.predictions.found)),
            "failed_images": self.predictions.failed,
            "warnings": self.warnings,
        }


def evaluate(
    dataset: str | Path | Dataset,
    *,
    model: "str | Path | Detector | None" = None,
    predictions: str | Path | None = None,
    protocol: Protocol = "coco",
    max_detections: int | None = None,
    split: Split | None = None,
    prompts: Mapping[str, str] | None = None,
    settings: Settings | None = None,
    multi_label: bool = True,
    device: str = "auto",
    precision: Literal["auto", "float", "int8"] = "auto",
    progress: Progress | None = None,
) -> Evaluation:
    """Score a `model` or a file of `predictions`; with neither, the default model.

    `max_detections` defaults to the protocol's own cap. `prompts` maps class names to the words
    that stand for them. Unless `settings` gives a threshold, a model keeps all that scores 0.001
    or more. With `multi_label` an object carries every label that fits, as benchmarks expect.
    """
    if protocol not in _SCORERS:
        raise UsageError(f"protocol must be one of {', '.join(_SCORERS)}, but is {protocol!r}")
    if model is not None and predictions is not None:
        raise UsageError("give a model or predictions, not both")
    check_cap(max_detections)
    candidates = _candidates(dataset, split, prompts or {}, more=predictions is not None)
    if predictions is not None:
        name, search = str(predictions), read_search(predictions)
        labelled, found = _read(predictions, candidates, protocol)
    else:
        labelled = next(candidates)
    if not isinstance(dataset, Dataset):
        log.info("%s", labelled.describe())
    if predictions is None:
        if not any(sample.has_photo for sample in labelled.samples):
            raise UsageError(f"a model needs the images of {labelled.title}, which are missing")
        if model is None or isinstance(model, str | Path):
            from skysift.pipeline.detector import load

            model = load(model or "auto", device=device, precision=precision)
        settings = replace(settings or Settings(), multi_label=multi_label)
        found, search = _search(model, labelled, protocol, settings, progress)
        name = " + ".join(used["name"] for used in search["models"])
    cap = [max_detections] if max_detections else []
    return Evaluation(
        name, _SCORERS[protocol](labelled, found.found, *cap), labelled, found, search
    )


def _candidates(
    source: str | Path | Dataset, split: Split | None, prompts: Mapping[str, str], more: bool
) -> Iterator[Dataset]:
    """What to score on, narrowest first. With `more`, also labels whose photos are missing."""
    if isinstance(source, Dataset):
        yield replace(source, prompts=prompts_for(source.classes, source.prompts | dict(prompts)))
        return
    dataset = read_dataset(source, split=split or "val", prompts=prompts, need_photos=not more)
    at_hand = [sample for sample in dataset.samples if sample.has_photo]
    if 0 < len(at_hand) < len(dataset.samples):
        yield replace(dataset, samples=at_hand)
    yield dataset
    # UAVDT keeps all its sequences in one folder, and results say which ones they are for.
    if split is None and dataset.format == "uavdt" and "train" in splits_of(source):
        yield read_dataset(source, split="train", prompts=prompts, need_photos=False)
        yield read_dataset(source, split="all", prompts=prompts, need_photos=False)


def _read(
    path: str | Path, candidates: Iterator[Dataset], protocol: Protocol
) -> tuple[Dataset, Predictions]:
    for dataset in candidates:
        try:
            known = with_vehicle(dataset) if protocol == "uavdt" else dataset
            return dataset, read_predictions(path, known)
        except UnknownImage as error:
            failure = error
    raise failure


def _search(
    detector: "Detector",
    dataset: Dataset,
    protocol: Protocol,
    settings: Settings,
    progress: Progress | None,
) -> tuple[Predictions, dict[str, Any]]:
    if settings.threshold is None:
        settings = replace(settings, threshold=_THRESHOLD)
    # One label for UAVDT, or a vehicle called both car and truck would be its own false alarm.
    merged = {VEHICLE: list(dataset.prompts.values())}
    search = detector.search(merged if protocol == "uavdt" else dataset.prompts, settings=settings)
    found, failed = [], []

    def run(path: Path) -> Detections | str:
        try:
            return search.run_photo(path)[0]
        except InputError as error:
            return f"{path}: {error}"

    for result in map_ahead(run, (sample.path for sample in dataset.samples), 2):
        if isinstance(result, str):
            failed.append(result)
            result = Detections.from_records([], ())
        found.append(result[np.argsort(-result.scores, kind="stable")])
        if progress:
            progress(len(found), len(dataset.samples))
    described = search.describe()
    if [used["name"] for used in described["models"]] == [detector.model.name]:
        described["views"] = _views(dataset, detector.model.card.sight, settings)
    return Predictions(found, [], failed), described


def _views(dataset: Dataset, sight: Sight, settings: Settings) -> str:
    """The input size that `settings` come to for the commonest size of picture."""
    from skysift.pipeline.tiling import plan

    sizes = Counter((sample.width, sample.height) for sample in dataset.samples)
    width, height = sizes.most_common(1)[0][0]
    levels = [
        f"{len(level.windows)} of {level.shape[0]}x{level.shape[1]} at scale {level.scale:.3g}"
        for level in plan(width, height, sight, settings)
    ]
    return f"a {width}x{height} image is fed as {' and '.join(levels)}"
