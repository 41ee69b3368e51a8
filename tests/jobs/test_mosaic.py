import sys

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from jobs.standin import (
    Rectangles,
    boxes_in,
    create_map,
    ground,
    paint,
    read_output,
    write_map,
    write_photo,
)
from PIL import Image

from skysift import Detections, ReadOptions, detect_files
from skysift.boxes import area, common
from skysift.media.raster import open_map
from skysift.pipeline.blocks import Grid, Stitcher

CAR = [100, 60, 190, 100]


def search(path, detector=None, **options):
    out, reading = path.with_suffix(""), ReadOptions(**options)
    detect_files(path, "car, person", out, model=detector or Rectangles(), reading=reading)
    return read_output(out)


@given(st.integers(1200, 2100), st.integers(1200, 2100), *[st.integers(6, 3000)] * 2)
def test_an_object_anywhere_on_the_seams_comes_once_and_whole(left, top, width, height):
    grid = Grid.plan((5500, 5500), np.ones(2), 5500)
    # With a neighbour that touches it, and a small object of its kind in its middle if it is large.
    things = [[left, top, left + width, top + height], [left - 40, top, left, top + 20]]
    if min(width, height) > 400:
        things.append(np.add([0, 0, 30, 30], [left + width // 2, top + height // 2] * 2).tolist())
    stitcher, settled = Stitcher(grid, 0.5, np.zeros((1, 1), bool)), []
    for index in range(len(grid)):
        seen = common(np.array(things, float), np.array(grid.window(index)))
        seen = seen[area(seen) > 0]
        found = Detections(seen, np.full(len(seen), 0.9), np.zeros(len(seen), int), ("car",))
        settled += stitcher.add(index, found).boxes.tolist()
    assert sorted(settled) == sorted(things)


@pytest.mark.parametrize("tiled", [True, False])
def test_a_car_park_across_four_blocks(tmp_path, tiled):
    cars = [[x, y, x + 90, y + 40] for x in range(805, 1500, 97) for y in range(903, 1300, 47)]
    pixels = paint(np.full((2200, 2300, 3), 120, np.uint8), cars)
    path = write_map(tmp_path / "a.tif", pixels, tiled=tiled)
    summary = detect_files(path, "car", tmp_path / "out", model=Rectangles(), draw=True)
    lines = read_output(tmp_path / "out")
    assert len({tuple(line["window"]) for line in lines}) == 4
    assert boxes_in(lines) == sorted(cars)
    assert summary.located.counts == {"car": len(cars)}
    assert Image.open(tmp_path / "out/drawn/a.jpg").size == (2300, 2200)


@pytest.mark.parametrize("tiled", [True, False])
def test_case_17_a_huge_sparse_map_is_searched_only_where_it_has_pixels(tmp_path, tiled):
    layout = {"tiled": tiled, "sparse_ok": True, "bigtiff": "yes", "compress": "packbits"}
    with create_map(tmp_path / "a.tif", (60_000, 60_000), **layout) as dataset:
        patch = np.moveaxis(paint(ground(256, 256), [CAR]), -1, 0)
        dataset.write(patch, window=((51_200, 51_456), (25_600, 25_856)))
    detector = Rectangles()
    assert boxes_in(search(tmp_path / "a.tif", detector)) == [[25_700, 51_260, 25_790, 51_300]]
    assert detector.calls <= 4


@pytest.mark.parametrize(
    ("crs", "origin", "unit", "metres"),
    [
        ("EPSG:32633", (500_000, 5e6), 0.05, (0.05, 0.05)),
        ("EPSG:3857", (0, 8_399_738), 0.1, (0.0501, 0.0501)),  # Mercator doubles at 60 degrees.
        ("EPSG:2263", (1e6, 2e5), 0.25, (0.0762, 0.0762)),  # US feet.
        ("EPSG:4326", (10, 60), 1e-6, (0.0558, 0.1114)),
    ],
)
def test_resolution_is_that_on_the_ground(tmp_path, crs, origin, unit, metres):
    path = write_map(tmp_path / "a.tif", ground(16, 16), crs=crs, origin=origin, resolution=unit)
    with open_map(path) as raster:
        assert raster.resolution() == pytest.approx(metres, rel=0.003)


@pytest.mark.parametrize(
    ("place", "options", "shown"),
    [
        ({"resolution": 0.01}, {}, (128, 64)),
        ({"resolution": 0.06}, {}, (512, 256)),
        ({"resolution": 0.5}, {}, (1024, 512)),
        ({"resolution": 0.06}, {"resolution": 0.12}, (256, 128)),
        ({"resolution": 8e-7, "crs": "EPSG:4326", "origin": (10, 60)}, {}, (512, 512)),
    ],
)
def test_the_model_sees_a_suitable_scale_and_boxes_stay_in_the_maps(
    tmp_path, place, options, shown
):
    detector = Rectangles()
    path = write_map(tmp_path / "a.tif", paint(ground(512, 256), [CAR]), **place)
    assert boxes_in(search(path, detector, **options)) == [pytest.approx(CAR, abs=3)]
    assert detector.shapes == {shown}


@pytest.mark.parametrize(
    ("dtype", "margin", "declared"),
    [
        ("uint8", 0, None),
        ("uint8", 255, None),
        ("uint16", 0, None),
        ("uint16", 65535, 65535),
        ("uint16", 60000, "by option"),
        ("int16", -9999, -9999),
        ("float32", -9999, None),
        ("float32", np.nan, None),
    ],
)
def test_case_16_margins_are_skipped_and_left_out_of_the_stretch(tmp_path, dtype, margin, declared):
    pixels = np.full((128, 6000, 3), margin, dtype)
    pixels[:, :400] = paint(ground(400, 128), [CAR]).astype(dtype) + (
        0 if dtype == "uint8" else 7000
    )
    option = {"nodata": margin} if declared == "by option" else {}
    detector = Rectangles()
    path = write_map(tmp_path / "a.tif", pixels, nodata=None if option else declared)
    lines = search(path, detector, **option)
    assert (boxes_in(lines), detector.calls) == ([CAR], 1)
    assert lines[0].get("stretch") == (None if dtype == "uint8" else [7020, 7230])


def test_case_15_alpha_hides_and_bands_can_be_chosen(tmp_path):
    pixels = paint(ground(512, 128), [CAR, (300, 60, 390, 100)])
    alpha = np.repeat([[255] * 256 + [0] * 256], 128, axis=0).astype(np.uint8)
    for name, bands, label in (("a.tif", None, "car"), ("b.tif", (3, 2, 1), "person")):
        path = write_map(tmp_path / name, np.dstack([pixels, alpha]), alpha="yes")
        (record,) = search(path, bands=bands)[0]["detections"]
        assert (record["label"], record["box"]) == (label, CAR)
    path = write_map(tmp_path / "c.tif", pixels)
    assert "no band 4" in search(path, bands=(4, 1, 2))[0]["error"]


def test_a_map_cut_short_keeps_what_was_read_and_says_so(tmp_path):
    pixels = paint(np.full((7000, 256, 3), 120, np.uint8), [CAR])
    path = write_map(tmp_path / "a.tif", pixels)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    for _ in range(2):
        lines = search(path)
        assert boxes_in(lines) == [CAR]
        assert ["cut short" in line["error"] for line in lines if "error" in line] == [True]


def test_a_file_of_one_strip_is_not_taken_for_a_sparse_one(tmp_path):
    far = [100, 4800, 190, 4840]
    pixels = paint(np.full((5000, 256, 3), 120, np.uint8), [far])
    path = write_map(tmp_path / "a.tif", pixels, tiled=False, blockysize=5000, compress="deflate")
    assert boxes_in(search(path)) == [far]


def test_one_damaged_tile_costs_only_its_block(tmp_path):
    far = [100, 6000, 190, 6040]
    pixels = paint(np.full((7000, 256, 3), 120, np.uint8), [CAR, far])
    path = write_map(tmp_path / "a.tif", pixels, compress="deflate")
    with rasterio.open(path) as dataset, path.open("r+b") as file:
        file.seek(int(dataset.get_tag_item("BLOCK_OFFSET_0_10", "TIFF", bidx=1)))
        file.write(b"\xff" * 20)
    lines = search(path)
    assert boxes_in(lines) == [CAR, far]
    assert lines[-1]["error"].startswith("1 of 4 blocks could not be read")


def test_a_resolution_that_makes_no_sense_is_refused(tmp_path):
    path = write_map(tmp_path / "a.tif", ground(64, 64), resolution=10)
    assert "more than 32 times" in search(path, resolution=0.01)[0]["error"]


def test_a_crop_shows_the_bands_that_were_searched(tmp_path):
    pixels = paint(np.full((160, 300, 3), 120, np.uint8), [CAR])
    search(write_map(tmp_path / "a.tif", pixels[..., ::-1]), bands=(3, 2, 1))
    red, _, blue = Image.open(tmp_path / "a/crops/object-1.jpg").getpixel((60, 40))
    assert red > 200 > 50 > blue


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_folder_whose_name_is_not_utf8_holds_a_map_and_its_results(tmp_path):
    write_photo(tmp_path / "card/b.tif")
    write_map(tmp_path / "card/a.tif", paint(np.full((160, 300, 3), 120, np.uint8), [CAR]))
    card = (tmp_path / "card").rename(tmp_path / "Fl\udcfcge")
    summary = detect_files(card, "car", card / "out", model=Rectangles(), formats="gpkg")
    assert (summary.failures, summary.counts) == ({}, {"car": 2})
    assert summary.located.objects[0].crop and (card / "out/objects.gpkg").exists()
