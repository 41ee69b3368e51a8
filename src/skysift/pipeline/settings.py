"""The choices that shape a search."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from skysift.errors import UsageError

MAX_SIZE = 8192  # The longest side that may be fed to a model in one piece.
MIN_SIZE = 64


@dataclass(frozen=True)
class Settings:
    """How to search. Whatever is left at None takes the model's own default."""

    threshold: float | Mapping[str, float] | None = None
    """The lowest score kept: one for all labels, or one for each."""
    tile: Literal["auto", "off"] | int = "auto"
    """The side of a tile in pixels of the picture."""
    size: int | None = None
    """The long side that each tile, or the whole picture, is resized to for the model."""
    nms_iou: float | None = None
    """Boxes of one label that overlap more than this are one object."""
    multi_label: bool = False
    """Let an object carry every label that fits, as benchmarks expect, not only the best."""

    def __post_init__(self) -> None:
        thresholds = self.threshold
        values = thresholds.values() if isinstance(thresholds, Mapping) else [thresholds]
        shares = [] if thresholds is None else [("threshold", value) for value in values]
        shares += [] if self.nms_iou is None else [("nms_iou", self.nms_iou)]
        for name, value in shares:
            if value is None or isinstance(value, str) or not 0 <= value <= 1:
                raise UsageError(f"{name} must be between 0 and 1, but is {value!r}")
        pixels = f"a number of pixels from {MIN_SIZE} to {MAX_SIZE}"
        if self.tile not in ("auto", "off") and not _is_side(self.tile):
            raise UsageError(f"tile must be 'auto', 'off' or {pixels}, but is {self.tile!r}")
        if self.size is not None and not _is_side(self.size):
            raise UsageError(f"size must be {pixels}, but is {self.size!r}")


def _is_side(value: object) -> bool:
    return isinstance(value, int) and MIN_SIZE <= value <= MAX_SIZE
