"""Choosing what a figure is made from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from skysift.datasets.dataset import Dataset, Sample
from skysift.datasets.read import Split, read_dataset
from skysift.errors import UsageError
from skysift.media.photos import as_pixels
from skysift.pipeline.detector import Detector, load
from skysift.pipeline.search import Search
from skysift.runtime.engine import Precision

Source: TypeAlias = str | Path | Dataset
Progress: TypeAlias = Callable[[int, int], None]
T = TypeVar("T")

MOST_COMPARED = 8  # More cannot be told apart in one figure.
MOST_SHOWN = 12  # Photos in one figure.


def several(given: Sequence[T], kind: str) -> list[T]:
    """The things to compare. One alone need not be in a list."""
    things: list[Any] = (
        [given] if isinstance(given, str) or not isinstance(given, Sequence) else [*given]
    )
    if not 1 <= len(things) <= MOST_COMPARED:
        raise UsageError(f"give 1 to {MOST_COMPARED} {kind}s, not {len(things)}")
    return things


def detectors(
    models: Sequence[str | Path | Detector], device: str, precision: Precision
) -> list[Detector]:
    """All are found before any is run, so that a mistyped name costs no waiting."""
    return [
        model if isinstance(model, Detector) else load(model, device=device, precision=precision)
        for model in several(models, "model")
    ]


def name_of(search: Search) -> str:
    """The models that really answer, which for `auto` depends on the words."""
    return " + ".join(used["name"] for used in search.describe()["models"])


def choose(source: Source, split: Split, images: int, *, need_photos: bool = True) -> Dataset:
    """The dataset with at most `images` pictures, evenly spaced through it."""
    if images < 1:
        raise UsageError(f"images must be 1 or more, but is {images}")
    if not isinstance(source, Dataset):
        source = read_dataset(source, split=split, need_photos=need_photos)
    if not source.samples:
        raise UsageError(f"{source.title} has no image")
    return replace(source, samples=spaced(source.samples, images))


def spaced(things: Sequence[T], most: int) -> list[T]:
    count = min(most, len(things))
    return [things[number * len(things) // count] for number in range(count)]


def photos(
    samples: Sequence[Sample], progress: Progress | None = None, turn: tuple[int, int] = (0, 1)
) -> Iterator[tuple[Sample, np.ndarray]]:
    """One at a time. `turn` says which of how many passes over them this is."""
    for done, sample in enumerate(samples, 1):
        yield sample, as_pixels(sample.path)
        if progress:
            progress(turn[0] * len(samples) + done, turn[1] * len(samples))
