"""A detector that finds coloured rectangles exactly, and makers of inputs that hold them."""

import json
import os
import signal
import time
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import rasterio
from PIL import Image

from skysift.models.card import Card, Sight
from skysift.models.model import Model
from skysift.pipeline.detector import Detector

RED, BLUE = (230, 20, 20), (20, 20, 230)
_CHANNELS = {"car": 0, "person": 2}


class Rectangles(Detector):
    """A car is red and a person is blue. It is its own engine, behind the real tiling and merging.

    `hook` is called with the number of each tile before it is scored.
    """

    name = "rectangles"

    def __init__(self, hook=None):
        sight = Sight(size=1056, tile=2112, overlap=96)
        card = Card("test", {}, "none", sight, "none", 0.5, 0.5, classes=list(_CHANNELS))
        stored = {name: np.array([channel]) for name, channel in _CHANNELS.items()}
        super().__init__(Model(self.name, card, "0", None, stored), "cpu", "auto", auto=False)
        self.hook, self.calls, self.shapes = hook, 0, set()

    def __reduce__(self):
        return Rectangles, (self.hook,)

    def _route(self, prompt):
        return self.model, self

    def batch_size(self, shape):
        return 1

    def run(self, tiles, text, floor):
        with self._lock:
            self.calls += 1
            self.shapes.add(tiles.shape[2:0:-1])
            if self.hook:
                self.hook(self.calls)
        boxes, logits = [np.zeros(4)], [np.full(len(text), -9.0)]
        for column, channel in enumerate(text[:, 0]):
            low, high = [0, 0, 0], [90, 90, 90]
            low[channel], high[channel] = 150, 255
            mask = cv2.inRange(tiles[0], tuple(low), tuple(high))
            for outline in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
                x, y, width, height = cv2.boundingRect(outline)
                if width * height > 8:
                    boxes.append([x, y, x + width, y + height])
                    logits.append(np.where(np.arange(len(text)) == column, 3.0, -9.0))
        return np.array([boxes], np.float32), np.array([logits], np.float32)


def die_at(count):
    """A hook that kills the process outright, once earlier results have had time to be written."""

    def hook(calls):
        if calls == count:
            time.sleep(0.3)
            os.kill(os.getpid(), signal.SIGKILL)

    return hook


def ground(width, height, seed=0):
    """Grey texture with corners to follow."""
    coarse = np.random.default_rng(seed).integers(95, 190, (height // 8 + 1, width // 8 + 1))
    grey = cv2.resize(coarse.astype(np.uint8), (width, height), interpolation=cv2.INTER_CUBIC)
    return np.dstack([grey] * 3)


def paint(pixels, boxes, colour=RED):
    for x1, y1, x2, y2 in boxes:
        pixels[max(y1, 0) : max(y2, 0), max(x1, 0) : max(x2, 0)] = colour
    return pixels


def write_photo(path, cars=((10, 20, 40, 36),), people=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(paint(paint(ground(128, 96), cars), people, BLUE)).save(path)
    return path


def write_clip(path, frames, times=None, rate=30, rotation=0, options=None):
    """H.264 with a key frame every 12, and B-frames between."""
    frames = list(frames)
    times = times or [Fraction(number) / rate for number in range(len(frames))]
    with av.open(str(path), "w", options=options or {}) as container:
        settings = {"crf": "12", "preset": "superfast", "g": "12", "bf": "2"}
        stream = container.add_stream("h264", rate=rate, options=settings)
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.time_base = stream.cctx.time_base = tick = Fraction(1, 90_000)
        if rotation:
            stream.set_display_rotation(rotation)
        for pixels, moment in zip(frames, times, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = round(moment / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def traffic(count):
    """Frames of a parked car, a moving car and, from the tenth on, a person."""
    for number in range(count):
        pixels = paint(ground(192, 128), [(20, 20, 44, 32), (10 + number, 70, 34 + number, 82)])
        yield paint(pixels, [(150, 20, 160, 30)] if number >= 10 else [], BLUE)


def create_map(path, size, resolution=0.05, crs="EPSG:32633", origin=(500_000, 5e6), **profile):
    """A GeoTIFF, open for writing."""
    grid = rasterio.Affine(resolution, 0, origin[0], 0, -resolution, origin[1])
    profile = {"count": 3, "dtype": "uint8", "tiled": True, "photometric": "rgb", **profile}
    return rasterio.open(path, "w", "GTiff", *size, crs=crs, transform=grid, **profile)


def write_map(path, pixels, **more):
    more = {"count": pixels.shape[2], "dtype": pixels.dtype, **more}
    with create_map(path, pixels.shape[1::-1], **more) as dataset:
        dataset.write(np.moveaxis(pixels, -1, 0))
    return path


def read_output(folder):
    return [json.loads(text) for text in Path(folder, "detections.jsonl").read_bytes().splitlines()]


def boxes_in(lines):
    return sorted(record["box"] for line in lines for record in line.get("detections", ()))
