"""The three datasets of the papers, and the check that a path holds the one that it should."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from skysift.datasets import uavdt, visdrone
from skysift.datasets.dataset import Dataset
from skysift.datasets.prompts import default_prompt
from skysift.errors import UsageError
from skysift.reproduction.work import Part
from skysift.training.data import read_labelled


class Corpus(NamedTuple):
    title: str
    images: Mapping[str, int]
    """In the published splits."""
    prompts: tuple[str, ...]
    more_classes: bool = False
    """`prompts` are only enough to tell it from the others."""
    scored_on: tuple[str, ...] = ("val", "all")


CORPORA = {
    "coco": Corpus(
        "COCO 2017", {"train": 118_287, "val": 5_000}, ("person", "dog"), more_classes=True
    ),
    "visdrone": Corpus(
        "VisDrone2019-DET",
        {"train": 6_471, "val": 548},
        tuple(map(default_prompt, visdrone.CLASSES)),
    ),
    "uavdt": Corpus(
        "UAVDT", {"train": 24_143, "val": 16_592}, uavdt.CLASSES, scored_on=("val", "test", "all")
    ),
}
_NEARLY_ALL = 0.95  # Training leaves out UAVDT's frames without labels.


def title_of(part: Part) -> str:
    return f"{CORPORA[part.dataset].title} for {'training' if part.split == 'train' else 'scoring'}"


def published_size(part: Part) -> int:
    return CORPORA[part.dataset].images[part.split]


def is_published(part: Part, images: int) -> bool:
    """Whether so many images can be the split that the papers used."""
    size = published_size(part)
    return size * (_NEARLY_ALL if part.split == "train" else 1) <= images <= size


def read_part(part: Part, path: str | Path) -> Dataset:
    corpus, training = CORPORA[part.dataset], part.split == "train"
    dataset = read_labelled(path, "train" if training else "val", {})
    # The reader takes whichever split there is, which here would score on what was trained on.
    if dataset.split not in (("train",) if training else corpus.scored_on):
        raise UsageError(
            f"{path} has no split of {title_of(part)}: give the folder that holds all its splits"
        )
    found, wanted = set(dataset.prompts.values()), set(corpus.prompts)
    if not (wanted <= found if corpus.more_classes else wanted == found):
        faults = [f"lacks {name!r}" for name in sorted(wanted - found)]
        faults += [f"has {name!r}" for name in sorted(found - wanted)]
        raise UsageError(f"{path} does not have the classes of {corpus.title}: it {faults[0]}")
    return dataset
