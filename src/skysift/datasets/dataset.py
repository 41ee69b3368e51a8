"""The one dataset type that every reader gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from skysift.boxes import area


class Truth(NamedTuple):
    """The boxes that one picture is scored against."""

    boxes: np.ndarray
    classes: np.ndarray
    crowd: np.ndarray
    areas: np.ndarray
    """What sorts an object into small, medium or large. COCO states the area of its outline."""


@dataclass(frozen=True, eq=False)
class Sample:
    """One picture and its labels, in pixels of the picture as a viewer shows it."""

    path: Path
    width: int
    height: int
    boxes: np.ndarray
    """(n, 4) x1, y1, x2, y2. Each has an area and lies inside the picture."""
    classes: np.ndarray
    """(n,) indices into the dataset's classes."""
    crowd: np.ndarray
    """(n,) True for a box that marks a crowd or a difficult object rather than a target."""
    ignored: np.ndarray
    """(m, 4) regions that were left unlabelled."""
    sequence: str
    """Pictures of one flight or video share this, and are never split across train and val."""
    stated: Truth | None = None
    """The file's own boxes, where clipping or dropping changed them or it gives their areas."""
    id: int | str | None = None
    """The picture's id in a COCO file."""
    has_photo: bool = True
    """False where only the labels are at hand, which is enough to score predictions."""

    @property
    def truth(self) -> Truth:
        """Benchmarks score against the boxes as stated, even those that training must not see."""
        return self.stated or Truth(self.boxes, self.classes, self.crowd, area(self.boxes))

    def rank(self) -> tuple[int, str]:
        """Sorts by id and then path, the order in which the field's tools break tied scores."""
        return (self.id, "") if isinstance(self.id, int) else (0, self.id or str(self.path))


@dataclass
class Flaws:
    """What a reader left out or put right. Each entry names a file, and a line where it has one."""

    missing_photos: list[str] = field(default_factory=list)
    missing_labels: list[str] = field(default_factory=list)
    dropped_boxes: list[str] = field(default_factory=list)
    clipped_boxes: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled pictures, and the prompt that stands for each class name."""

    name: str
    classes: tuple[str, ...]
    prompts: dict[str, str]
    samples: list[Sample]
    format: str = ""
    split: str = "all"
    class_ids: dict[int | str, str] = field(default_factory=dict)
    """The class behind each id that the files use."""
    flaws: Flaws = field(default_factory=Flaws)

    @property
    def title(self) -> str:
        """The name, and the split unless the name says it."""
        said = self.split == "all" or self.split in self.name.lower()
        return self.name if said else f"{self.name} ({self.split})"

    def counts(self) -> dict[str, int]:
        """How much was read, and how much was left out or put right."""
        return {
            "images": len(self.samples),
            "boxes": sum(len(sample.boxes) for sample in self.samples),
            "crowd_boxes": sum(int(sample.crowd.sum()) for sample in self.samples),
            "ignored_regions": sum(len(sample.ignored) for sample in self.samples),
            "empty_images": sum(not len(sample.boxes) for sample in self.samples),
            **{kind: len(places) for kind, places in vars(self.flaws).items()},
        }

    def describe(self) -> str:
        """The counts in words, with the first few places of each kind of flaw."""
        counts = self.counts()
        lines = [f"{self.title}: {counts['images']:,} images, {counts['boxes']:,} boxes"]
        for kind, places in vars(self.flaws).items():
            if places:
                lines.append(f"  {kind.replace('_', ' ')}: {len(places):,}")
                lines += [f"    {place}" for place in places[:3]]
        return "\n".join(lines)

    def with_classes(self, classes: Sequence[str]) -> Self:
        """The same pictures under another class list, matched by name. Other classes' boxes go."""
        position = {name: index for index, name in enumerate(classes)}
        table = np.array([position.get(name, -1) for name in self.classes], dtype=np.intp)

        def renumber(sample: Sample) -> Sample:
            stated = sample.stated
            if stated:
                known = table[stated.classes] >= 0
                stated = stated._replace(classes=table[stated.classes])
                stated = Truth(*(column[known] for column in stated))
            known = table[sample.classes] >= 0
            return replace(
                sample,
                boxes=sample.boxes[known],
                classes=table[sample.classes[known]],
                crowd=sample.crowd[known],
                stated=stated,
            )

        return replace(
            self,
            classes=tuple(classes),
            prompts={name: self.prompts.get(name, name) for name in classes},
            samples=[renumber(sample) for sample in self.samples],
            class_ids={key: name for key, name in self.class_ids.items() if name in position},
        )
