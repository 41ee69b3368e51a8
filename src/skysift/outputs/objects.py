"""Objects as GeoJSON, KML, CSV and GeoPackage."""

import csv
import html
import io
import json
import re
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from skysift.files import replacing
from skysift.geo.objects import COLUMNS, GroundObject

# Control characters, and the stand-ins for bytes in a file name that is not UTF-8.
_UNWRITABLE = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
# What a spreadsheet would take for a formula, a number or a date.
_NOT_TEXT = re.compile(r"\s*([-=+@]|[\d.][-+\d.,:/%eE\s]*$)")


def write_objects(path: Path, objects: Sequence[GroundObject]) -> None:
    """Write atomically, in the format that the suffix names."""
    with replacing(path) as scratch:
        _WRITERS[path.suffix](scratch, objects)


def _flat(found: GroundObject) -> dict[str, Any]:
    """For formats without lists."""
    row = found.properties()
    for name, value in row.items():
        if isinstance(value, str | tuple):
            row[name] = _UNWRITABLE.sub(" ", value if isinstance(value, str) else "; ".join(value))
    return row


def _geojson(path: Path, objects: Sequence[GroundObject]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for index, found in enumerate(objects):
            point = {"type": "Point", "coordinates": [found.lon, found.lat]}
            feature = {"type": "Feature", "geometry": point, "properties": found.properties()}
            file.write((",\n" if index else "\n") + json.dumps(feature, allow_nan=False))
        file.write("\n]}\n")


def _csv(path: Path, objects: Sequence[GroundObject]) -> None:
    # Without the byte-order mark, Excel garbles every letter beyond ASCII.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for found in objects:
            cells = _flat(found).values()
            writer.writerow(
                f"'{cell}" if isinstance(cell, str) and _NOT_TEXT.match(cell) else cell
                for cell in cells
            )


def _kml(path: Path, objects: Sequence[GroundObject]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n')
        file.write('<kml xmlns="http://www.opengis.net/kml/2.2"><Document><name>objects</name>\n')
        for found in objects:
            file.write(ElementTree.tostring(_placemark(found), encoding="unicode") + "\n")
        file.write("</Document></kml>\n")


def _placemark(found: GroundObject) -> ElementTree.Element:
    add = ElementTree.SubElement
    row = {name: str(value) for name, value in _flat(found).items() if value not in (None, "")}
    mark = ElementTree.Element("Placemark")
    add(mark, "name").text = row["label"]
    # Viewers show the description as a web page, so its text is escaped for that and again as XML.
    picture = f'<img src="{found.crop}"/><br/>' if found.crop else ""
    add(mark, "description").text = picture + "<br/>".join(
        f"{name}: {html.escape(value)}" for name, value in row.items()
    )
    data = add(mark, "ExtendedData")
    for name, value in row.items():
        add(add(data, "Data", name=name), "value").text = value
    add(add(mark, "Point"), "coordinates").text = f"{found.lon:.8f},{found.lat:.8f}"
    return mark


def _geopackage(path: Path, objects: Sequence[GroundObject]) -> None:
    from pyogrio.raw import write

    rows = [_flat(found) for found in objects]
    columns: list[np.ndarray] = [
        np.array([row[name] for row in rows], object if kind in (str, tuple) else kind)
        for name, kind in COLUMNS.items()
    ]
    points = np.array(
        [struct.pack("<BIdd", 1, 1, found.lon, found.lat) for found in objects], object
    )
    # In memory, since GDAL takes only UTF-8 names and has its own errors for a full disk.
    content = io.BytesIO()
    write(
        content,
        points,
        columns,
        list(COLUMNS),
        layer="objects",
        driver="GPKG",
        geometry_type="Point",
        crs="EPSG:4326",
    )
    path.write_bytes(content.getbuffer())


_WRITERS: dict[str, Callable[[Path, Sequence[GroundObject]], None]] = {
    ".geojson": _geojson,
    ".kml": _kml,
    ".csv": _csv,
    ".gpkg": _geopackage,
}
