"""A small survey flight over the rendered scene, with the truth about every car."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skysift.boxes import area
from skysift.demo.camera import Camera, lat_lon, photograph, save_photo
from skysift.demo.scene import METRES_PER_PIXEL, Scene, render_scene
from skysift.errors import UsageError


@dataclass(frozen=True, eq=False)
class Shot:
    """One photo and what is really in it."""

    path: Path
    camera: Camera
    boxes: np.ndarray
    """(n, 4) the box of each car that is at least half in view, clipped to the picture."""
    cars: np.ndarray
    """(n,) which of the flight's cars each box shows."""


@dataclass(frozen=True, eq=False)
class Flight:
    shots: tuple[Shot, ...]
    scene: Scene
    positions: np.ndarray
    """(cars, 2) the latitude and longitude of each of `scene.cars`."""

    @property
    def photos(self) -> list[Path]:
        return [shot.path for shot in self.shots]


def render_flight(
    folder: str | os.PathLike[str],
    *,
    seed: int = 0,
    pitch: float = -90,
    size: tuple[int, int] = (1280, 960),
) -> Flight:
    """Write six overlapping geotagged JPEGs: three flying north, then three flying back.

    `pitch` runs from -90, straight down, to -50. A car in mid-picture is about 60 pixels long.
    """
    if not -90 <= pitch <= -50:
        raise UsageError(f"the rendered flight's pitch runs from -90 to -50 degrees, not {pitch}")
    random = np.random.default_rng([seed, 1])
    stops = [(-9, north, 12) for north in (-10, 3, 16)] + [
        (11, north, 192) for north in (16, 3, -10)
    ]
    cameras = [
        _aim(east, north, yaw + random.uniform(-3, 3), pitch, size) for east, north, yaw in stops
    ]
    east, north = np.abs([camera.footprint() for camera in cameras]).max(axis=(0, 1)) + 1
    scene = render_scene(seed, (east, north))
    shots = []
    for number, camera in enumerate(cameras, 1):
        path = Path(folder) / f"SYNTHETIC_{number:04}.JPG"
        save_photo(path, photograph(scene, camera, random), camera)
        shots.append(Shot(path, camera, *true_boxes(scene, camera)))
    return Flight(
        tuple(shots), scene, np.array([lat_lon(car.east, car.north) for car in scene.cars])
    )


def true_boxes(scene: Scene, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """The boxes of the cars that are at least half in view, and which cars those are."""
    outlines = np.array([camera.project(car.outline()) for car in scene.cars])
    whole = np.concatenate([outlines.min(axis=1), outlines.max(axis=1)], axis=1)
    clipped = whole.clip(0, camera.size * 2)
    seen = np.flatnonzero(area(clipped) >= area(whole) / 2)
    return clipped[seen], seen


def _aim(east: float, north: float, yaw: float, pitch: float, size: tuple[int, int]) -> Camera:
    """A camera that looks at this point from as far away as shows the scene at its own scale."""
    distance = Camera(0, 0, 1, 0, size=size).focal * METRES_PER_PIXEL
    back, height = distance * np.cos(np.radians(pitch)), -distance * np.sin(np.radians(pitch))
    east, north = east - back * np.sin(np.radians(yaw)), north - back * np.cos(np.radians(yaw))
    return Camera(float(east), float(north), round(float(height), 3), round(yaw, 2), pitch, 0, size)
