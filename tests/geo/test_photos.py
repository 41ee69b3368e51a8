"""Whole flights of photos, from detections to objects."""

import re
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import rasterio
from geo.runs import flight_lines, line, metres, misses, read_lines, write_run
from PIL import Image

from skysift.demo.camera import save_photo
from skysift.demo.flight import render_flight
from skysift.errors import InputError, UsageError
from skysift.geo.options import FORMATS, LocateOptions
from skysift.jobs.locate import locate_run
from skysift.media.photos import read_photo


def misrecorded(shot, folder, blank=False, **errors):
    """The same picture, with these errors added to its recorded pose."""
    camera = replace(
        shot.camera, **{name: getattr(shot.camera, name) + errors[name] for name in errors}
    )
    pixels = read_photo(shot.path).pixels
    save_photo(folder / shot.path.name, pixels * 0 if blank else pixels, camera)
    return replace(shot, path=folder / shot.path.name)


def locate(folder, shots, **options):
    return locate_run(write_run(folder / "out", flight_lines(shots)), LocateOptions(**options))


def remarked(summary, words):
    return [
        int(path[-5])
        for remark, paths in summary.remarks.items()
        if words in remark
        for path in paths
    ]


def contents(folder):
    return {
        path: path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.suffix != ".gpkg"
    }


@pytest.mark.parametrize("pitch", [-90, -60])
def test_the_rendered_flight_gives_each_car_once_within_30_cm(tmp_path, pitch):
    flight = render_flight(tmp_path, seed=3, pitch=pitch)
    summary = locate(tmp_path, flight.shots)
    assert misses(summary.objects, flight.positions).max() < 0.3
    assert (summary.remarks, summary.unlocated) == ({}, 0)
    for shot, row in zip(flight.shots, read_lines(tmp_path / "out"), strict=True):
        for car, found in zip(shot.cars, row["detections"], strict=True):
            merged = summary.objects[found["object"] - 1]
            assert (
                metres(
                    [found["lat"], found["lon"], merged.lat, merged.lon], flight.positions[car]
                ).max()
                < 0.3
            )
    assert 4.2 < np.median([found.length_m for found in summary.objects]) < 5


@pytest.mark.parametrize("pitch", [-90, -60])
def test_poses_as_bad_as_real_ones_still_give_each_car_once(tmp_path, pitch):
    flight, random = render_flight(tmp_path / "true", pitch=pitch), np.random.default_rng(0)
    shots = [
        misrecorded(
            shot,
            tmp_path,
            east=random.normal(2.2 if number < 3 else -2.2, 0.5),  # more than a parking bay apart
            north=random.normal(),
            height=random.normal(3),
            pitch=random.normal(),
            yaw=random.normal(180 if number < 3 else 0, 2),
        )
        for number, shot in enumerate(flight.shots)
    ]
    summary = locate(tmp_path, shots)
    assert remarked(summary, "180 degrees off") == [1, 2, 3]
    assert [found.sightings for found in summary.objects] == [6] * 17
    apart = metres(
        [(found.lat, found.lon) for found in summary.objects], flight.positions
    ).diagonal()
    assert (apart < [found.error_m / 2 for found in summary.objects]).all()
    assert len(locate(tmp_path, shots, match=False).objects) > 17


def test_the_gps_track_overrules_a_yaw_that_is_wrong_in_every_photo(tmp_path, flight):
    summary = locate(tmp_path, [misrecorded(shot, tmp_path, yaw=90) for shot in flight.shots[:3]])
    assert remarked(summary, "90 degrees off") == [1, 2, 3]
    assert misses(summary.objects, flight.positions).max() < 0.3


def test_photos_with_nothing_in_them_still_correct_their_neighbour(tmp_path, flight):
    shots = [replace(shot, boxes=shot.boxes[:0]) for shot in flight.shots]
    shots[1] = misrecorded(flight.shots[1], tmp_path, yaw=180, east=12)
    summary = locate(tmp_path, shots)
    assert remarked(summary, "corrected") == [2, 2]
    assert misses(summary.objects, flight.positions).max() < 1


def test_a_yaw_that_is_not_recorded_is_worked_out_or_asked_for(tmp_path, flight):
    shots = [replace(shot, path=tmp_path / shot.path.name) for shot in flight.shots[:3]]
    for shot, original in zip(shots, flight.photos, strict=False):
        shot.path.write_bytes(original.read_bytes().replace(b"GimbalYaw", b"Something"))
    assert misses(locate(tmp_path, shots).objects, flight.positions).max() < 0.3
    alone = locate(tmp_path, shots[:1])
    assert (alone.located, remarked(alone, "missing camera yaw")) == (0, [1])


def test_yaws_that_contradict_each_other_in_a_hover_widen_the_error(tmp_path, flight):
    summary = locate(tmp_path, [misrecorded(flight.shots[0], tmp_path, yaw=180), flight.shots[0]])
    assert remarked(summary, "contradict") == [1, 1]
    apart = metres(
        [(found.lat, found.lon) for found in summary.objects], flight.positions
    ).diagonal()
    assert (apart < [found.error_m for found in summary.objects]).all()


def test_featureless_photos_are_merged_by_metadata_and_say_so(tmp_path, flight):
    summary = locate(
        tmp_path, [misrecorded(shot, tmp_path, blank=True) for shot in flight.shots[:3]]
    )
    assert remarked(summary, "by metadata alone") == [1, 2, 3]
    assert misses(summary.objects, flight.positions).max() < 0.3


def test_a_photo_shown_on_its_side_is_matched_placed_and_cropped_as_shown(tmp_path, flight):
    upright, shot = flight.shots[:2]
    image = Image.open(shot.path)
    exif = image.getexif()
    exif[0x0112] = 6
    image.save(tmp_path / "side.jpg", exif=exif, xmp=image.info["xmp"], quality=95)
    x1, y1, x2, y2 = shot.boxes.T
    side = line(tmp_path / "side.jpg", (960, 1280), np.c_[960 - y2, x1, 960 - y1, x2])
    summary = locate_run(write_run(tmp_path / "out", [side, *flight_lines([upright])]))
    assert summary.remarks == {}
    assert misses(summary.objects, flight.positions).max() < 0.3
    height, width, _ = read_photo(tmp_path / "out" / summary.objects[0].crop).pixels.shape
    assert height > width  # the first car drives east


def test_an_elevation_model_mends_a_take_off_from_a_hill(tmp_path, flight):
    heights = np.full((1, 40, 40), 900, np.float32)  # not the datum of the photos' altitudes
    heights[:, :5] += 20
    grid = {"crs": "EPSG:4326", "transform": rasterio.Affine(2e-4, 0, 7.996, 0, -2e-4, 47.004)}
    with rasterio.open(
        tmp_path / "dem.tif", "w", "GTiff", 40, 40, 1, dtype="float32", **grid
    ) as file:
        file.write(heights)
    shots = [misrecorded(shot, tmp_path, height=-20) for shot in flight.shots[:2]]
    summary = locate(tmp_path, shots, elevation=tmp_path / "dem.tif", takeoff=(47.0036, 8))
    assert misses(summary.objects, flight.positions).max() < 0.3


def test_a_second_pass_changes_nothing_and_a_different_one_leaves_nothing_stale(tmp_path, flight):
    lines = [*flight_lines(flight.shots[:2]), {"source": "bad.jpg", "error": "the file is empty"}]
    folder = write_run(tmp_path, lines)
    locate_run(folder, formats=FORMATS)
    first = contents(folder)
    locate_run(folder)
    assert contents(folder) == first
    assert read_lines(folder)[2] == lines[2]

    summary = locate_run(folder, LocateOptions(pitch=30))
    assert (summary.located, summary.unlocated, remarked(summary, "horizon")) == (0, 34, [1, 2])
    assert {path.name for path in contents(folder)} == {
        ".lock",
        "run.json",
        "detections.jsonl",
        "poses.json",
        "positions.json",
    }
    assert [row.get("detections") for row in read_lines(folder)] == [
        row.get("detections") for row in lines
    ]


def test_positions_are_kept_when_the_card_is_unplugged(tmp_path, flight):
    shot = misrecorded(flight.shots[0], tmp_path / "card")
    folder = write_run(
        tmp_path / "out", [line(shot.path.name, shot.camera.size, shot.boxes)], tmp_path / "card"
    )
    assert locate_run(folder).located == 17
    before = contents(folder)
    shot.path.unlink()
    with pytest.raises(InputError, match="left as they were"):
        locate_run(folder)
    assert contents(folder) == before


def test_a_crop_is_centred_on_its_own_object(tmp_path, flight):
    shot = flight.shots[0]
    photo = read_photo(shot.path).pixels[..., 1]
    objects = locate(tmp_path, [shot]).objects
    for found, box in zip(objects[5:11:2], shot.boxes[5:11:2], strict=True):
        crop = read_photo(tmp_path / "out" / found.crop).pixels[..., 1]
        corner = cv2.minMaxLoc(cv2.matchTemplate(photo, crop, cv2.TM_SQDIFF))[2]
        assert corner + np.array(crop.shape[::-1]) / 2 == pytest.approx(
            (box[:2] + box[2:]) / 2, abs=1
        )


def test_photos_without_gps_cost_nothing_and_get_no_map(tmp_path):
    Image.new("RGB", (64, 48)).save(tmp_path / "plain.jpg")
    folder = write_run(tmp_path / "out", [line("plain.jpg", (64, 48), [[1, 1, 9, 9]])], tmp_path)
    before = (folder / "detections.jsonl").stat()
    code = "import sys, skysift; print(skysift.locate_run(sys.argv[1]).notes, *sys.modules)"
    said = subprocess.check_output([sys.executable, "-c", code, folder], text=True)
    assert "plain.jpg: no position: no GPS position is recorded" in said
    assert not {"cv2", "scipy", "rasterio", "pyproj"} & set(said.split())
    assert (folder / "detections.jsonl").stat().st_ino == before.st_ino
    assert not (folder / "objects.geojson").exists()


def test_wrong_calls_are_refused(tmp_path):
    with pytest.raises(UsageError, match="not the output"):
        locate_run(tmp_path)
    with pytest.raises(UsageError, match="no map format 'shp'"):
        locate_run(write_run(tmp_path, []), formats=["shp"])
    with pytest.raises(UsageError, match="cannot read the elevation model"):
        locate_run(tmp_path, LocateOptions(elevation=tmp_path / "run.json"))
    (tmp_path / "detections.jsonl").write_text('{"source": "a.jpg", "detec')
    with pytest.raises(InputError, match="line 1"):
        locate_run(tmp_path)


# Model-labelled. In the first three photos the frame cuts the cars.
SURVEY = {
    19: [],
    26: [[3775, 1440, 4000, 1630], [3745, 1640, 4000, 1820], [3930, 1820, 4000, 1975]],
    27: [[3710, 670, 4000, 860], [3690, 850, 3960, 1030], [3865, 1020, 4000, 1190]],
    28: [[3700, 5, 3970, 170], [3665, 175, 3930, 345], [3835, 345, 4000, 505]],
    31: [[2470, 405, 2740, 600], [2410, 565, 2665, 760], [2560, 770, 2835, 935]],
    32: [[2400, 1210, 2620, 1390], [2345, 1375, 2610, 1560], [2490, 1585, 2770, 1750]],
}


def test_the_real_survey_has_three_cars(tmp_path, data):
    lines = [line(f"DJI_00{number}.JPG", (4000, 2250), boxes) for number, boxes in SURVEY.items()]
    summary = locate_run(write_run(tmp_path, lines, data / "survey"))
    assert [found.sightings for found in summary.objects] == [5, 5, 5]
    middle = summary.objects[1]
    assert metres([middle.lat, middle.lon], [46.842389, -91.993787]) < min(5, middle.error_m)
    (note,) = summary.notes
    assert re.match(r"DJI_0026.JPG, DJI_0027.JPG, DJI_0028.JPG: .* 180 degrees off", note)
