"""Where a camera was, where it looked, and through what lens, as far as a file says."""

import math
from dataclasses import dataclass

GPS_ERROR = 1.5
"""One standard deviation, north and east each, of a drone's position without RTK, in metres."""


@dataclass(frozen=True)
class Lens:
    """A pinhole camera, in pixels of the picture as the sensor stored it."""

    size: tuple[int, int]
    focal: tuple[float, float]
    centre: tuple[float, float]
    focal_error: float
    """One standard deviation, as a share of the focal length."""
    distortion: tuple[float, ...] = ()
    """Nothing, or OpenCV's k1, k2, p1, p2, k3."""

    @classmethod
    def plain(cls, size: tuple[int, int], focal: float, error: float) -> "Lens":
        return cls(size, (focal, focal), (size[0] / 2, size[1] / 2), error)

    @classmethod
    def from_35mm(cls, size: tuple[int, int], millimetres: float) -> "Lens":
        # The figure describes the whole sensor's diagonal. A 16:9 picture is a 4:3 sensor's full
        # width with the top and bottom left out.
        diagonal = 1.25 * max(size) if max(size) > 1.6 * min(size) else math.hypot(*size)
        return cls.plain(size, millimetres * diagonal / math.hypot(36, 24), 0.03)


@dataclass(frozen=True)
class Pose:
    """Degrees and metres; None for whatever is not recorded."""

    size: tuple[int, int]
    """Width and height as stored, before `orientation` turns them."""
    orientation: int = 1
    lens: Lens | None = None
    lat: float | None = None
    lon: float | None = None
    position_error: float = GPS_ERROR
    height: float | None = None
    """Above the take-off point."""
    altitude: float | None = None
    """Above a zero that depends on the maker and the firmware."""
    yaw: float | None = None
    """Clockwise from north. Yaw, pitch and roll turn the camera in that order."""
    pitch: float | None = None
    """0 is the horizon and -90 straight down."""
    roll: float = 0.0
    yaw_error: float = 3.0
    flight_yaw: float | None = None
    """The aircraft's heading, which need not be the camera's."""
    home: tuple[float, float] | None = None
    """Latitude and longitude of the take-off point."""
    edited: bool = False
    """Cropped or turned since it was taken, so that the recorded lens no longer describes it."""


def is_fix(lat: float, lon: float) -> bool:
    """Whether this can be a real position. Receivers write 0, 0 until they have one."""
    return abs(lat) <= 90 and abs(lon) <= 180 and (lat, lon) != (0, 0)
