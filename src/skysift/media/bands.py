"""Samples of any depth and band layout to 8-bit RGB."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from rasterio.io import DatasetReader

_SAMPLES = 250_000
_FULL_SCALES = (1, 255, 1023, 4095, 16383, 65535)


class Stretch(NamedTuple):
    """The sample values that become black and white, shared by all bands to keep the colours."""

    low: float
    high: float


def choose_stretch(samples: np.ndarray, valid: np.ndarray | None = None) -> Stretch:
    """The stretch for (height, width, bands) samples, judged from the valid pixels alone."""
    step = max(1, int((samples.shape[0] * samples.shape[1] / _SAMPLES) ** 0.5))
    values = samples[::step, ::step]
    if valid is not None:
        values = values[valid[::step, ::step]]
    values = values[np.isfinite(values)].astype(np.float64)
    if not values.size:
        return Stretch(0, 1)
    low, high = np.percentile(values, [0.1, 99.9]).tolist()
    if low == high:
        low, high = values.min().item(), values.max().item()
    # An ordinary photo fills much of its 8, 10, 12, 14 or 16 bits, and must look like its 8-bit
    # copy. Only a narrow range, such as a thermal camera's, is spread out.
    full = next((scale for scale in _FULL_SCALES if high <= scale), None)
    if full and low >= 0 and (high - low >= full / 5 or high == low):
        return Stretch(0, full)
    return Stretch(low, high if high > low else low + 1)


def to_rgb(
    samples: np.ndarray, stretch: Stretch | None, valid: np.ndarray | None = None
) -> np.ndarray:
    """One or three bands as uint8 RGB, black outside `valid`. Only uint8 needs no stretch."""
    pixels = np.empty((*samples.shape[:2], 3), np.uint8)
    if stretch is None:
        pixels[:] = samples
    else:
        gain = 255 / (stretch.high - stretch.low)
        for top in range(0, len(samples), 128):  # in strips, so that the floats stay small
            strip = (samples[top : top + 128].astype(np.float32) - stretch.low) * gain
            pixels[top : top + 128] = np.nan_to_num(strip.clip(0, 255).round(), copy=False)
    if valid is not None:
        pixels[~valid] = 0
    return pixels


def colour_bands(dataset: "DatasetReader") -> list[int]:
    """The numbers of a raster's red, green and blue bands, or of its one grey or palette band."""
    roles = [role.name for role in dataset.colorinterp]
    for names in (roles, [(text or "").lower() for text in dataset.descriptions]):
        if {"red", "green", "blue"} <= set(names):
            return [names.index(name) + 1 for name in ("red", "green", "blue")]
    bands = [number for number, role in enumerate(roles, 1) if role != "alpha"]
    return bands[:3] if len(bands) >= 3 else bands[:1]


def read_bands(dataset: "DatasetReader", **where: object) -> tuple[np.ndarray, np.ndarray]:
    """(height, width, 1 or 3) samples with any palette applied, and which pixels are valid.

    `where` goes to rasterio's `read`: a `window`, say.
    """
    bands = colour_bands(dataset)
    samples = np.moveaxis(dataset.read(bands, **where), 0, -1)
    valid = dataset.read_masks(bands, **where).any(axis=0)
    roles = [role.name for role in dataset.colorinterp]
    if "alpha" in roles:  # GDAL's own mask heeds alpha only as the second or fourth band
        valid &= dataset.read(roles.index("alpha") + 1, **where) > 0
    if roles[bands[0] - 1] == "palette":
        colours = dataset.colormap(bands[0])
        table = np.array([colours[index] for index in range(len(colours))], np.uint8)
        samples = table[:, :3].take(samples[..., 0], axis=0, mode="clip")
    return samples, valid
