"""The one result type."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Detections:
    """What was found in one picture. Indexing by a mask, slice or index array selects rows."""

    boxes: np.ndarray
    """(n, 4) x1, y1, x2, y2, in pixels of the picture as a viewer shows it."""
    scores: np.ndarray
    """(n,) from 0 to 1."""
    classes: np.ndarray
    """(n,) indices into `names`."""
    names: tuple[str, ...]
    """Every label that was asked for, exactly as typed."""

    @property
    def labels(self) -> np.ndarray:
        """(n,) the label of each box."""
        return np.array(self.names, dtype=str)[self.classes]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: int | slice | np.ndarray | list[int]) -> Self:
        rows = [rows] if isinstance(rows, int | np.integer) else rows
        return type(self)(self.boxes[rows], self.scores[rows], self.classes[rows], self.names)

    def counts(self) -> dict[str, int]:
        """The number of boxes of each label, zeros included."""
        totals = np.bincount(self.classes, minlength=len(self.names))
        return dict(zip(self.names, totals.tolist(), strict=True))

    def to_records(self) -> list[dict[str, Any]]:
        """The `detections` list of a line in `detections.jsonl`."""
        scores = self.scores.astype(float).round(5).tolist()
        boxes = self.boxes.astype(float).round(2).tolist()
        return [
            {"label": self.names[index], "score": score, "box": box}
            for index, score, box in zip(self.classes.tolist(), scores, boxes, strict=True)
        ]

    @classmethod
    def from_records(cls, records: Iterable[Mapping[str, Any]], names: Sequence[str]) -> Self:
        """The reverse of `to_records`."""
        rows = list(records)
        index = {name: position for position, name in enumerate(names)}
        return cls(
            np.array([row["box"] for row in rows], dtype=float).reshape(-1, 4),
            np.array([row["score"] for row in rows], dtype=float),
            np.array([index[row["label"]] for row in rows], dtype=np.intp),
            tuple(names),
        )
