"""A user's polygons, and which objects lie in them."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyogrio
import shapely
from pyproj import Transformer
from pyproj.exceptions import ProjError

from skysift.errors import UsageError
from skysift.geo.objects import GroundObject

Areas = dict[str, shapely.Geometry]


def read_areas(path: Path) -> Areas:
    """Polygons in longitude and latitude, by name, from any layer of any file that GDAL reads."""
    areas: Areas = {}
    try:
        with warnings.catch_warnings(action="ignore"):  # GDAL's remarks on things it can mend
            source = str(Path(path).absolute())
            if {"!", ";"} & set(source):  # pyogrio would take it apart as an address
                source = f"/vsisubfile/0,{source}"
            layers = [
                pyogrio.raw.read(source, layer=index, force_2d=True)
                for index in range(len(pyogrio.list_layers(source)))
            ]
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, UnicodeError) as error:
        raise UsageError(
            f"cannot read {path} as GeoJSON, KML, GeoPackage or a shapefile in UTF-8"
        ) from error
    for about, _, geometries, columns in layers:
        if geometries is None:
            continue
        names = {
            name.lower(): column for name, column in zip(about["fields"], columns, strict=True)
        }.get("name")
        with np.errstate(invalid="ignore"):
            shapes = shapely.from_wkb(geometries, on_invalid="fix")
        for row, shape in enumerate(shapes):
            if shape is None:  # passing over it would drop its objects from the count
                raise UsageError(f"feature {row + 1} of {path} has no readable coordinates")
            parts = [part for part in shapely.get_parts(shape) if shapely.get_dimensions(part) == 2]
            if not parts:
                continue
            name = str(names[row]) if names is not None and names[row] else f"area {len(areas) + 1}"
            placed = [_to_wgs84(part, about["crs"], path) for part in parts]
            areas[name] = shapely.union_all([*shapely.make_valid(placed), areas.get(name)])
    if not areas:
        raise UsageError(f"{path} holds no polygon")
    return areas


def mark_areas(objects: Sequence[GroundObject], areas: Areas) -> None:
    """Fill in each object's `areas`. A point on the boundary is inside."""
    lon, lat = np.array([(found.lon, found.lat) for found in objects]).reshape(-1, 2).T
    tree, names = shapely.STRtree(shapely.points(lon, lat)), list(areas)
    for area, index in tree.query(list(areas.values()), "intersects").T.tolist():
        objects[index].areas += (names[area],)


def _to_wgs84(shape: shapely.Geometry, crs: str | None, path: Path) -> shapely.Geometry:
    if crs is None:
        raise UsageError(f"{path} does not say which coordinate system it is in")
    try:
        convert = Transformer.from_crs(crs, 4326, always_xy=True).transform
    except ProjError as error:
        raise UsageError(f"{path} is in a coordinate system with no place on the earth") from error
    shape = shapely.transform(shape, lambda points: np.transpose(convert(*points.T)))
    if not (np.abs(shapely.get_coordinates(shape)) <= [180, 90]).all():
        raise UsageError(f"{path} has points that are not a longitude and then a latitude")
    return shape
