"""Scoring a network while it trains, through the same pipeline that `evaluate` uses."""

from collections.abc import Callable

import numpy as np
from accelerate import Accelerator
from accelerate.utils import gather_object

from skysift.datasets.dataset import Dataset
from skysift.evaluation.coco import score_coco
from skysift.evaluation.score import Score
from skysift.media.photos import as_pixels
from skysift.models.family import Network
from skysift.models.model import Model
from skysift.pipeline.search import Search
from skysift.pipeline.settings import Settings
from skysift.runtime.eager import EagerEngine
from skysift.vocabulary import Vocabulary


def prepare_search(model: Model, network: Network, dataset: Dataset, settings: Settings) -> Search:
    """A search for the dataset's classes by `network` as it stands."""
    route = model, EagerEngine(network)
    return Search(Vocabulary.parse(dataset.prompts), lambda _: route, settings)


def validate(
    model: Model, network: Network, dataset: Dataset, settings: Settings, accelerator: Accelerator
) -> dict[str, float]:
    """The figures of `score_network` that a run logs."""
    score = score_network(model, network, dataset, settings, accelerator)
    return {"ap": score.ap, "ap50": score.ap50, "images": len(score.dataset.samples)}


def score_network(
    model: Model,
    network: Network,
    dataset: Dataset,
    settings: Settings,
    accelerator: Accelerator,
    *,
    keep: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Score:
    """COCO AP of `network`, read with `model`'s card and prompts. Processes share the pictures.

    With `keep`, only that many detections of each picture count, across classes.
    """
    search = prepare_search(model, network, dataset, settings)
    own = range(accelerator.process_index, len(dataset.samples), accelerator.num_processes)
    results = []
    for result in search.run_all(as_pixels(dataset.samples[index].path) for index in own):
        results.append(result[np.arange(len(result))[:keep]])  # A slice would hold on to all.
        if progress:
            progress(len(results), len(own))
    found = dict(gather_object(list(zip(own, results, strict=True))))
    return score_coco(dataset, [found[index] for index in range(len(dataset.samples))])
