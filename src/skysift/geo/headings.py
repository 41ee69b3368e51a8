"""Which way each of a group of matched photos really faces, however wrong its recorded yaw."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from skysift.geo.earth import north_east
from skysift.geo.links import Links
from skysift.geo.view import DOUBTFUL_YAW, SHIFT, UNKNOWN_YAW, YAW, View

WRONG_YAW = np.radians(20)
"""More than any compass's error."""


def wrap(angles: np.ndarray) -> np.ndarray:
    """Radians, from -pi to pi."""
    return (angles + np.pi) % (2 * np.pi) - np.pi


def settle_headings(views: Sequence[View], links: Links) -> tuple[list[View], np.ndarray]:
    """Views with a first correction of the yaw, and the group of matched photos that each is in.

    Matches tell how the photos are turned against each other. How the group is turned as a whole
    follows from the GPS track, or, where the drone hardly moved, from most of the recorded yaws.
    """
    count = len(views)
    ends = np.array(list(links), np.int32).reshape(-1, 2)
    weakness = [1 / link.strength for link in links.values()]
    tree = minimum_spanning_tree(coo_array((weakness, tuple(ends.T)), shape=(count, count)))
    _, groups = connected_components(tree, directed=False)
    turns = _relative_turns(count, links, np.transpose(tree.nonzero()).tolist())

    # As complex numbers, whose angle runs clockwise from north.
    origins = np.array([view.origin for view in views])
    recorded = north_east(origins[ends[:, 0]], origins[ends[:, 1]]) @ [1, 1j]
    seen = np.array([complex(*link.baseline) for link in links.values()]) * np.exp(
        1j * turns[ends[:, 0]]
    )
    agreement = np.zeros(count, complex)
    np.add.at(agreement, groups[ends[:, 0]], recorded * seen.conj())

    settled = list(views)
    for members in np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1]):
        if len(members) < 2:
            continue
        spreads = np.array([views[index].spread for index in members])
        extent = np.linalg.norm(origins[members] - origins[members].mean(axis=0))
        # The pitch's error moves a photo's ground as a GPS error would.
        blur = np.hypot(spreads[:, SHIFT].mean(), 0.02 * views[members[0]].height)
        doubt = blur / max(extent, 1e-6)
        known = spreads[:, YAW] < UNKNOWN_YAW
        whole, sure = _whole_turn(
            -turns[members[known]], np.angle(agreement[groups[members[0]]]), doubt
        )
        for index, spread in zip(members, spreads, strict=True):
            correction = views[index].correction.copy()
            correction[YAW] = wrap(turns[index] + whole)
            if sure is None:
                spread[YAW] = max(spread[YAW], DOUBTFUL_YAW)
            elif spread[YAW] >= UNKNOWN_YAW or abs(correction[YAW]) > WRONG_YAW:
                spread[YAW] = max(sure, np.radians(3))
            settled[index] = replace(views[index], correction=correction, spread=spread)
    return settled, groups


def _relative_turns(count: int, links: Links, tree: list[list[int]]) -> np.ndarray:
    """Each photo's turn from the first of its group, along the strongest matches."""
    steps: list[list[tuple[int, float]]] = [[] for _ in range(count)]
    for first, second in map(sorted, tree):
        steps[first].append((second, links[first, second].turn))
        steps[second].append((first, -links[first, second].turn))
    turns = np.full(count, np.nan)
    for root in range(count):
        if np.isnan(turns[root]):
            turns[root], reached = 0, [root]
            for index in reached:
                for other, turn in steps[index]:
                    if np.isnan(turns[other]):
                        turns[other] = turns[index] + turn
                        reached.append(other)
    return turns


def _whole_turn(votes: np.ndarray, by_track: float, doubt: float) -> tuple[float, float | None]:
    """The group's turn and its standard deviation, which is None if nothing decides it."""
    track_tells = doubt < np.radians(25)
    if track_tells:
        votes = votes[np.abs(wrap(votes - by_track)) < max(WRONG_YAW, 3 * doubt)]
        if not votes.size:
            return by_track, doubt
    if not votes.size:
        return 0.0, None
    sample = votes[:: len(votes) // 200 + 1]
    allies = np.abs(wrap(sample[:, None] - votes)) < WRONG_YAW
    camp = votes[allies[allies.sum(axis=1).argmax()]]
    decided = track_tells or 2 * len(camp) > len(votes)
    return float(np.angle(np.exp(1j * camp).sum())), 0.0 if decided else None
