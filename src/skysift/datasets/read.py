"""One path in, one dataset out, whatever the format."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeAlias

from skysift.datasets import coco, uavdt, visdrone, voc, yolo
from skysift.datasets.dataset import Dataset
from skysift.datasets.folders import Splits, subfolders
from skysift.datasets.prompts import prompts_for
from skysift.errors import UsageError

Split: TypeAlias = Literal["train", "val", "test", "all"]

# Native layouts come first: they keep ignored regions that a converted copy beside them has lost.
_FINDERS = (visdrone.find, uavdt.find, coco.find, voc.find, yolo.find)
_STAND_INS = {
    "train": ("train", "all", "val", "test"),
    "val": ("val", "test", "all", "train"),
    "test": ("test",),
    "all": ("all",),
}


def read_dataset(
    path: str | Path,
    *,
    split: Split = "val",
    prompts: Mapping[str, str] | None = None,
    need_photos: bool = True,
) -> Dataset:
    """Read a VisDrone, UAVDT, COCO, Pascal VOC or YOLO dataset.

    `split` matters only where the path holds several, and the result's `split` is the one read.
    `prompts` replaces the prompts of some classes. Labels whose photo is missing are left out,
    unless `need_photos` is off and the labels state the picture's size.
    """
    splits = _find(Path(path))
    order = (*_STAND_INS.get(split, ()), *(splits if len(splits) == 1 else ()))
    chosen = next((name for name in order if name in splits), None)
    if chosen is None:
        raise UsageError(f"{path} has no split {split!r}, only {', '.join(splits)}")
    dataset = splits[chosen]()
    samples = [sample for sample in dataset.samples if sample.has_photo or not need_photos]
    if not samples:
        cause = dataset.flaws.missing_photos or dataset.flaws.missing_labels or ["it is empty"]
        raise UsageError(f"{path} has no labelled image in its {chosen!r} split: {cause[0]}")
    if not dataset.classes:
        raise UsageError(f"{path} names no class")
    prompts = prompts_for(dataset.classes, prompts or {})
    return replace(dataset, samples=samples, split=chosen, prompts=prompts)


def splits_of(path: str | Path) -> set[str]:
    """Which of "train", "val" and "test" the path holds; "all" is the whole of it."""
    return set(_find(Path(path)))


def _find(path: Path) -> Splits:
    if not path.exists():
        raise UsageError(f"there is no dataset at {path}: no such file or folder")
    place = path
    for _ in range(3):  # Unpacking an archive wraps its content in a folder or two.
        for find in _FINDERS:
            if splits := find(place):
                return splits
        if len(inner := subfolders(place)) != 1:
            break
        place = inner[0]
    raise UsageError(
        f"{path} is not a dataset. Expected VisDrone (images/ and annotations/), UAVDT "
        "(GT/*_gt_whole.txt), a COCO JSON, Pascal VOC XML files, or YOLO labels with a YAML or "
        "classes.txt"
    )
