"""Painting one car as seen from above."""

from dataclasses import dataclass

import cv2
import numpy as np

PAINTS = (
    *((238, 238, 236), (182, 186, 192), (176, 28, 32), (30, 62, 140), (232, 232, 226)),
    *((38, 40, 46), (200, 202, 204), (120, 24, 34), (70, 110, 165), (222, 180, 40)),
)
SPRITE_METRES = 6.0
_SIDE = 240  # pixels: several times finer than the ground, so that edges come out smooth
_GLASS = (26, 33, 42)


@dataclass(frozen=True)
class Car:
    east: float
    north: float
    heading: float
    """Degrees clockwise from north."""
    length: float
    width: float
    paint: tuple[int, int, int]
    hatchback: bool

    def outline(self) -> np.ndarray:
        """(n, 2) east and north of points around the body."""
        return self.turn(_body()) + np.array([self.east, self.north])

    def turn(self, shape: np.ndarray) -> np.ndarray:
        """From forward and right, each -1 to 1 across the body, to metres east and north."""
        sin, cos = np.sin(np.radians(self.heading)), np.cos(np.radians(self.heading))
        return (shape * [self.length / 2, self.width / 2]) @ np.array([[sin, cos], [cos, -sin]])


def sprite(car: Car) -> tuple[np.ndarray, np.ndarray]:
    """The car's colours and its coverage from 0 to 1, north up, centred, `SPRITE_METRES` square."""
    colours = np.zeros((_SIDE, _SIDE, 3), np.float32)
    cover = np.zeros((_SIDE, _SIDE), np.float32)
    paint = np.array(car.paint, float)

    def fill(shape: np.ndarray | list[tuple[float, float]], colour: np.ndarray | tuple) -> None:
        points = car.turn(np.array(shape)) * [1, -1] * _SIDE / SPRITE_METRES + (_SIDE - 1) / 2
        corners = [(points * 16).round().astype(np.int32)]
        cv2.fillPoly(colours, corners, [float(value) for value in colour], shift=4)
        cv2.fillPoly(cover, corners, 1.0, shift=4)

    for side in (-1, 1):  # tyres, which the body all but hides
        for axle in (-0.58, 0.6):
            fill(_rounded(0.14, 0.14, (axle, side * 0.88)), (18, 18, 18))
    for inset, light in ((1.0, 0.5), (0.93, 0.74), (0.85, 0.9), (0.72, 1.0), (0.45, 1.04)):
        fill(_body() * [0.86 + 0.14 * inset, inset], paint * light)

    rear, roof_rear = (-0.88, -0.68) if car.hatchback else (-0.7, -0.42)
    fill(_panel(rear, 0.5, 0.86, 0.09), paint * 0.8)
    fill(_screen(0.16, 0.65, 0.42, 0.79, 0.11), np.add(_GLASS, (10, 16, 22)))
    fill(_screen(roof_rear, 0.6, rear + 0.06, 0.7, -0.06), _GLASS)
    for side in (-1, 1):
        windows = [(0.35, 0.87), (0.11, 0.69), (roof_rear + 0.06, 0.68), (rear + 0.14, 0.86)]
        fill([(along, side * across) for along, across in windows], _GLASS)
        fill(_rounded(0.02, 0.11, (-0.13, side * 0.78)), paint * 0.7)
        fill(_rounded(0.04, 0.14, (0.3, side * 1.07)), paint * 0.85)
        fill(
            [(0.95, side * 0.42), (0.89, side * 0.48), (0.78, side * 0.84), (0.88, side * 0.77)],
            (215, 222, 228),
        )
        fill(
            [
                (-0.98, side * 0.42),
                (-0.93, side * 0.45),
                (-0.85, side * 0.86),
                (-0.93, side * 0.78),
            ],
            (150, 22, 22),
        )
        fill(
            [(0.54, side * 0.6), (0.54, side * 0.55), (0.88, side * 0.36), (0.88, side * 0.4)],
            paint * 0.86,
        )
    fill(_panel(roof_rear, 0.2, 0.62, 0.04), paint * 1.02 + 6)
    fill(_panel(roof_rear + 0.06, 0.14, 0.42, 0.03), paint * 1.05 + 12)
    if not car.hatchback:
        fill(_rounded(0.085, 0.4, (0.0, 0.0)), _GLASS)

    sunward = np.linspace(1.22, 0.78, _SIDE, dtype=np.float32)
    colours *= sunward[None, :, None]
    return colours.clip(0, 255), cover


def _rounded(along: float, across: float, centre: tuple[float, float]) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return np.sign(circle) * np.abs(circle) ** [0.36, 0.36] * [along, across] + centre


def _body() -> np.ndarray:
    return _rounded(1, 1, (0, 0))


def _panel(rear: float, front: float, half: float, bulge: float) -> np.ndarray:
    """A strip along the car with curved ends."""
    return np.concatenate(
        [_arc(front - bulge, half, bulge), _arc(rear + bulge, half, -bulge)[::-1]]
    )


def _screen(top: float, top_half: float, foot: float, foot_half: float, bulge: float) -> np.ndarray:
    return np.concatenate([_arc(top, top_half, bulge / 3), _arc(foot, foot_half, bulge)[::-1]])


def _arc(along: float, half: float, bulge: float) -> np.ndarray:
    across = np.linspace(-1, 1, 11)
    return np.stack([along + bulge * (1 - across**2), half * across], axis=1)
