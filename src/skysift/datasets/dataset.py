"""The one dataset type that every reader gives."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True, eq=False)
class Sample:
    """One picture and its labels, in pixels of the picture as a viewer shows it."""

    path: Path
    width: int
    height: int
    boxes: np.ndarray
    """(n, 4) x1, y1, x2, y2."""
    classes: np.ndarray
    """(n,) indices into the dataset's classes."""
    crowd: np.ndarray
    """(n,) True for a box that marks a crowd or a difficult object rather than a target."""
    ignored: np.ndarray
    """(m, 4) regions that were left unlabelled."""
    sequence: str
    """Pictures of one flight or video share this, and are never split across train and val."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled pictures, and the prompt that stands for each class name."""

    name: str
    classes: tuple[str, ...]
    prompts: dict[str, str]
    samples: list[Sample]
