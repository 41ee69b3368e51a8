"""A flat piece of made-up ground: two roads, a car park, grass, trees and cars."""

from dataclasses import dataclass

import cv2
import numpy as np

from skysift.demo.cars import PAINTS, SPRITE_METRES, Car, sprite

METRES_PER_PIXEL = 0.075
_SHADOW = np.array([0.45, 0.3])  # metres east and north, for something as tall as a car
_BAY = 2.8
_ROWS = (4.0, 16.0)
_PARK = (-22.0, 1.0, -22.0 + 11 * _BAY, 19.0)
_FAR = 1000.0
# West, south, east and north edges in metres.
_PAVED = ((-_FAR, -13.0, _FAR, -5.0), (19.0, -_FAR, 27.0, _FAR), _PARK, (8.0, 6.8, 20.0, 13.2))

Rectangle = tuple[float, float, float, float]


@dataclass(frozen=True, eq=False)
class Scene:
    pixels: np.ndarray
    """The ground from straight above, north up, with the origin at the centre."""
    cars: tuple[Car, ...]

    @property
    def to_pixels(self) -> np.ndarray:
        """The 3x3 matrix from metres east and north to pixel indices."""
        height, width = self.pixels.shape[:2]
        scale = 1 / METRES_PER_PIXEL
        return np.array([[scale, 0, (width - 1) / 2], [0, -scale, (height - 1) / 2], [0, 0, 1]])

    def place(self, east: float, north: float) -> tuple[int, int]:
        column, row, _ = self.to_pixels @ [east, north, 1]
        return round(column), round(row)


def render_scene(seed: int = 0, reach: tuple[float, float] = (70, 60)) -> Scene:
    """The ground within `reach` metres east and north of the origin. The seed sets the cars."""
    random = np.random.default_rng(seed)
    cars = _place_cars(random)
    width, height = (2 * round(max(metres, 45) / METRES_PER_PIXEL) for metres in reach)
    scene = Scene(_grass(random, width, height), cars)
    _pave(scene, random)
    _weather(scene, random)
    _plant(scene, random)
    for car in cars:
        _park(scene, car)
    return scene


def _place_cars(random: np.random.Generator) -> tuple[Car, ...]:
    spots = [(-17.0, -11.0, 90), (6.0, -11.0, 90), (-4.0, -7.0, 270), (25, 3.0, 0), (21, 18.0, 180)]
    for north in _ROWS:
        for bay in sorted(random.choice(11, 6, replace=False)):
            spots.append((_PARK[0] + (bay + 0.5) * _BAY, north, int(random.choice([0, 180]))))
    paints = random.permutation(len(spots)) % len(PAINTS)
    return tuple(
        Car(
            east=float(east + random.uniform(-0.12, 0.12)),
            north=north + random.uniform(-0.3, 0.3),
            heading=heading + random.uniform(-2.5, 2.5),
            length=random.uniform(4.2, 4.8),
            width=random.uniform(1.8, 1.92),
            paint=PAINTS[paint],
            hatchback=random.random() < 0.4,
        )
        for (east, north, heading), paint in zip(spots, paints, strict=True)
    )


def _noise(random: np.random.Generator, width: int, height: int, *grains: float) -> np.ndarray:
    """Smooth noise of about unit spread, with blotches of each size in pixels, coarsest first."""
    total = np.zeros((1, 1), np.float32)
    for grain in grains:
        layer = random.standard_normal(
            (int(height / grain) + 2, int(width / grain) + 2), np.float32
        )
        total = layer + cv2.resize(total, layer.shape[::-1], interpolation=cv2.INTER_CUBIC)
    return cv2.resize(total / len(grains) ** 0.5, (width, height))


def _shades(noise: np.ndarray, *stops: tuple[int, int, int]) -> np.ndarray:
    """Colour noise along a ramp through the given colours."""
    levels = np.linspace(0, len(stops) - 1, 256)
    ramp = np.stack([np.interp(levels, range(len(stops)), band) for band in np.transpose(stops)], 1)
    index = cv2.convertScaleAbs(np.maximum(noise, -2.8), alpha=45, beta=128)
    return cv2.applyColorMap(index, ramp.astype(np.uint8)[:, None])


def _grass(random: np.random.Generator, width: int, height: int) -> np.ndarray:
    noise = _noise(random, width, height, 220, 90, 30, 11, 5, 2)
    return _shades(
        noise, (58, 80, 44), (82, 106, 56), (102, 120, 68), (126, 132, 84), (160, 146, 112)
    )


def _region(scene: Scene, rectangle: Rectangle, margin: float = 0) -> np.ndarray:
    west, south, east, north = rectangle
    left, top = scene.place(west - margin, north + margin)
    right, bottom = scene.place(east + margin, south - margin)
    return scene.pixels[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]


def _pave(scene: Scene, random: np.random.Generator) -> None:
    concrete, asphalt = ((150, 147, 138), (190, 186, 176)), ((92, 93, 97), (124, 124, 125))
    for margin, colours in ((1.3, concrete), (0.12, ((60, 60, 60), (110, 110, 106))), (0, asphalt)):
        for rectangle in _PAVED:
            region = _region(scene, rectangle, margin)
            noise = _noise(random, region.shape[1], region.shape[0], 80, 25, 7, 2)
            region[:] = _shades(noise, *colours)

    lines: list[Rectangle] = []
    for start in np.arange(-198.0, 200, 6).tolist():
        if not 11 < start < 28:
            lines.append((start, -9, start + 3, -9))
        if not -17 < start < -4:
            lines.append((23, start, 23, start + 3))
    for north in _ROWS:
        for east in (_PARK[0] + bay * _BAY for bay in range(1, 11)):
            lines.append((east, north - 2.6, east, north + 2.6))
    lines += [(14.5, north, 17.5, north + 0.3) for north in np.arange(-12.4, -5.5, 0.92).tolist()]
    for line in lines:
        _region(scene, line, 0.075)[:] = (214, 213, 206)


def _weather(scene: Scene, random: np.random.Generator) -> None:
    """Stones and stains, which give photo matching something to hold on to."""
    height, width = scene.pixels.shape[:2]
    count = width * height // 1500
    spots = random.integers([0, 0, 1, 1, 0], [width, height, 5, 3, 180], (count, 5)).tolist()
    for (x, y, long, short, angle), gain in zip(
        spots, random.normal(0.96, 0.14, count), strict=True
    ):
        colour = (scene.pixels[y, x] * gain).tolist()
        cv2.ellipse(scene.pixels, (x, y), (long, short), angle, 0, 360, colour, cv2.FILLED)


def _plant(scene: Scene, random: np.random.Generator) -> None:
    reach = np.array(scene.pixels.shape[1::-1]) * METRES_PER_PIXEL / 2 - 8
    crowns = [_crown(random, radius) for radius in (1.2, 1.8, 2.4, 2.9, 3.4, 3.9)]
    for east, north in random.uniform(-reach, reach, (int(reach.prod() / 28), 2)):
        colours, cover = crowns[random.integers(len(crowns))]
        gap = len(cover) * METRES_PER_PIXEL / 2 + 1
        if any(w - gap < east < e + gap and s - gap < north < n + gap for w, s, e, n in _PAVED):
            continue
        _blend(scene, np.array([east, north]) + _SHADOW * gap / 2, 0, cover * 0.5)
        _blend(scene, np.array([east, north]), colours * random.uniform(0.85, 1.15), cover)


def _crown(random: np.random.Generator, radius: float) -> tuple[np.ndarray, np.ndarray]:
    side = 2 * round(1.25 * radius / METRES_PER_PIXEL)
    axis = np.linspace(-1.25, 1.25, side, dtype=np.float32)
    leaves = _noise(random, side, side, 14, 6, 2.5)
    height = 1 - np.hypot(axis, axis[:, None]) + 0.08 * leaves
    light = 0.8 * leaves + 1.2 * height - 0.9 * axis + 0.6 * axis[:, None] - 0.3
    colours = _shades(light, (16, 30, 18), (50, 80, 38), (112, 142, 66))
    return colours.astype(np.float32), (height * 14).clip(0, 1)


def _park(scene: Scene, car: Car) -> None:
    side = round(SPRITE_METRES / METRES_PER_PIXEL)
    colours, cover = (
        cv2.resize(layer, (side, side), interpolation=cv2.INTER_AREA) for layer in sprite(car)
    )
    centre = np.array([car.east, car.north])
    _blend(scene, centre + _SHADOW, 0, cv2.GaussianBlur(cover, (0, 0), 1.1) * 0.52)
    _blend(scene, centre, 0, cv2.GaussianBlur(cover, (0, 0), 2) * 0.6)
    _blend(scene, centre, colours / np.maximum(cover, 1e-3)[..., None], cover)


def _blend(
    scene: Scene, centre: np.ndarray, colours: np.ndarray | float, cover: np.ndarray
) -> None:
    side = len(cover)
    left, top = (round(value - (side - 1) / 2) for value in (scene.to_pixels @ [*centre, 1])[:2])
    behind = scene.pixels[top : top + side, left : left + side]
    behind[:] = behind + (colours - behind.astype(np.float32)) * cover[..., None]
