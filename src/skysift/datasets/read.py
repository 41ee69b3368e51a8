"""One path in, one dataset out, whatever the format."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

from skysift.datasets import coco, visdrone
from skysift.datasets.dataset import Dataset
from skysift.datasets.folders import Splits
from skysift.datasets.prompts import prompts_for
from skysift.errors import UsageError


def read_dataset(
    path: str | Path,
    *,
    split: Literal["train", "val"] = "val",
    prompts: Mapping[str, str] | None = None,
) -> Dataset:
    """Read a labelled dataset. `split` matters only where the path holds several."""
    splits = _find(Path(path))
    dataset = (splits.get(split) or next(iter(splits.values())))()
    return replace(dataset, prompts=prompts_for(dataset.classes, prompts or {}))


def splits_of(path: str | Path) -> set[str]:
    """Which of "train", "val" and "test" the path holds; "all" is a split with no such name."""
    return set(_find(Path(path)))


def _find(path: Path) -> Splits:
    if splits := visdrone.find(path) or coco.find(path):
        return splits
    raise UsageError(f"{path} holds no dataset")
