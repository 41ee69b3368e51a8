"""What is reported about one physical object."""

from dataclasses import dataclass
from typing import Any


@dataclass(slots=True)
class GroundObject:
    id: int
    label: str
    score: float
    lat: float
    lon: float
    error_m: float
    """The radius that should hold the true place 95 times in 100."""
    sightings: int
    length_m: float
    """The longer side of the best sighting's box, on the ground."""
    width_m: float
    sources: tuple[str, ...]
    """Every file that shows the object, the best view first."""
    detection: str
    """The `id` of the best sighting."""
    box: tuple[float, ...]
    """Of the best sighting."""
    time: float | None = None
    """Of the best sighting, in a video."""
    last_seen_s: float | None = None
    moving: bool = False
    """If so, the position is where it was last seen."""
    other_labels: tuple[str, ...] = ()
    """What else some sightings called it."""
    areas: tuple[str, ...] = ()
    """The user's polygons that it lies in."""
    crop: str | None = None
    """A picture of it, relative to the output folder."""

    def properties(self) -> dict[str, Any]:
        """The columns of every output format."""
        return {name: getattr(self, name) for name in COLUMNS}


COLUMNS: dict[str, type] = {
    "id": int,
    "label": str,
    "score": float,
    "lat": float,
    "lon": float,
    "error_m": float,
    "sightings": int,
    "length_m": float,
    "width_m": float,
    "crop": str,
    "sources": tuple,
    "detection": str,
    "other_labels": tuple,
    "areas": tuple,
    "moving": bool,
    "last_seen_s": float,
}
