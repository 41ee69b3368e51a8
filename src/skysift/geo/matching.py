"""Finding the same spots of ground in two photos."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from skysift.errors import InputError
from skysift.geo.view import SHIFT, View
from skysift.media.photos import read_preview

_PIXELS = 100_000  # of the ground picture in which features are sought
_FEATURES = 1000
_FEWEST_MATCHES = 10
_TIES = 24
_STEEPEST_LEAN = 2.5  # ground farther away than this many heights is too smeared to match


@dataclass(frozen=True, eq=False)
class Features:
    pixels: np.ndarray
    """(n, 2) in the photo as shown."""
    ground: np.ndarray
    """(n, 2) metres north and east of the camera, by its recorded pose over level ground."""
    descriptors: np.ndarray
    metres_per_pixel: float


@dataclass(frozen=True, eq=False)
class Match:
    """Spots seen in both photos, and how the second's ground turns and moves onto the first's."""

    pixels: np.ndarray
    """(2, n, 2) in the first photo and in the second."""
    strength: int
    turn: float
    """Radians clockwise."""
    baseline: np.ndarray
    """Where the second camera is, in the first's metres north and east."""


def find_features(path: Path, view: View) -> Features | None:
    """SIFT features of the photo laid flat on the ground, so that oblique views match too."""
    size = np.array(view.size)
    grid = np.mgrid[0:1:17j, 0:1:17j].reshape(2, -1).T * size
    rays = view.rays(grid)
    near = np.hypot(rays[:, 0], rays[:, 1]) < _STEEPEST_LEAN * rays[:, 2]
    if near.sum() < 2 * 17:
        return None
    # Rows and columns stay square to the photo's own, so that little of the picture is blank.
    north, east = view.rotation[:2, 1] / (np.hypot(*view.rotation[:2, 1]) or 1)
    upright = np.array([[north, east], [-east, north]]) if north or east else np.eye(2)
    flat = (rays[near, :2] / rays[near, 2:] * view.height) @ upright.T
    extent = np.ptp(flat, axis=0)
    step = float(np.sqrt(extent.prod() / _PIXELS))
    try:
        grey = read_preview(path, _PIXELS)
    except InputError:
        return None
    scale = np.array(grey.shape[::-1]) / size
    warp, _ = cv2.findHomography(grid[near] * scale - 0.5, (flat - flat.min(axis=0)) / step)
    if warp is None:
        return None
    shape = np.ceil(extent / step).astype(int).tolist()
    ground = cv2.warpPerspective(grey, warp, shape, borderMode=cv2.BORDER_REPLICATE)
    sift = cv2.SIFT_create(_FEATURES, 3, 0.01, 10, 1.6, cv2.CV_8U, True)
    points, descriptors = sift.detectAndCompute(ground, None)
    if len(points) < _FEWEST_MATCHES:
        return None
    found = cv2.KeyPoint_convert(points).astype(float)
    pixels = (cv2.perspectiveTransform(found[None], np.linalg.inv(warp))[0] + 0.5) / scale
    rays = view.rays(pixels)
    keep = ((pixels > 0) & (pixels < size)).all(axis=1) & (rays[:, 2] > 0.1)
    return Features(
        pixels[keep], rays[keep, :2] / rays[keep, 2:] * view.height, descriptors[keep], step
    )


def match(first: Features, second: Features, views: tuple[View, View]) -> Match | None:
    """None unless many features agree on one motion, and the GPS positions allow it."""
    ours, theirs = _likely_pairs(first.descriptors, second.descriptors)
    if len(ours) < _FEWEST_MATCHES:
        return None
    here, there = first.ground[ours], second.ground[theirs]
    step = max(first.metres_per_pixel, second.metres_per_pixel)
    # A rigid motion with a loose tolerance survives many false pairs; a homography then takes in
    # what a slope or a wrong pitch had bent out of its reach.
    motion, agree = cv2.estimateAffinePartial2D(there, here, ransacReprojThreshold=8 * step)
    if motion is None or len(np.unique(here[agree[:, 0] > 0], axis=0)) < _FEWEST_MATCHES:
        return None
    moved = there @ motion[:, :2].T + motion[:, 2]
    close = np.flatnonzero(np.linalg.norm(moved - here, axis=1) < 30 * step)
    _, flat = cv2.findHomography(there[close], here[close], cv2.RANSAC, 2.5 * step)
    kept = close[flat[:, 0] > 0] if flat is not None else close[:0]
    if len(kept) < _FEWEST_MATCHES or not _plausible(motion, views):
        return None
    ties = kept[_spread_out(here[kept])]
    pixels = np.stack([first.pixels[ours[ties]], second.pixels[theirs[ties]]])
    return Match(pixels, len(kept), float(np.arctan2(motion[1, 0], motion[0, 0])), motion[:, 2])


def _likely_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Features whose best partner is clearly better than the next, each partner used once."""
    if min(len(first), len(second)) < 2:
        return np.empty(0, int), np.empty(0, int)
    # RootSIFT has unit length, so one matrix product compares everything with everything.
    ours, theirs = (
        np.sqrt(rows / rows.sum(axis=1, keepdims=True, dtype=np.float32).clip(1))
        for rows in (first, second)
    )
    alike = ours @ theirs.T
    rows, partners = np.arange(len(ours)), alike.argmax(axis=1)
    best = alike[rows, partners]
    mutual = best >= alike.max(axis=0)[partners]
    alike[rows, partners] = 0
    clear = mutual & (1 - best < 0.85**2 * (1 - alike.max(axis=1)))
    return rows[clear], partners[clear]


def _plausible(motion: np.ndarray, views: tuple[View, View]) -> bool:
    """Rules out the next row of a regular pattern, and a logo or leg that is in every photo."""
    recorded = float(np.linalg.norm(views[0].origin - views[1].origin))
    seen = float(np.linalg.norm(motion[:, 2]))
    slack = 4 * np.hypot(*(view.spread[SHIFT][0] for view in views)) + 0.06 * views[0].height
    scale = np.hypot(*motion[:, 0])
    return bool(0.5 < scale < 2 and recorded / 2 - slack < seen < recorded * 2 + slack)


def _spread_out(points: np.ndarray) -> list[int]:
    """A few of the points, each as far as can be from those before it."""
    spots = points[:, 0] + 1j * points[:, 1]
    chosen, gaps = [], np.full(len(spots), np.inf)
    for _ in range(min(_TIES, len(spots))):
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.abs(spots - spots[chosen[-1]]))
    return chosen
