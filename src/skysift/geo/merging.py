"""Deciding which sightings show the same object."""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from skysift.geo.earth import compass
from skysift.geo.sightings import weights

_NEIGHBOURS = 9
# Limits on the squared distance between two sightings, in standard deviations.
_SAME_LABEL, _OTHER_LABEL = 11.0, 2.0
_FRAMES = 1 << 32

Spans = list[tuple[int, int]]


def merge(sightings: np.ndarray) -> np.ndarray:
    """The number of the object that each sighting shows, counted in order of first appearance.

    Two boxes in one photo are never one object, nor are two tracks that run at the same time.
    """
    owners = np.arange(len(sightings))
    labels, groups, sources = (
        sightings[name].astype(np.int64) for name in ("label", "group", "source")
    )
    matched = groups >= 0
    # Every photo, map and video frame is a moment on one axis, and a sighting occupies a span.
    spans = sources[:, None] * _FRAMES + sightings["frames"]

    def join(rows: np.ndarray, kinds: np.ndarray, spread: str, limit: float) -> None:
        if len(np.unique(spans[rows, 0])) > 1:
            found = _agglomerate(
                sightings[rows], owners[rows], kinds[rows], spans[rows], spread, limit
            )
            owners[rows] = np.flatnonzero(rows)[found]

    join(matched, groups << 32 | labels, "tight", _SAME_LABEL)
    # One vehicle may be a "car" here and a "van" there. Only an all but exact fit is believed.
    join(matched, groups, "tight", _OTHER_LABEL)
    # What matched photos have told apart stays apart, so each group now counts as one photo.
    spans[matched] = -1 - groups[matched, None]
    join(~sightings["moving"], winning_labels(sightings, owners), "loose", _SAME_LABEL)
    return np.unique(owners, return_inverse=True)[1]


def winning_labels(sightings: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """For each sighting, the label with the highest sum of scores in its object."""
    _, ballots = np.unique(owners.astype(np.int64) << 32 | sightings["label"], return_inverse=True)
    votes = np.bincount(ballots, sightings["score"] * sightings["count"])[ballots]
    winners = np.zeros(len(owners), np.int64)
    order = np.lexsort((-votes, owners))
    objects, firsts = np.unique(owners[order], return_index=True)
    winners[objects] = sightings["label"][order[firsts]]
    return winners[owners]


def _agglomerate(
    sightings: np.ndarray,
    owners: np.ndarray,
    kinds: np.ndarray,
    spans: np.ndarray,
    spread: str,
    limit: float,
) -> np.ndarray:
    """Join clusters of one kind, closest first. Returns the first row of each row's cluster."""
    # A millimetre of noise, or exact copies would all pick the same few neighbours.
    points = sightings["point"] + np.random.default_rng(0).normal(0, 0.001, (len(owners), 3))
    size, size_variance = (
        np.log(sightings["sides"]).mean(axis=1),
        np.where(sightings["cut"], 1.0, 0.08),
    )
    traits = np.column_stack(
        [
            points,
            sightings[spread].reshape(-1, 4),
            sightings["lean"],
            sightings["rise"],
            size,
            size_variance,
        ]
    )
    weight, kinds = weights(sightings), np.unique(kinds, return_inverse=True)[1]
    _, heads, owners = np.unique(owners, return_index=True, return_inverse=True)
    occupied: list[Spans] = [[] for _ in heads]
    for owner, first, last in np.unique(np.column_stack([owners, spans]), axis=0).tolist():
        occupied[owner].append((first, last))
    traits, weight = _pool(traits, weight, owners)

    while len(heads) > 1:
        joined = _pair_off(_close_pairs(traits, kinds[heads], limit), occupied)
        kept, target = np.unique(joined, return_inverse=True)
        if len(kept) == len(heads):
            break
        traits, weight = _pool(traits, weight, target)
        heads, owners, occupied = (
            heads[kept],
            target[owners],
            [occupied[index] for index in kept.tolist()],
        )
    return heads[owners]


def _pool(
    traits: np.ndarray, weight: np.ndarray, owners: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean of each owner's rows, and their total weight."""
    total = np.bincount(owners, weight)
    return csr_array((weight / total[owners], (owners, np.arange(len(owners))))) @ traits, total


def _close_pairs(traits: np.ndarray, kinds: np.ndarray, limit: float) -> list[list[int]]:
    """Pairs that could be one object, likeliest first."""
    points, covariances, lean, rise, size, size_variance = np.split(
        traits, [3, 7, 9, 10, 11], axis=1
    )
    count, apart = len(points), np.column_stack([points, kinds * 1e8])  # kinds are worlds apart
    _, near = KDTree(apart, balanced_tree=False).query(apart, _NEIGHBOURS, distance_upper_bound=1e4)
    ours, theirs = np.arange(count).repeat(_NEIGHBOURS), near.ravel()
    real = (theirs < count) & (ours != theirs)
    ours, theirs = np.minimum(ours, theirs)[real], np.maximum(ours, theirs)[real]

    north, east = np.einsum("nij,nj->in", compass(points)[ours], points[theirs] - points[ours])
    # Anything above the ground lands in different places from different cameras, along one line.
    parallax = (lean[ours] - lean[theirs]) * np.maximum(rise[ours], rise[theirs])
    nn, ne, _, ee = (covariances[ours] + covariances[theirs]).T
    nn, ne, ee = nn + parallax[:, 0] ** 2, ne + parallax.prod(axis=1), ee + parallax[:, 1] ** 2
    determinant = nn * ee - ne**2
    distance = (ee * north**2 - 2 * ne * north * east + nn * east**2) / determinant
    distance += ((size[ours] - size[theirs]) ** 2 / (size_variance[ours] + size_variance[theirs]))[
        :, 0
    ]
    close = np.flatnonzero(distance < limit)
    # By likelihood, so that a vague sighting does not come first merely for being vague.
    close = close[np.argsort(distance[close] + np.log(determinant[close]), kind="stable")]
    return np.column_stack([ours[close], theirs[close]]).tolist()


def _pair_off(pairs: list[list[int]], occupied: list[Spans]) -> list[int]:
    """Join each cluster to at most one other, and return what each has become."""
    target, busy = list(range(len(occupied))), [False] * len(occupied)
    for first, second in pairs:
        if busy[first] and busy[second]:
            continue
        both = sorted(occupied[first] + occupied[second])
        if any(earlier[1] >= later[0] for earlier, later in pairwise(both)):
            continue
        if not (busy[first] or busy[second]):
            target[second], occupied[first] = first, both
        # One whose best partner is taken waits a round, and does not settle for the next best.
        busy[first] = busy[second] = True
    return target
