"""Places as earth-centred points on the WGS84 ellipsoid.

Distances between such points are in metres everywhere, so a job can span countries, a pole or
the 180th meridian with no map projection to choose.
"""

import numpy as np
from numpy.typing import ArrayLike

_RADIUS = 6_378_137.0
_SQUASH = 1 - 6.69437999014e-3  # the squared ratio of the polar radius to the equatorial one


def to_points(lat: ArrayLike, lon: ArrayLike) -> np.ndarray:
    """(..., 3) metres from the earth's centre."""
    lat, lon = np.radians(lat), np.radians(lon)
    up = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)
    normal = _RADIUS / np.sqrt(1 - (1 - _SQUASH) * up[..., 2:] ** 2)
    return normal * up * [1, 1, _SQUASH]


def to_lat_lon(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Degrees, for points on or just above the ellipsoid."""
    x, y, z = points[..., 0], points[..., 1], points[..., 2]
    return np.degrees(np.arctan2(z, _SQUASH * np.hypot(x, y))), np.degrees(np.arctan2(y, x))


def compass(points: np.ndarray) -> np.ndarray:
    """(..., 2, 3) the unit vectors north and east at each point."""
    lat, lon = np.radians(to_lat_lon(points))
    axes = np.zeros((*points.shape[:-1], 2, 3))
    axes[..., 0, 0], axes[..., 0, 1] = -np.sin(lat) * np.cos(lon), -np.sin(lat) * np.sin(lon)
    axes[..., 0, 2] = np.cos(lat)
    axes[..., 1, 0], axes[..., 1, 1] = -np.sin(lon), np.cos(lon)
    return axes


def north_east(origins: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(..., 2) metres north and east from each origin to a point nearby."""
    return np.einsum("...ij,...j->...i", compass(origins), points - origins)
