"""What every protocol gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from skysift.datasets.dataset import Dataset
from skysift.errors import UsageError
from skysift.evaluation.matching import Matches
from skysift.evaluation.precision import Rules


@dataclass(frozen=True)
class ClassScore:
    boxes: int
    ap: float
    ap50: float
    ap75: float
    recall: float
    curve: np.ndarray = field(repr=False, compare=False)
    """Precision at recall 0, 0.01, ... 1, at the score's `loosest_iou`."""


@dataclass(frozen=True, eq=False)
class Score:
    """Figures from 0 to 1. A size or class without a true box has none."""

    protocol: str
    max_detections: int | None
    ap: float
    ap50: float
    ap75: float
    ap_small: float | None
    ap_medium: float | None
    ap_large: float | None
    recall: dict[int | None, float]
    """Average recall by the cap on detections."""
    classes: dict[str, ClassScore]
    dataset: Dataset = field(repr=False)
    """As it was scored: pictures in order, and classes merged where the protocol does that."""
    rules: Rules = field(repr=False)
    find_matches: Callable[[], Matches] = field(repr=False)
    warnings: tuple[str, ...] = ()

    @cached_property
    def matches(self) -> Matches:
        """What became of each detection, for comparisons, thresholds and reports."""
        return self.find_matches()

    @property
    def loosest_iou(self) -> float:
        """The lowest threshold in the headline AP. Curves and mistakes are taken at this one."""
        return float(self.rules.ious[self.rules.headline[0]])

    @property
    def class_ap(self) -> dict[str, float]:
        return {name: own.ap for name, own in self.classes.items()}

    @property
    def ap_class_mean(self) -> float:
        """The plain mean over classes, which only VisDrone's weighted `ap` differs from."""
        return float(np.mean(list(self.class_ap.values())))

    def to_json(self) -> dict[str, Any]:
        figures = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large", "ap_class_mean")
        return {
            "protocol": self.protocol,
            "max_detections": self.max_detections,
            "images": len(self.dataset.samples),
            **{name: getattr(self, name) for name in figures},
            **{f"ar{cap or ''}": recall for cap, recall in self.recall.items()},
            "classes": {
                name: {key: value for key, value in vars(own).items() if key != "curve"}
                for name, own in self.classes.items()
            },
        }


def check_cap(max_detections: int | None) -> None:
    if max_detections is not None and max_detections < 1:
        raise UsageError(f"max_detections must be 1 or more, but is {max_detections}")


def require_targets(dataset: Dataset, counts: np.ndarray) -> None:
    if not counts.any():
        raise UsageError(f"{dataset.title} has no true box to score against")
