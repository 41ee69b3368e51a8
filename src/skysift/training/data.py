"""The datasets that a run learns from and is scored on."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from skysift.datasets.dataset import Dataset
from skysift.datasets.read import Split, read_dataset, splits_of
from skysift.errors import UsageError

log = logging.getLogger(__name__)


def read_splits(
    data: str | Path, val: str | Path | None, prompts: Mapping[str, str], *, own_val: bool = True
) -> tuple[Dataset, Dataset | None]:
    """What to train on, and `val` or else, with `own_val`, the dataset's validation split."""
    dataset = read_labelled(data, "train", prompts)
    if not val and not (own_val and {"train", "val"} <= splits_of(data)):
        return dataset, None
    held_out = read_labelled(val or data, "val", prompts)
    return _apart(dataset, held_out), held_out


def read_labelled(path: str | Path, split: Split, prompts: Mapping[str, str]) -> Dataset:
    """A split that has objects. Its counts and flaws are logged."""
    dataset = read_dataset(path, split=split, prompts=prompts)
    log.info("%s", dataset.describe())
    if not classes_in(dataset):
        raise UsageError(f"{dataset.title} has no labelled objects")
    return dataset


def classes_in(dataset: Dataset) -> set[int]:
    """The classes that have at least one object."""
    return {index for s in dataset.samples for index in s.classes[~s.crowd].tolist()}


def _apart(dataset: Dataset, val: Dataset) -> Dataset:
    """`dataset` without the pictures of `val`, unless that leaves nothing to learn from."""
    held = {sample.path.resolve() for sample in val.samples}
    rest = replace(dataset, samples=[s for s in dataset.samples if s.path.resolve() not in held])
    if not (shared := len(dataset.samples) - len(rest.samples)):
        return dataset
    if not classes_in(rest):
        log.warning("%d validation images are also trained on, so the scores flatter", shared)
        return dataset
    log.warning("%d images are in the validation set too, and are left out of training", shared)
    return rest
