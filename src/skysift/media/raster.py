"""Orthophotos, read window by window as 8-bit RGB."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import rasterio
from rasterio.enums import Resampling
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from skysift.errors import InputError
from skysift.media.bands import Stretch, choose_stretch, read_bands, to_rgb
from skysift.media.headers import open_raster, photo_size
from skysift.media.photos import MAX_PIXELS

Window: TypeAlias = tuple[int, int, int, int]  # x1, y1, x2, y2 in the raster's pixels.

MAX_SIDE = 1_000_000
# Bytes of decoded data that GDAL keeps. A striped file decodes whole rows for any window, and
# they must stay until the last window of the row has been read.
_TILED_CACHE, _STRIPED_CACHE = 64 << 20, 640 << 20
_STRETCH_SIDE = 1024
_LOWEST_DATA = -9999  # This and anything below it fills the margins of float rasters.


def is_map(path: str | os.PathLike[str]) -> bool:
    """Whether a TIFF is read by window: it is georeferenced, or too large to be a photo."""
    try:
        width, height = photo_size(path)
        with open_raster(path) as dataset:
            return not dataset.transform.is_identity or width * height > MAX_PIXELS
    except InputError:
        return False  # Reading it as a photo will say what is wrong.


class Raster:
    """An open map. `nodata` and `bands` add to, and take the place of, what the file declares."""

    def __init__(
        self, dataset: DatasetReader, nodata: float | None, bands: Sequence[int] | None
    ) -> None:
        self._dataset, self._nodata, self._bands = dataset, nodata, bands
        self.size: tuple[int, int] = dataset.width, dataset.height
        self.striped = dataset.block_shapes[0][1] >= dataset.width
        self._empty: dict[tuple[range, range], bool] = {}  # A row of windows shares its strips.
        if max(self.size) > MAX_SIDE:
            raise InputError(f"the map is past the limit of {MAX_SIDE:,} pixels a side")
        if math.prod(dataset.block_shapes[0]) > MAX_PIXELS:
            raise InputError(
                f"the map is stored in pieces past the limit of {MAX_PIXELS // 10**6} megapixels; "
                "save it with gdal_translate -co TILED=YES"
            )
        if bands and max(bands) > dataset.count:
            raise InputError(f"there is no band {max(bands)}: the map has {dataset.count}")
        if "complex" in dataset.dtypes[0]:
            raise InputError("the map holds complex numbers, not a picture")

    def resolution(self) -> tuple[float, float] | None:
        """The metres on the ground that a pixel in the middle covers, across and down.

        Measured on the ellipsoid, since a map's own units may be degrees, feet, or metres that
        Mercator has stretched.
        """
        from pyproj import Geod, Transformer
        from pyproj.exceptions import ProjError

        dataset = self._dataset
        if not dataset.crs or dataset.transform.is_identity:
            return None
        columns, rows = np.array([[0, 1, 0], [0, 0, 1]]) + np.array(self.size)[:, None] / 2
        grid = np.reshape(dataset.transform, (3, 3))
        try:
            convert = Transformer.from_crs(dataset.crs, 4326, always_xy=True)
            lon, lat = convert.transform(*(grid @ [columns, rows, np.ones(3)])[:2])
        except ProjError:
            return None
        across, down = Geod(ellps="WGS84").inv(lon[[0, 0]], lat[[0, 0]], lon[1:], lat[1:])[2]
        return (float(across), float(down)) if 0 < across * down < math.inf else None

    def rows_at_once(self) -> int:
        """The tallest row of windows that can be read without decoding anything twice."""
        dataset = self._dataset
        row_bytes = dataset.width * (dataset.count * np.dtype(dataset.dtypes[0]).itemsize + 1)
        return int(0.8 * _STRIPED_CACHE / row_bytes) if self.striped else dataset.height

    def stretch(self) -> Stretch | None:
        """One for the whole map, so that no seam shows. None where the samples have 8 bits."""
        width, height = self.size
        if self._dataset.dtypes[0] == "uint8":
            return None
        shape = min(height, _STRETCH_SIDE), min(width, _STRETCH_SIDE)
        samples, valid = self._samples(out_shape=shape)
        if samples.dtype == np.uint8:  # A palette's colours.
            return None
        # Margins are often black or white without the file saying so.
        white = np.iinfo(samples.dtype).max if samples.dtype.kind in "iu" else np.inf
        valid &= samples.any(axis=2) & (samples != white).any(axis=2)
        return choose_stretch(samples, valid)

    def read(
        self, window: Window, size: tuple[int, int], stretch: Stretch | None
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """The window as RGB of this width and height, and which pixels are valid.

        None if it is all margin, or all one colour.
        """
        if self._never_written(window):
            return None
        left, top, right, bottom = window
        method = Resampling.average if size[0] < right - left else Resampling.bilinear
        where = {"window": ((top, bottom), (left, right)), "out_shape": size[::-1]}
        samples, valid = self._samples(**where, resampling=method)
        planes = np.moveaxis(samples, -1, 0)
        if not valid.any() or all(plane.min() == plane.max() for plane in planes):
            return None
        return to_rgb(samples, stretch, None if valid.all() else valid), valid

    def overview(self, side: int, stretch: Stretch | None) -> np.ndarray:
        """The whole map as RGB, shrunk to at most `side` pixels."""
        zoom = min(side / max(self.size), 1)
        shape = tuple(max(round(length * zoom), 1) for length in self.size[::-1])
        samples, valid = self._samples(out_shape=shape)
        return to_rgb(samples, stretch, valid)

    def _samples(self, **where: Any) -> tuple[np.ndarray, np.ndarray]:
        with _plain_errors():
            samples, valid = read_bands(self._dataset, **where)
            if self._bands:
                samples = np.moveaxis(self._dataset.read(list(self._bands), **where), 0, -1)
        if self._nodata is not None:
            valid &= (samples != self._nodata).any(axis=2)
        if samples.dtype.kind in "if":
            valid &= (samples > _LOWEST_DATA).any(axis=2)  # NaN fails this too.
        return samples, valid

    def _never_written(self, window: Window) -> bool:
        """Whether a sparse file stores nothing here, which its index tells without decoding."""
        dataset, (left, top, right, bottom) = self._dataset, window
        down, across = dataset.block_shapes[0]
        # GDAL shows a file of one huge strip as single rows, and its index has only the first.
        if self.striped and self._stored(0, 0) and not self._stored(0, 1):
            return False
        rows = range(top // down, (bottom - 1) // down + 1)
        columns = range(left // across, (right - 1) // across + 1)
        if (rows, columns) not in self._empty:
            self._empty[rows, columns] = not any(self._stored(x, y) for y in rows for x in columns)
        return self._empty[rows, columns]

    def _stored(self, column: int, row: int) -> bool:
        tag, dataset = f"BLOCK_OFFSET_{column}_{row}", self._dataset
        return any(dataset.get_tag_item(tag, "TIFF", bidx=band) for band in dataset.indexes)


@contextmanager
def open_map(
    path: str | os.PathLike[str], nodata: float | None = None, bands: Sequence[int] | None = None
) -> Iterator[Raster]:
    """An `InputError` gives the cause of any failure to read, without the name."""
    with _plain_errors(), open_raster(path) as dataset:
        raster = Raster(dataset, nodata, bands)
        with rasterio.Env(GDAL_CACHEMAX=_STRIPED_CACHE if raster.striped else _TILED_CACHE):
            yield raster


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except RasterioError as error:
        raise InputError(f"the map is damaged or cut short: {error.__cause__ or error}") from error
