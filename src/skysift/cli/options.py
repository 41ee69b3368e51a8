"""The model options that `detect` and `evaluate` share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cyclopts import Parameter

from skysift.errors import UsageError
from skysift.pipeline.settings import Settings


@Parameter(name="*", group="Model")
@dataclass
class ModelOptions:
    """How the model is run."""

    threshold: str | None = None
    """The lowest score kept, from 0 to 1, or a file of thresholds that evaluate fitted."""
    tile: str = "auto"
    """auto, off, or the side of a tile in pixels of the picture."""
    size: int | None = None
    """The long side that each tile, or the untiled picture, is resized to for the model."""
    nms_iou: float | None = None
    """Boxes of one label that overlap more than this are one object."""
    precision: Literal["auto", "float", "int8"] = "auto"
    """auto is half precision on a GPU. On a CPU it is int8 or bfloat16 where that is harmless."""
    device: str = "auto"
    """auto, cpu, cuda, cuda:N or mps."""

    def settings(self, labels: Iterable[str] | None = None) -> Settings:
        """`labels`, if given, are matched to those in a file of thresholds."""
        tile = int(self.tile) if self.tile.isdecimal() else self.tile
        return Settings(self._threshold(labels), tile, self.size, self.nms_iou)  # type: ignore[arg-type]

    def _threshold(self, labels: Iterable[str] | None) -> float | Mapping[str, float] | None:
        if self.threshold is None:
            return None
        if Path(self.threshold).is_file():
            from skysift.evaluation.thresholds import load_thresholds

            return load_thresholds(self.threshold, labels)
        try:
            return float(self.threshold)
        except ValueError:
            message = f"threshold must be a number or a file, but is {self.threshold!r}"
            raise UsageError(message) from None
