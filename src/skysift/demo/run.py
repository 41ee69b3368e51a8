"""The whole job on a rendered flight, checked against the flight's truth."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pyproj import Geod

from skysift.demo.flight import render_flight
from skysift.errors import UsageError
from skysift.files import write_text
from skysift.jobs.detect import Progress, detect_files
from skysift.jobs.summary import Summary

_MARKER = "SYNTHETIC.txt"
_NEAR = 1.0  # Metres. A point this close to a car's centre has found it.


@dataclass(frozen=True)
class Demo:
    """What the job found, beside what was rendered."""

    summary: Summary
    photos: int
    cars: int
    """The rendered cars that are at least half in view in some photo."""
    errors: np.ndarray
    """For each of them that was found, the metres from its centre to its point."""
    strays: int
    """Points that are not the nearest to any rendered car."""


def run_demo(
    out: str | Path = "skysift-demo",
    *,
    model: str | Path = "auto",
    progress: Progress = lambda stage, done, total: None,
) -> Demo:
    """Render a synthetic flight into `out/flight`, and map its cars into `out/results`."""
    out = Path(out)
    if any(out.glob("[!.]*")) and not (out / _MARKER).is_file():
        raise UsageError(f"{out} is not empty and holds no demo: choose another folder")
    write_text(out / _MARKER, "Everything here comes from a flight that Skysift rendered.\n")
    flight = render_flight(out / "flight")
    summary = detect_files(
        flight.photos,
        "car",
        out / "results",
        model=model,
        formats=["kml", "csv"],
        draw=True,
        overwrite=True,
        progress=progress,
    )
    points = np.array([(found.lat, found.lon) for found in summary.located.objects]).reshape(-1, 2)
    cars, places = np.broadcast_arrays(flight.positions[:, None], points)
    metres = Geod(ellps="WGS84").inv(cars[..., 1], cars[..., 0], places[..., 1], places[..., 0])[2]
    nearest = metres.min(1, initial=np.inf)
    in_view = np.unique(np.concatenate([shot.cars for shot in flight.shots]))
    errors = nearest[in_view][nearest[in_view] < _NEAR]
    strays = len(points) - int((nearest < _NEAR).sum())
    return Demo(summary, len(flight.shots), len(in_view), errors, strays)
