"""From merged sightings to one record per object."""

import math
from collections.abc import Sequence

import numpy as np

from skysift.geo.earth import to_lat_lon
from skysift.geo.merging import winning_labels
from skysift.geo.objects import GroundObject
from skysift.geo.sightings import merit, weights


def describe(
    sightings: np.ndarray, owners: np.ndarray, labels: Sequence[str], sources: Sequence[str]
) -> list[GroundObject]:
    """An object for each number in `owners`, with ids from 1."""
    weight = weights(sightings)
    share = weight / np.bincount(owners, weight)[owners]
    centres = np.column_stack([np.bincount(owners, share * axis) for axis in sightings["point"].T])
    scatter = np.bincount(owners, share * ((sightings["point"] - centres[owners]) ** 2).sum(axis=1))
    # One flight's GPS and compass err the same way in every photo, so more sightings earn no
    # smaller radius; sightings that disagree earn a larger one.
    errors = np.maximum(np.bincount(owners, share * sightings["error"]), 2 * np.sqrt(scatter))
    lats, lons = (degrees.tolist() for degrees in to_lat_lon(centres))

    winners = winning_labels(sightings, owners)
    ranked = sightings[np.lexsort((-merit(sightings), sightings["label"] != winners, owners))]
    ends = np.bincount(owners).cumsum().tolist()
    objects = []
    for index, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        rows, best = ranked[start:end], ranked[start]
        width, length = sorted(best["sides"].tolist())
        in_video = not math.isnan(best["time"])
        found = GroundObject(
            id=index + 1,
            label=labels[best["label"]],
            score=float(rows["score"][rows["label"] == best["label"]].max()),
            lat=round(lats[index], 8),
            lon=round(lons[index], 8),
            error_m=round(float(errors[index]), 2),
            sightings=int(rows["count"].sum()),
            length_m=round(length, 2),
            width_m=round(width, 2),
            sources=tuple(sources[source] for source in dict.fromkeys(rows["source"].tolist())),
            detection=best["id"],
            box=tuple(best["box"].tolist()),
            time=float(best["time"]) if in_video else None,
            last_seen_s=float(rows["last_seen"][rows["source"] == best["source"]].max())
            if in_video
            else None,
            moving=bool(best["moving"]),
            other_labels=tuple(labels[label] for label in dict.fromkeys(rows["label"].tolist()))[
                1:
            ],
        )
        objects.append(found)
    return objects
