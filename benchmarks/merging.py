"""How the time to place and merge a survey grows with its size, and how right the result is.

    python benchmarks/merging.py [PHOTOS...]

Each survey is rendered as real JPEGs, whose metadata is as poor as a consumer drone's and has the
yaw of every tenth flight line 180 degrees off. The boxes stand in for a detector's: rows of parked
cars, each missed in one photo in five.
"""

import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from pyproj import Geod

from skysift import LocateOptions, locate_run
from skysift.demo.camera import Camera, photograph, save_photo
from skysift.demo.flight import render_flight
from skysift.demo.scene import METRES_PER_PIXEL, Scene, render_scene

SIZE, HEIGHT = (480, 360), 40
ALONG, ACROSS = 10, 24  # metres between photos: 73% forward and 51% side overlap
BAY, ROW = 2.8, 18
CAR = np.array([[-0.9, -2.2], [-0.9, 2.2], [0.9, -2.2], [0.9, 2.2]])


def cameras(count, random):
    per_line = round((count * ACROSS / ALONG) ** 0.5)
    for index in range(count):
        line, step = divmod(index, per_line)
        north = ALONG * (per_line - 1 - step if line % 2 else step)
        yield line, Camera(ACROSS * line, north, HEIGHT, random.normal(180 * line, 2), size=SIZE)


def sightings(camera, random):
    bay, row = round(camera.east / BAY), round(camera.north / ROW)
    cars = np.mgrid[bay - 10 : bay + 11, row - 2 : row + 3].reshape(2, -1).T
    corners = camera.project((cars[:, None] * [BAY, ROW] + CAR).reshape(-1, 2)).reshape(-1, 4, 2)
    boxes = np.hstack([corners.min(axis=1), corners.max(axis=1)]) + random.normal(
        0, 1, (len(cars), 4)
    )
    centres = corners.mean(axis=1)
    seen = ((centres > 0) & (centres < SIZE)).all(axis=1) & (random.random(len(cars)) < 0.8)
    return [
        {"label": "car", "score": 0.8, "box": box, "car": car}
        for box, car in zip(
            boxes[seen].clip(0, SIZE * 2).tolist(), cars[seen].tolist(), strict=True
        )
    ]


def write_survey(folder, count):
    random = np.random.default_rng(0)
    # The ground repeats, but too far apart for any two compared photos to share a repeat.
    tile = render_scene(0, (90, 90)).pixels
    scene, period = Scene(np.tile(tile, (2, 2, 1)), ()), len(tile) * METRES_PER_PIXEL
    (folder / "run.json").write_text(json.dumps({"directory": str(folder)}))
    with (folder / "detections.jsonl").open("w") as file:
        for index, (line, camera) in enumerate(cameras(count, random)):
            east, north = np.array([camera.east, camera.north]) % period - period / 2
            pixels = photograph(scene, replace(camera, east=east, north=north), random)
            errors = {"east": 1.5, "north": 1.5, "height": 1, "yaw": 3, "pitch": 1}
            recorded = {name: random.normal(getattr(camera, name), errors[name]) for name in errors}
            recorded["yaw"] += 180 * (line % 10 == 1)
            save_photo(folder / f"{index}.jpg", pixels, replace(camera, **recorded))
            found = [
                box | {"id": f"{index}-{n}"} for n, box in enumerate(sightings(camera, random))
            ]
            file.write(json.dumps({"source": f"{index}.jpg", "detections": found}) + "\n")


def measure(count):
    with tempfile.TemporaryDirectory() as name:
        folder, reached = Path(name), {}
        write_survey(folder, count)
        start = time.perf_counter()
        summary = locate_run(
            folder,
            LocateOptions(crops=False),
            progress=lambda stage, done, total: reached.update({stage: time.perf_counter()}),
        )
        total, matching = time.perf_counter() - start, reached["Matching photos"] - start
        lines = map(json.loads, (folder / "detections.jsonl").read_text().splitlines())
        pairs = {(tuple(box["car"]), box["object"]) for line in lines for box in line["detections"]}
    return (
        f"| {count:,} | {summary.located:,} | {matching:.1f} s | {total - matching:.1f} s "
        f"| {1000 * total / count:.0f} ms | {len({car for car, _ in pairs}):,} "
        f"| {len(summary.objects):,} | {len(pairs) - len(summary.objects)} |"
    )


def worst_miss(pitch):
    """Metres from the truth on the demo's flight, given its true boxes and poses."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        flight = render_flight(folder, pitch=pitch)
        (folder / "run.json").write_text("{}")
        with (folder / "detections.jsonl").open("w") as file:
            for shot in flight.shots:
                found = [
                    {"label": "car", "score": 1, "box": box, "id": ""}
                    for box in shot.boxes.tolist()
                ]
                file.write(json.dumps({"source": str(shot.path), "detections": found}) + "\n")
        places = np.array([(found.lon, found.lat) for found in locate_run(folder).objects])
    misses = Geod(ellps="WGS84").inv(*places.T, *flight.positions.T[::-1])[2]
    return f"Pitch {pitch}: {len(places)} objects, the worst {misses.max():.2f} m from its car"


if __name__ == "__main__":
    print(worst_miss(-90), worst_miss(-60), sep="\n")  # this also loads the libraries
    print("| Photos | Boxes | Matching | The rest | Per photo | Cars | Objects | Mix-ups |")
    print("|---:" * 8 + "|")
    for photos in sys.argv[1:] or (200, 2000):
        print(measure(int(photos)), flush=True)
