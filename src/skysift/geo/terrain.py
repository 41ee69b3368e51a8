"""Ground heights from an elevation model, and where rays meet them."""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from skysift.errors import UsageError
from skysift.geo.earth import compass, to_lat_lon

if TYPE_CHECKING:
    from rasterio.io import DatasetReader

_BLOCK = 256
# Metres along a ray, in steps of 3%, tried a few at a time so that little of the model is read.
_STAGES = [np.linspace(0, 20, 41), *(np.geomspace(20 * 2**k, 40 * 2**k, 24) for k in range(8))]


class Terrain:
    """An open raster of heights, read block by block. Heights stay in the model's own datum."""

    def __init__(self, dataset: "DatasetReader") -> None:
        from pyproj import CRS, Transformer
        from pyproj.exceptions import ProjError

        if dataset.crs is None or dataset.count > 2:
            raise UsageError(
                f"{dataset.name} is no elevation model: one band of heights with a CRS"
            )
        crs = CRS(dataset.crs)
        self._dataset = dataset
        try:
            self._from_wgs84 = Transformer.from_crs(4326, crs.to_2d(), always_xy=True).transform
        except ProjError as error:
            raise UsageError(f"{dataset.name} has no place on the earth") from error
        self._block = lru_cache(maxsize=128)(self._read_block)
        if unit := (dataset.units[0] or "").lower():
            self._metres = 0.3048 if unit.startswith("f") or "foot" in unit else 1.0
        elif len(crs.axis_info) == 3:
            self._metres = crs.axis_info[2].unit_conversion_factor
        elif "foot" in crs.axis_info[0].unit_name:
            raise UsageError(
                f"{dataset.name} is mapped in feet and does not say whether its heights are too: "
                "set the band's unit, as with gdal_edit -units ft"
            )
        else:
            self._metres = 1.0

    def heights(self, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
        """Interpolated between cell centres; NaN where the model has no value."""
        x, y = self._from_wgs84(lon.ravel(), lat.ravel())
        cells = np.reshape(~self._dataset.transform, (3, 3))[:2] @ [x, y, np.ones(lat.size)]
        size = np.array([[self._dataset.width], [self._dataset.height]])
        inside = np.flatnonzero(((cells >= 0) & (cells <= size)).all(axis=0))
        corner, share = np.divmod((cells[:, inside] - 0.5).clip(0, size - 1), 1)
        blocks, (column, row) = np.divmod(corner.astype(int), _BLOCK)
        found = np.full(lat.size, np.nan)
        keys = blocks[0] << 32 | blocks[1]
        for key in np.unique(keys).tolist():
            here = keys == key
            block, c, r = self._block(*divmod(key, 1 << 32)), column[here], row[here]
            across, down = share[:, here]
            upper, lower = (
                block[k, c] + across * (block[k, c + 1] - block[k, c]) for k in (r, r + 1)
            )
            found[inside[here]] = upper + down * (lower - upper)
        return found.reshape(lat.shape)

    def drops(self, origin: np.ndarray, level: float, rays: np.ndarray) -> np.ndarray:
        """How far below a camera at height `level` each north-east-down ray first meets ground."""
        rays = rays / np.linalg.norm(rays, axis=1, keepdims=True)
        sideways, drops = rays[:, :2] @ compass(origin), np.full(len(rays), np.nan)
        waiting = np.flatnonzero(np.isfinite(rays[:, 2]))
        for steps in _STAGES:
            if not waiting.size:
                break
            depths = rays[waiting, 2:] * steps
            ground = self.heights(*to_lat_lon(origin + sideways[waiting, None] * steps[:, None]))
            clear = level - depths - ground
            hit = (clear <= 0).any(axis=1)
            # A ray that starts under ground, or comes out of a hole in the model, stays NaN.
            rows, after = np.nonzero(
                (np.cumsum(clear <= 0, axis=1) == 1)[:, 1:]
                & (clear[:, :-1] > 0)
                & (clear[:, 1:] <= 0)
            )
            above, below = clear[rows, after], clear[rows, after + 1]
            span = depths[rows, after + 1] - depths[rows, after]
            drops[waiting[rows]] = depths[rows, after] + span * above / (above - below)
            waiting = waiting[~hit]
        return drops

    def _read_block(self, across: int, down: int) -> np.ndarray:
        """With one more row and column, so that interpolation never needs a second block."""
        dataset = self._dataset
        window = tuple(
            (index * _BLOCK, min((index + 1) * _BLOCK + 1, side))
            for index, side in ((down, dataset.height), (across, dataset.width))
        )
        try:
            cells = dataset.read(1, window=window, masked=True).astype(float).filled(np.nan)
        except OSError as error:  # rasterio's own text only points to the cause
            raise UsageError(
                f"{dataset.name} is damaged or cut short: {error.__cause__ or error}"
            ) from error
        cells = (cells * dataset.scales[0] + dataset.offsets[0]) * self._metres
        cells[cells < -1000] = np.nan  # -9999 and the like, where the file does not declare them
        return np.pad(cells, (0, 1), mode="edge")
