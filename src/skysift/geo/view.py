"""From a pixel to a place on the ground, and how far off that may be."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from skysift.geo.earth import compass, to_points
from skysift.geo.options import LocateOptions
from skysift.geo.terrain import Terrain
from skysift.media.orientation import shown_size, to_stored
from skysift.media.pose import Lens, Pose

LOWEST_ANGLE = 10
"""Degrees below the horizon. Nearer to it, one degree moves a point by a tenth of its distance."""
RADIUS_95 = 2.448
"""The radius that holds 95% of a round normal spread, in standard deviations."""

# The ways in which a recorded pose can be wrong, as places in a correction vector: metres north
# and east; radians; logarithms of ratios; the rise of the ground per metre north and east.
SHIFT, YAW, TILT, HEIGHT, FOCAL, SLOPE = slice(0, 2), 2, slice(3, 5), 5, 6, slice(7, 9)
UNKNOWNS = 9
# Spreads of the yaw. The first makes the error radius reach right across the picture.
DOUBTFUL_YAW, UNKNOWN_YAW = 1.1, math.pi


class Unplaceable(Exception):
    """A source cannot be put on the map. The message says why, and what would help."""


@dataclass(frozen=True, eq=False)
class View:
    """A camera above the ground. Directions are north, east and down."""

    origin: np.ndarray
    """The earth-centred point below the recorded position."""
    height: float
    rotation: np.ndarray
    """Its columns are the camera's forward, right and down, as recorded."""
    lens: Lens
    orientation: int
    spread: np.ndarray
    """One standard deviation of each unknown."""
    terrain: Terrain | None = None
    level: float = 0.0
    """The camera's height in the terrain's datum."""
    correction: np.ndarray = field(default_factory=lambda: np.zeros(UNKNOWNS))

    @property
    def size(self) -> tuple[int, int]:
        return shown_size(self.lens.size, self.orientation)

    @cached_property
    def axes(self) -> np.ndarray:
        return compass(self.origin)

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """(n, 3) each shown pixel's recorded direction, one unit long along the lens's axis."""
        stored = to_stored(pixels, self.lens.size, self.orientation)
        flat = _undistort((stored - self.lens.centre) / self.lens.focal, self.lens.distortion)
        return self.rotation[:, 0] + flat @ self.rotation[:, 1:].T

    def drops(self, rays: np.ndarray) -> np.ndarray:
        """(n,) how far below the camera each ray meets the ground; NaN if it is not to be used."""
        turned = _turn(rays, self.rotation[:, 0], self.correction)
        steep = turned[:, 2] >= math.sin(math.radians(LOWEST_ANGLE)) * np.linalg.norm(
            turned, axis=1
        )
        if self.terrain is None:
            return np.where(steep, self.height, np.nan)
        camera = self.origin + self.correction[SHIFT] @ self.axes
        return self.terrain.drops(camera, self.level, np.where(steep[:, None], turned, np.nan))


def reach(
    rays: np.ndarray, axis: np.ndarray, drops: np.ndarray, correction: np.ndarray
) -> np.ndarray:
    """Metres north and east at which recorded rays land once corrected. It all broadcasts."""
    turned = _turn(rays, axis, correction)
    descent = turned[..., 2] + (turned[..., :2] * correction[..., SLOPE]).sum(axis=-1)
    length = drops * np.exp(correction[..., HEIGHT]) / np.maximum(descent, 0.02)
    return correction[..., SHIFT] + turned[..., :2] * length[..., None]


def sensitivity(
    rays: np.ndarray, axis: np.ndarray, drops: np.ndarray, correction: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`reach` (n, 2), and its derivatives (n, 2, UNKNOWNS)."""
    step = 1e-6
    nudges = step * np.eye(UNKNOWNS + 1, UNKNOWNS)[:, None]
    landed = reach(rays, axis, drops, correction + nudges)
    return landed[-1], np.moveaxis(landed[:-1] - landed[-1], 0, -1) / step


def error_radius(covariances: np.ndarray) -> np.ndarray:
    """The radius that holds 95% of each (2, 2) normal spread."""
    north, east, both = covariances[:, 0, 0], covariances[:, 1, 1], covariances[:, 0, 1]
    middle, apart = (north + east) / 2, np.hypot((north - east) / 2, both)
    roundness = np.sqrt(np.maximum(middle - apart, 0) / (middle + apart))
    # Within 1% of the true quantile, from a line (1.96) to a circle.
    return np.sqrt(middle + apart) * (1.96 + (RADIUS_95 - 1.96) * roundness**2.8)


def make_view(pose: Pose, options: LocateOptions, terrain: Terrain | None = None) -> View:
    """The view that a pose and the user's overrides describe. Only the yaw may be unknown."""
    if pose.lat is None or pose.lon is None:
        raise Unplaceable("no GPS position is recorded")
    height, pitch = (
        options.height or pose.height,
        pose.pitch if options.pitch is None else options.pitch,
    )
    if height is None and pose.altitude is not None and options.takeoff_altitude is not None:
        height = pose.altitude - options.takeoff_altitude
    lens = Lens.from_35mm(pose.size, options.focal) if options.focal else pose.lens
    yaw, roll = pose.yaw, pose.roll
    if options.yaw is not None:
        yaw, roll = options.yaw, 0.0
    elif pose.flight_yaw is not None and (options.flight_yaw or yaw is None):
        yaw, roll = pose.flight_yaw, 0.0
    if pose.edited:
        raise Unplaceable("it was cropped or turned after it was taken; use the original file")
    if height is None or pitch is None or lens is None:
        or_altitude = "" if pose.altitude is None else " or --takeoff-altitude"
        needs = {
            f"height above the ground (give --height{or_altitude})": height,
            "camera pitch (give --pitch)": pitch,
            "camera yaw (give --yaw)": yaw,
            "focal length (give --focal)": lens,
        }
        raise Unplaceable("missing " + ", ".join(name for name in needs if needs[name] is None))

    level = 0.0
    if terrain is not None:
        height, level = _over_terrain(pose, height, options.takeoff or pose.home, terrain)
    if height < 0.5:
        raise Unplaceable(
            "the camera is not above the ground by its recorded height (give --height)"
        )
    spread = np.empty(UNKNOWNS)
    spread[SHIFT] = options.gps_error / RADIUS_95 if options.gps_error else pose.position_error
    spread[YAW] = UNKNOWN_YAW if yaw is None else math.radians(pose.yaw_error)
    spread[TILT], spread[FOCAL] = math.radians(1), lens.focal_error
    # The barometer, the object's own height, and ground that is not level with the take-off point.
    spread[HEIGHT] = math.hypot(1.5 / height, 0.02 if terrain else 0.07)
    spread[SLOPE] = 0.01 if terrain else 0.04
    origin, rotation = to_points(pose.lat, pose.lon), _rotation(yaw or 0, pitch, roll)
    return View(origin, height, rotation, lens, pose.orientation, spread, terrain, level)


def _over_terrain(
    pose: Pose, height: float, takeoff: tuple[float, float] | None, terrain: Terrain
) -> tuple[float, float]:
    """The camera's height above the ground, and in the model's datum.

    The recorded altitude is never compared with the model: their zeros can be 100 m apart.
    """
    if takeoff is None:
        raise Unplaceable(
            "missing the take-off point, which the elevation model needs (give --takeoff)"
        )
    start, below = terrain.heights(*np.array([takeoff, (pose.lat, pose.lon)]).T).tolist()
    if math.isnan(start + below):
        place = "take-off point" if math.isnan(start) else "camera's position"
        raise Unplaceable(f"the elevation model does not cover the {place}")
    return start + height - below, start + height


def _rotation(yaw: float, pitch: float, roll: float) -> np.ndarray:
    angles = np.radians([yaw, pitch, roll])
    (sy, sp, sr), (cy, cp, cr) = np.sin(angles), np.cos(angles)
    about_down = np.array([[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]])
    return (
        about_down @ [[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]] @ [[1, 0, 0], [0, cr, -sr], [0, sr, cr]]
    )


def _turn(rays: np.ndarray, axis: np.ndarray, correction: np.ndarray) -> np.ndarray:
    rays = axis + (rays - axis) * np.exp(-correction[..., FOCAL, None])
    sin, cos = np.sin(correction[..., YAW]), np.cos(correction[..., YAW])
    north, east = cos * rays[..., 0] - sin * rays[..., 1], sin * rays[..., 0] + cos * rays[..., 1]
    down, (to_north, to_east) = rays[..., 2], np.moveaxis(correction[..., TILT], -1, 0)
    tilted = (
        north + to_north * down,
        east + to_east * down,
        down - to_north * north - to_east * east,
    )
    return np.stack(tilted, axis=-1)


def _undistort(seen: np.ndarray, distortion: tuple[float, ...]) -> np.ndarray:
    if not distortion:
        return seen
    k1, k2, p1, p2, k3 = distortion
    x, y = seen.T
    for _ in range(30):  # OpenCV stops at 5, which leaves a wide lens's corners many pixels off
        r2 = np.minimum(x * x + y * y, 2.25)
        bend = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
        x, y = (
            (seen[:, 0] - 2 * p1 * x * y - p2 * (r2 + 2 * x * x)) / bend,
            (seen[:, 1] - 2 * p2 * x * y - p1 * (r2 + 2 * y * y)) / bend,
        )
    return np.stack([x, y], axis=1)
