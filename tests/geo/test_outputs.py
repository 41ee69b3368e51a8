import csv
import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pytest
import shapely
from geo.runs import flight_lines, write_run
from pyproj import Transformer

from skysift.demo.camera import lat_lon
from skysift.errors import UsageError
from skysift.geo.objects import GroundObject
from skysift.geo.options import FORMATS, LocateOptions
from skysift.jobs.locate import check_locate_options, locate_run
from skysift.outputs.objects import write_objects

CAR = GroundObject(
    1,
    "car",
    0.9,
    -33.86000012,
    151.2,
    4.2,
    2,
    4.5,
    1.9,
    ("a.jpg", "b\udcff\x01.jpg"),
    "0-0",
    (0, 0, 9, 9),
)
LABELS = ['汽车, "red"', "<script>alert(1)</script> & ]]>", "=1+1", "007", "1-2", "@home", "4x4"]
OBJECTS = [replace(CAR, id=n, label=label, lon=151.2 + n) for n, label in enumerate(LABELS, 1)]


def read_with_gdal(path):
    options = (
        {"X_POSSIBLE_NAMES": "lon", "Y_POSSIBLE_NAMES": "lat"} if path.suffix == ".csv" else {}
    )
    about, _, points, columns = pyogrio.raw.read(path, **options)
    return (
        about,
        shapely.get_coordinates(shapely.from_wkb(points)),
        dict(zip(about["fields"], columns, strict=True)),
    )


@pytest.mark.parametrize("name", FORMATS)
def test_gdal_reads_every_format(tmp_path, name):
    write_objects(tmp_path / f"objects.{name}", OBJECTS)
    about, points, columns = read_with_gdal(tmp_path / f"objects.{name}")
    assert points == pytest.approx(
        np.array([(found.lon, found.lat) for found in OBJECTS]), abs=1e-9
    )
    assert about["crs"] == (None if name == "csv" else "EPSG:4326")
    labels = columns["Name" if name == "kml" else "label"].tolist()
    assert [label.removeprefix("'") if name == "csv" else label for label in labels] == LABELS
    assert [float(value) for value in columns["error_m"]] == [4.2] * len(LABELS)
    assert [path.name for path in tmp_path.iterdir()] == [f"objects.{name}"]


@pytest.mark.parametrize("name", ["geojson", "csv", "gpkg"])
def test_finding_nothing_gives_an_empty_layer(tmp_path, name):
    summary = locate_run(write_run(tmp_path, []), formats=[name])
    assert pyogrio.read_info(summary.files[-1])["features"] == 0


def test_a_label_stays_text_in_a_spreadsheet(tmp_path):
    write_objects(tmp_path / "objects.csv", OBJECTS)
    with (tmp_path / "objects.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["label"] for row in rows[2:]] == ["'=1+1", "'007", "'1-2", "'@home", "4x4"]
    assert rows[0]["lat"] == "-33.86000012"


def test_a_label_stays_text_in_a_kml_balloon(tmp_path):
    write_objects(tmp_path / "objects.kml", [replace(OBJECTS[1], crop="crops/object-2.jpg")])
    page = ElementTree.parse(tmp_path / "objects.kml").findtext(".//{*}description")
    balloon = ElementTree.fromstring(f"<p>{page}</p>")
    assert {element.tag for element in balloon} == {"img", "br"}
    assert LABELS[1] in "".join(balloon.itertext())


def ring(west, south, east, north):
    corners = [(west, south), (east, south), (east, north), (west, north), (west, south)]
    return [lat_lon(*corner)[::-1] for corner in corners]


PARK, NORTH_ROW = ring(-22, 1, 9, 19), ring(-21.9, 12, 8.9, 18)


def save_geojson(path):
    path.write_text(json.dumps({"type": "Polygon", "coordinates": [PARK]}), encoding="utf-8-sig")
    return {"area 1": {"car": 12}}


def save_kml(path):
    def mark(name, outline):
        points = " ".join(f"{lon},{lat},0" for lon, lat in outline)
        edge = f"<LinearRing><coordinates>{points}</coordinates></LinearRing>"
        shape = f"<outerBoundaryIs>{edge}</outerBoundaryIs>"
        return (
            f"<Folder><Placemark><name>{name}</name><Polygon>{shape}</Polygon></Placemark></Folder>"
        )

    marks = mark("Süd", PARK) + mark("row", NORTH_ROW) + mark("field", ring(50, 50, 60, 60))
    path.write_text(
        f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{marks}</Document></kml>',
        encoding="utf-8",
    )
    return {"Süd": {"car": 12}, "row": {"car": 6}, "field": {}}


def save_projected_with_a_hole(path):
    convert = Transformer.from_crs(4326, 32632, always_xy=True).transform
    outer, hole = ([convert(*point) for point in outline] for outline in (PARK, NORTH_ROW))
    shape = np.array([shapely.Polygon(outer, [hole]).wkb], object)
    pyogrio.raw.write(path, shape, [], [], geometry_type="Polygon", crs="EPSG:32632")
    return {"area 1": {"car": 6}}


@pytest.mark.parametrize(
    ("suffix", "save"),
    [
        ("geojson", save_geojson),
        ("kml", save_kml),
        ("gpkg", save_projected_with_a_hole),
        ("shp", save_projected_with_a_hole),
    ],
)
def test_counts_within_polygons(tmp_path, flight, suffix, save):
    expected = save(tmp_path / f"area.{suffix}")
    folder = write_run(tmp_path / "out", flight_lines(flight.shots[:1]))
    summary = locate_run(folder, LocateOptions(area=tmp_path / f"area.{suffix}", crops=False))
    assert (summary.areas, summary.counts) == (expected, {"car": 17})
    assert json.loads((folder / "positions.json").read_text())["areas"] == expected
    assert not (folder / "crops").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a field", "cannot read"),
        ('{"type": "Feature", "geometry": {"type": "Polygon"}}', "feature 1 .* no readable"),
        ('{"type": "Point", "coordinates": [8, 47]}', "no polygon"),
        (
            '{"type": "Polygon", "coordinates": [[[-33, 151], [-34, 151], [-34, 152]]]}',
            "longitude and then",
        ),
    ],
)
def test_a_useless_polygon_file_is_refused_before_the_job(tmp_path, text, cause):
    (tmp_path / "area.geojson").write_text(text)
    with pytest.raises(UsageError, match=cause):
        check_locate_options(LocateOptions(area=tmp_path / "area.geojson"))


def test_polygons_on_a_site_grid_are_refused(tmp_path):
    path, shapes = tmp_path / "area.gpkg", shapely.to_wkb([shapely.box(0, 0, 9, 9)])
    grid = 'LOCAL_CS["site",UNIT["metre",1]]'
    pyogrio.raw.write(path, shapes, [], [], geometry_type="Polygon", crs=grid)
    with pytest.raises(UsageError, match="no place on the earth"):
        check_locate_options(LocateOptions(area=path))
