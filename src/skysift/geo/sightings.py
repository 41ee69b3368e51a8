"""Boxes to sightings: places on the ground, each with what is known of its error."""

import math
from collections.abc import Callable

import numpy as np

from skysift.geo.earth import north_east
from skysift.geo.view import RADIUS_95, YAW, View, error_radius, reach, sensitivity

SIGHTING = np.dtype(
    [
        ("point", "f8", 3),  # earth-centred; NaN if the box shows no ground
        ("error", "f4"),  # the 95% radius in metres
        # Covariances, north and east, against another sighting of the same object...
        ("tight", "f4", (2, 2)),  # ...in a photo that is matched with this one
        ("loose", "f4", (2, 2)),  # ...anywhere else
        ("lean", "f4", 2),  # how far the point is thrown by each metre of the object's height
        ("rise", "f4"),  # one standard deviation of that height
        ("sides", "f4", 2),  # of the box, in metres
        ("cut", "?"),  # by the edge of the picture
        # The rest is the caller's to fill in.
        ("label", "i4"),
        ("score", "f8"),
        ("box", "f4", 4),
        ("id", "O"),
        ("source", "i4"),
        ("group", "i4"),  # shared by matched photos; -1 for any other source
        ("frames", "i4", 2),  # the first and last of a track; 0 in a photo or map
        ("count", "i4"),  # the boxes behind this row: more than one for a track
        ("time", "f8"),  # of the frame that `box` is in
        ("last_seen", "f8"),
        ("moving", "?"),
    ]
)

# The centre and the middles of the left, top, right and bottom sides, as shares of a box.
_MARKS = np.array([[0.5, 0.5], [0, 0.5], [0.5, 0], [1, 0.5], [0.5, 1]])
_BOX_ERROR, _CUT_ERROR = 0.11, 0.33  # of a box's centre, as a share of its size
_MAP_SEAM = 0.5  # metres by which two maps of one place disagree


def sight_in_view(view: View, boxes: np.ndarray, misfit: float = 0.0) -> np.ndarray:
    """A sighting for each (n, 4) box in a photo or video frame."""
    rays, axis = view.rays(_marks(boxes).reshape(-1, 2)).reshape(-1, 5, 3), view.rotation[:, 0]
    drops = view.drops(rays[:, 0])
    centres, slopes = sensitivity(rays[:, 0], axis, drops, view.correction)
    outline = reach(rays[:, 1:], axis, drops[:, None], view.correction)
    found = _from_outlines(outline, boxes, view.size, math.hypot(0.2, misfit))
    found["point"] = view.origin + centres @ view.axes
    found["lean"] = centres / drops[:, None]
    found["rise"] = np.hypot(0.3 * found["sides"].min(axis=1), 0.02 * drops)

    def covariance(spread: np.ndarray) -> np.ndarray:
        return (slopes * spread) @ (slopes * spread).swapaxes(1, 2)

    found["error"] = error_radius(covariance(view.spread) + found["tight"])
    # A yaw in doubt widens the error, but is no reason to merge with whatever lies around. And
    # about half of the variance is the same for a whole flight, so it sets no two views apart.
    usual = view.spread.copy()
    usual[YAW] = min(usual[YAW], math.radians(6))
    found["loose"] = covariance(usual) / 2 + found["tight"]
    return found


def sight_on_map(
    to_points: Callable[[np.ndarray], np.ndarray],
    size: tuple[int, int],
    boxes: np.ndarray,
    error: float,
) -> np.ndarray:
    """A sighting for each box on a map whose own 95% radius is `error`."""
    points = to_points(_marks(boxes))
    found = _from_outlines(north_east(points[:, :1], points[:, 1:]), boxes, size, 0.0)
    found["point"] = points[:, 0]
    found["error"] = error_radius(found["tight"] + (error / RADIUS_95) ** 2 * np.eye(2))
    found["loose"] = found["tight"] + _MAP_SEAM**2 * np.eye(2)
    return found


def weights(sightings: np.ndarray) -> np.ndarray:
    """Each sighting's say in a position. The centre of a cut box is not the object's."""
    return np.where(sightings["cut"], 0.01, 1) / sightings["error"].astype(float) ** 2


def merit(sightings: np.ndarray) -> np.ndarray:
    """Highest for the sighting that shows an object best: whole, then most confidently."""
    return sightings["score"] - sightings["cut"]


def _marks(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, None, :2] + _MARKS * (boxes[:, 2:] - boxes[:, :2])[:, None]


def _from_outlines(
    outline: np.ndarray, boxes: np.ndarray, size: tuple[int, int], floor: float
) -> np.ndarray:
    """What follows from (n, 4, 2) metres at the middles of each box's sides."""
    found = np.zeros(len(boxes), SIGHTING)
    spans = outline[:, 2:] - outline[:, :2]  # across the box, and down it
    sides = np.linalg.norm(spans, axis=2).clip(0.01)
    margin = np.maximum(0.04 * (boxes[:, 2:] - boxes[:, :2]), 2)
    cut = (boxes[:, :2] <= margin) | (boxes[:, 2:] >= np.array(size) - margin)
    # The rest of a cut object lies somewhere beyond the edge.
    spreads = np.where(cut, _CUT_ERROR * sides.max(axis=1, keepdims=True), _BOX_ERROR * sides)
    errors = spans * (spreads / sides)[..., None]
    found["tight"] = floor**2 * np.eye(2) + errors.swapaxes(1, 2) @ errors
    found["sides"], found["cut"], found["count"], found["group"] = sides, cut.any(axis=1), 1, -1
    return found
