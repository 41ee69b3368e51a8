"""Checking a flight's photos against each other, and saying what that changed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from skysift.geo.alignment import Aligned, align
from skysift.geo.headings import WRONG_YAW
from skysift.geo.links import link_photos
from skysift.geo.view import DOUBTFUL_YAW, SHIFT, UNKNOWN_YAW, YAW, View


def check_photos(
    paths: Sequence[Path],
    views: Sequence[View],
    wanted: np.ndarray,
    progress: Callable[[int, int], None],
) -> list[tuple[Aligned, list[str]]]:
    """Each view corrected by the content of the photos around it, with remarks for the user."""
    links, adrift = link_photos(paths, views, wanted, progress)
    aligned = align(views, links)
    turned = [
        before.spread[YAW] < UNKNOWN_YAW and abs(after.view.correction[YAW]) > WRONG_YAW
        for before, after in zip(views, aligned, strict=True)
    ]
    unreliable, checked = any(turned), []
    for index, photo in enumerate(aligned):
        view, remarks = photo.view, []
        if view.spread[YAW] == DOUBTFUL_YAW:
            remarks.append("the photos' yaws contradict each other, so error_m is wide")
        elif turned[index]:
            degrees = 15 * round(abs(math.degrees(view.correction[YAW])) / 15)
            remarks.append(f"the recorded yaw was about {degrees} degrees off, and is corrected")
        elif photo.misfit is None and unreliable and view.spread[YAW] < DOUBTFUL_YAW:
            spread = view.spread.copy()
            spread[YAW] = DOUBTFUL_YAW
            photo = replace(photo, view=replace(view, spread=spread))
            remarks.append(
                "the yaw could not be checked and is wrong in other photos, so error_m is wide"
            )
        if np.hypot(*view.correction[SHIFT]) > max(4 * view.spread[SHIFT][0], 1):
            remarks.append("the recorded position disagreed with the pictures, and is corrected")
        if index in adrift and wanted[index]:
            remarks.append(
                "not matched with a photo that should overlap, so merged with it by metadata alone"
            )
        checked.append((photo, remarks))
    return checked
