"""What a user can say about a flight that its files do not."""

from dataclasses import dataclass
from pathlib import Path

from skysift.errors import UsageError

FORMATS = ("geojson", "kml", "csv", "gpkg")
_RANGES = {
    "height": (0.5, 20_000),
    "takeoff_altitude": (-1000, 10_000),
    "yaw": (-360, 360),
    "pitch": (-180, 45),
    "focal": (4, 5000),
    "gps_error": (0.001, 1000),
}


@dataclass(frozen=True)
class LocateOptions:
    """A value given here takes the place of the recorded one, in every source of the job."""

    height: float | None = None
    """The camera's height above the ground in metres (above take-off, with an elevation model)."""
    takeoff_altitude: float | None = None
    """The altitude that the drone records on the ground, for files that give no height."""
    pitch: float | None = None
    """The camera's angle in degrees: -90 is straight down, 0 the horizon."""
    yaw: float | None = None
    """Where the camera faces, in degrees clockwise from north."""
    flight_yaw: bool = False
    """Take the aircraft's heading for the camera's, where the gimbal records it wrongly."""
    focal: float | None = None
    """The lens's 35 mm equivalent focal length, in millimetres, zoom included."""
    gps_error: float | None = None
    """The radius in metres that holds 95% of the drone's, or the map's, position errors."""
    elevation: Path | None = None
    """A GeoTIFF of ground heights, for hilly ground. Photos also need the take-off point."""
    takeoff: tuple[float, float] | None = None
    """The take-off point's latitude and longitude, to tie heights to the elevation model."""
    area: Path | None = None
    """Polygons (GeoJSON, KML, GeoPackage or shapefile) within which to count objects."""
    match: bool = True
    """Check overlapping photos against each other by their content, and correct their poses."""
    crops: bool = True
    """Save a small picture of each object."""

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise UsageError(f"{name} must be between {low} and {high}, not {value}")
        if self.yaw is not None and self.flight_yaw:
            raise UsageError("give either a yaw or flight_yaw, not both")
        if self.takeoff is not None:
            if self.elevation is None:
                raise UsageError("the take-off point is used only with an elevation model")
            if not (abs(self.takeoff[0]) <= 90 and abs(self.takeoff[1]) <= 180):
                raise UsageError(f"takeoff is a latitude and a longitude, not {self.takeoff}")
        for path in (self.elevation, self.area):
            if path is not None and not Path(path).is_file():
                raise UsageError(f"there is no file named {path}")
