"""Correcting poses until matched photos agree about the ground: a small bundle adjustment.

Each photo has its own plane of ground, so hills need no elevation model to line up. The recorded
poses hold the whole in place, and a value that the pictures contradict loses its say.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import splu

from skysift.geo.earth import north_east
from skysift.geo.headings import WRONG_YAW, settle_headings, wrap
from skysift.geo.links import Links
from skysift.geo.view import HEIGHT, UNKNOWN_YAW, UNKNOWNS, YAW, View, sensitivity

_TIE_ERROR = 0.004  # as a share of the distance from the camera
_ROUNDS = 12


@dataclass(frozen=True, eq=False)
class Aligned:
    view: View
    group: int
    """Photos of one group are joined by matches."""
    misfit: float | None
    """Metres by which the photo still disagrees with its neighbours; None if it matched none."""


def align(views: Sequence[View], links: Links) -> list[Aligned]:
    """Every view, corrected as far as the matches allow."""
    if not links:
        return [Aligned(view, index, None) for index, view in enumerate(views)]
    unknown = np.array([view.spread[YAW] >= UNKNOWN_YAW for view in views])
    views, groups = settle_headings(views, links)
    ties = _Ties(views, links)
    corrections = np.array([view.correction for view in views])
    spreads = np.array([view.spread for view in views])
    # Where the recorded yaw is missing or plainly wrong, the settled one stands in for it.
    expected = np.zeros_like(corrections)
    replaced = unknown | (np.abs(corrections[:, YAW]) > WRONG_YAW)
    expected[replaced, YAW] = corrections[replaced, YAW]

    for round_ in range(_ROUNDS):
        gaps, slopes = ties.gaps(corrections)
        # Tolerant at first, since a true match may start metres out.
        tolerance = max(1.0, 32 / 2**round_)
        trust = 1 / (tolerance**2 + (gaps**2).sum(axis=1) / 4)
        strain = (corrections - expected) / spreads
        hold = (1 / (1 + strain**2 / 9)).ravel()
        scaled = slopes @ diags_array(spreads.ravel())
        weighted = scaled.T @ diags_array(trust.repeat(2))
        normal = (weighted @ scaled + diags_array(hold)).tocsc()
        solver = splu(normal, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        step = solver.solve(weighted @ gaps.ravel() + hold * strain.ravel()).reshape(-1, UNKNOWNS)
        corrections -= step.clip(-5, 5) * spreads
        if tolerance == 1 and np.abs(step).max() < 0.05:
            break

    corrections[:, YAW] = wrap(corrections[:, YAW])
    metres = np.linalg.norm(ties.gaps(corrections)[0], axis=1) * ties.errors
    aligned = []
    for index, (view, rows) in enumerate(zip(views, ties.rows, strict=True)):
        misfit = float(np.quantile(metres[rows], 0.7)) if len(rows) else None
        aligned.append(
            Aligned(replace(view, correction=corrections[index]), int(groups[index]), misfit)
        )
    return aligned


class _Ties:
    """Spots of ground, each seen from two photos. Arrays have the two ends on their first axis."""

    def __init__(self, views: Sequence[View], links: Links) -> None:
        photos = np.repeat(list(links), [link.pixels.shape[1] for link in links.values()], axis=0).T
        pixels = np.concatenate([link.pixels for link in links.values()], axis=1).reshape(-1, 2)
        rays, drops = np.empty((len(pixels), 3)), np.empty(len(pixels))
        for view, rows in zip(views, _rows_of(photos.ravel(), len(views)), strict=True):
            rays[rows] = view.rays(pixels[rows])
            drops[rows] = view.drops(rays[rows])
        usable = np.isfinite(drops.reshape(2, -1)).all(axis=0)
        self.photos = photos[:, usable]
        self.rays, self.drops = rays.reshape(2, -1, 3)[:, usable], drops.reshape(2, -1)[:, usable]
        self.axes = np.array([view.rotation[:, 0] for view in views])[self.photos]
        self.apart = north_east(*np.array([view.origin for view in views])[self.photos])
        self.errors = _TIE_ERROR * (
            self.drops / self.rays[..., 2] * np.linalg.norm(self.rays, axis=2)
        ).mean(axis=0)
        self.rows = [
            rows % max(usable.sum(), 1) for rows in _rows_of(self.photos.ravel(), len(views))
        ]

    def gaps(self, corrections: np.ndarray) -> tuple[np.ndarray, csr_array]:
        """How far apart each tie's ends land, in units of its error, and the derivatives."""
        ends = corrections[self.photos]
        (here, ours), (there, theirs) = map(sensitivity, self.rays, self.axes, self.drops, ends)
        # Measured against the corrected height, or shrinking every photo would pass for a fit.
        errors = self.errors * np.exp(ends[..., HEIGHT].mean(axis=0))
        gaps = (here - there - self.apart) / errors[:, None]
        slopes = np.stack([ours, -theirs], axis=2) / errors[:, None, None, None]
        slopes[..., HEIGHT] -= gaps[..., None] / 2
        columns = self.photos.T[:, None, :, None] * UNKNOWNS + np.arange(UNKNOWNS)
        columns = np.broadcast_to(columns, slopes.shape).ravel()
        starts = np.arange(gaps.size + 1) * 2 * UNKNOWNS
        return gaps, csr_array(
            (slopes.ravel(), columns, starts), shape=(gaps.size, corrections.size)
        )


def _rows_of(owners: np.ndarray, count: int) -> list[np.ndarray]:
    """For each owner from 0 to `count`, where it stands in `owners`."""
    return np.split(
        np.argsort(owners, kind="stable"), np.bincount(owners, minlength=count).cumsum()[:-1]
    )
