"""Choosing which photos to compare, so that the work per photo does not grow with the flight."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.spatial import KDTree

from skysift.geo.earth import north_east
from skysift.geo.matching import Features, Match, find_features, match
from skysift.geo.view import UNKNOWN_YAW, YAW, View

Links = dict[tuple[int, int], Match]
_NEIGHBOURS = 32
_SPARE_PAIRS = 6
_BATCH = 48


def link_photos(
    paths: Sequence[Path],
    views: Sequence[View],
    wanted: np.ndarray,
    progress: Callable[[int, int], None],
) -> tuple[Links, set[int]]:
    """Match each `wanted` photo with a neighbour on every side, and with more where that fails.

    Also returns the photos that should overlap one to which no chain of matches joins them.
    """
    first, spare = _candidates(views, wanted)
    links: Links = {}
    joined = DisjointSet(range(len(views)))

    @lru_cache(maxsize=512)
    def features(index: int) -> Features | None:
        return find_features(paths[index], views[index])

    def compare(pair: tuple[int, int]) -> None:
        ours, theirs = map(features, pair)
        if ours and theirs and (found := match(ours, theirs, (views[pair[0]], views[pair[1]]))):
            links[pair] = found
            joined.merge(*pair)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        for start in range(0, len(first), _BATCH):
            progress(start, len(first))
            batch = first[start : start + _BATCH]
            list(pool.map(features, {index for pair in batch for index in pair}))
            for pair in batch:
                compare(pair)
    for pair in spare:
        if not joined.connected(*pair):
            compare(pair)
    progress(len(first), len(first))
    return links, {end for pair in first if not joined.connected(*pair) for end in pair}


def _footprints(views: Sequence[View]) -> tuple[np.ndarray, np.ndarray]:
    """The earth-centred middle of what each view shows, and a radius that takes in most of it."""
    middles, radii = [], []
    for view in views:
        axis = view.rotation[:, 0]
        distance = view.height / max(axis[2], 0.5)
        ahead, radius = (
            axis[:2] * distance,
            distance * np.hypot(*view.size) / 2 / view.lens.focal[0],
        )
        if view.spread[YAW] >= UNKNOWN_YAW:
            ahead, radius = np.zeros(2), radius + np.hypot(*ahead)
        middles.append(view.origin + ahead @ view.axes)
        radii.append(radius)
    return np.array(middles), np.array(radii)


def _candidates(views: Sequence[View], wanted: np.ndarray) -> list[list[tuple[int, int]]]:
    middles, radii = _footprints(views)
    count = len(views)
    gaps, near = KDTree(middles).query(middles, min(_NEIGHBOURS + 1, count))
    first: set[tuple[int, int]] = set()
    spare: set[tuple[int, int]] = set()
    for index in np.flatnonzero(wanted).tolist():
        overlap = (gaps[index] < 0.85 * (radii[index] + radii[near[index]])) & (
            near[index] != index
        )
        others = near[index, overlap]
        # Nearest in each quarter: the nearest overall may all lie on the photo's own flight line.
        north, east = north_east(middles[index], middles[others]).T
        bearings = np.arctan2(east, north)
        quarters = np.round((bearings - bearings[:1]) / (np.pi / 2)) % 4
        chosen = others[np.unique(quarters, return_index=True)[1]].tolist()
        # The photos taken just before and after, as a wrong yaw misplaces an oblique footprint.
        for other in (index - 1, index + 1):
            if (
                0 <= other < count
                and np.linalg.norm(views[index].origin - views[other].origin) < radii[index]
            ):
                chosen.append(other)
        first.update((min(index, other), max(index, other)) for other in chosen)
        spare.update(
            (min(index, other), max(index, other)) for other in others[:_SPARE_PAIRS].tolist()
        )
    # In an order that keeps neighbours together, so that few photos' features are held at once.
    ends = np.array(list(first), np.int32).reshape(-1, 2).T
    graph = coo_array((np.ones(len(first)), tuple(ends)), shape=(count, count)).tocsr()
    rank = np.argsort(reverse_cuthill_mckee(graph)).tolist()
    return [
        sorted(pairs, key=lambda pair: sorted(rank[end] for end in pair))
        for pairs in (first, spare - first)
    ]
