import csv
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import simplejpeg
from geo.runs import metres, subtitles
from jobs.standin import BLUE, RED, Rectangles, ground, paint, traffic, write_clip, write_map
from PIL import Image
from review.client import Refused, Tab, features, write_run

from skysift import LocateOptions, detect_files, export_review, locate_run
from skysift.cli.main import run
from skysift.datasets.read import read_dataset
from skysift.demo.camera import save_photo
from skysift.media.photos import read_photo


def labelled(path):
    dataset = read_dataset(path, split="train")
    return {
        sample.path.name: sorted(
            (dataset.classes[index], box)
            for index, box in zip(sample.classes, sample.boxes.tolist(), strict=True)
        )
        for sample in dataset.samples
    }


def middle(pixels, box):
    return pixels[int(box[1] + box[3]) // 2, int(box[0] + box[2]) // 2].tolist()


def crop_colour(tab, box):
    query = "x1={}&y1={}&x2={}&y2={}".format(*box["box"])
    crop = simplejpeg.decode_jpeg(tab.fetch(f"pictures/{box['picture']}/crop?{query}"))
    return middle(crop, [0, 0, *crop.shape[:2]])


def test_only_fully_checked_pictures_are_in_the_dataset(small, serve):
    tab = Tab(serve(small))
    tab.judge(tab.boxes(1)[0])
    with pytest.raises(Refused, match="no picture is marked as fully checked"):
        tab.export("dataset")
    tab.draw(0, "person", [100, 60, 112, 84])
    tab.check(0, threshold=0.5)
    tab.check(2)
    # The dataset holds what was in view at the check, wherever the threshold stands now.
    assert labelled(tab.export("dataset", threshold=0)) == {
        "00001_a.png": [("car", [10, 20, 40, 36]), ("person", [100, 60, 112, 84])],
        "00003_c.png": [],
    }
    tab.post("check", picture=2, checked=False)
    assert [path.name for path in (tab.export("dataset") / "images").iterdir()] == ["00001_a.png"]


def test_a_picture_is_no_negative_for_a_label_that_nobody_looked_for(small, serve):
    tab = Tab(serve(small))
    tab.check(1, hidden=["person"])
    tab.check(0)
    assert list(labelled(tab.export("dataset"))) == ["00001_a.png"]
    tab.draw(2, "tent", [5, 5, 20, 20])
    tab.check(2)
    result = tab.task("export", format="dataset")
    assert list(labelled(result["path"])) == ["00003_c.png"]
    assert "every label in view: 2" in result["summary"]
    cars = labelled(tab.export("dataset", hidden=["person", "tent"]))
    assert [len(boxes) for boxes in cars.values()] == [2, 1, 0]


def test_without_corrections_the_objects_are_the_jobs_own(survey):
    ring = [[7.99, 47], [8.01, 47], [8, 47.01], [7.99, 47]]
    (survey / "north.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    assert locate_run(survey, LocateOptions(gps_error=9, area=survey / "north.geojson")).areas[
        "area 1"
    ]
    own = [row | {"crop": None} for row in features(survey / "objects.geojson")]
    assert len(own) > 3 and features(export_review(survey, "geojson").path) == own


def test_corrections_reach_the_objects(survey, serve):
    tab = Tab(serve(survey))
    before = sorted(features(survey / "objects.geojson"), key=lambda row: -row["sightings"])
    van, gone, weaker = (tab.get(f"sightings/{row['detection']}")["boxes"] for row in before[:3])
    assert len(van) > 2 and len(weaker) > 1
    tab.judge(van[0], whole=True)
    tab.judge(van[1], label="=van")
    tab.judge(gone[0], "reject", whole=True)
    tab.judge(weaker[0], "reject")
    after = features(tab.export("geojson"))
    assert len(after) == len(before) - 1
    assert (
        sum(row["sightings"] for row in before) - sum(row["sightings"] for row in after)
        == len(gone) + 1
    )
    (found,) = features(tab.export("geojson", threshold=0.99))
    assert (found["label"], found["sightings"]) == ("=van", len(van))
    with tab.export("csv", hidden=["car"]).open(encoding="utf-8-sig") as file:
        assert [row["label"] for row in csv.DictReader(file)] == ["'=van"]
    assert tab.export("kml").read_text().count("<Placemark>") == len(after)
    assert tab.fetch("exports/kml") == (survey / "reviewed/objects.kml").read_bytes()


def test_a_drawn_box_is_placed_with_the_corrected_pose_and_the_jobs_options(
    flight, tmp_path, serve
):
    photos = {}
    for number, shot in enumerate(flight.shots):
        wrong = replace(shot.camera, height=99, yaw=shot.camera.yaw + 180 * (number == 1))
        save_photo(tmp_path / shot.path.name, read_photo(shot.path).pixels, wrong)
        photos[tmp_path / shot.path.name] = [("car", 0.8, box) for box in shot.boxes.tolist()]
    shot = flight.shots[1]
    whole = ((shot.boxes > 5) & (shot.boxes < [635, 475] * 2)).all(axis=1)
    row = np.where(whole, np.abs(shot.boxes[:, 0] - 320), 0).argmax()
    del photos[tmp_path / shot.path.name][row]
    folder = write_run(tmp_path / "out", photos, (640, 480))
    locate_run(folder, LocateOptions(height=shot.camera.height))

    tab = Tab(serve(folder))
    found = tab.get(f"sightings/{tab.draw(1, 'car', shot.boxes[row].tolist())}")["object"]
    assert metres([found["lat"], found["lon"]], flight.positions[shot.cars[row]]).item() < 0.5
    assert found["sightings"] == sum(shot.cars[row] in other.cars for other in flight.shots) > 1


def test_boxes_without_positions_give_a_report_but_no_empty_map(small, serve, capsys):
    Tab(serve(small)).draw(0, "<script>alert(1)</script>", [1, 1, 9, 9])
    assert run(["review", str(small), "--export", "geojson"]) == 2
    assert "no GPS position" in capsys.readouterr().err and not (small / "reviewed").exists()
    assert run(["review", str(small), "--export", "report", "--threshold", "0.5"]) == 0
    page = (small / "reviewed/report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and str(small.parent) not in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 4


def test_a_turned_photo_is_shown_as_its_boxes_see_it(tmp_path, serve):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(paint(ground(128, 96), [(20, 20, 50, 40)])).save(tmp_path / "a.jpg", exif=exif)
    detect_files(tmp_path / "a.jpg", "car", tmp_path / "out", model=Rectangles())
    tab = Tab(serve(tmp_path / "out"))
    (box,) = tab.boxes(0)
    image = simplejpeg.decode_jpeg(tab.fetch("pictures/0/image"))
    assert image.shape == (128, 96, 3)
    assert middle(image, box["box"]) == pytest.approx(RED, abs=20) == crop_colour(tab, box)


def test_video_is_reviewed_by_frame_and_by_track(tmp_path, serve):
    frames = list(traffic(16))
    frames[7][20:32, 20:44] = 128  # The parked car goes unseen for one frame.
    write_clip(tmp_path / "clip.mp4", frames)
    (tmp_path / "clip.SRT").write_text(subtitles(["[latitude: 47.0] [longitude: 8.0]"] * 2))
    locate = LocateOptions(height=20, pitch=-90, yaw=0, focal=28)
    detect_files(
        tmp_path / "clip.mp4", "car, person", tmp_path / "out", model=Rectangles(), locate=locate
    )
    tab = Tab(serve(tmp_path / "out"))
    assert sorted(tab.post("gallery", grouped=True)["sightings"]) == [6, 15, 16]
    person = next(box for box in tab.boxes(10) if box["label"] == "person")
    assert crop_colour(tab, person) == pytest.approx(BLUE, abs=20)
    assert crop_colour(tab, person | {"picture": 9}) != pytest.approx(BLUE, abs=60)

    tab.judge(person, "reject", whole=True)
    tab.draw(7, "car", [20, 20, 44, 32])
    assert [row["sightings"] for row in features(tab.export("geojson"))] == [16, 16]
    tab.check(13)
    (sample,) = read_dataset(tab.export("dataset")).samples
    assert np.abs(read_photo(sample.path).pixels - frames[13].astype(int))[72:80, 22:48].mean() < 12
    assert len(sample.boxes) == 2


def test_a_block_of_a_map_holds_every_box_that_reaches_into_it(tmp_path, serve):
    # At 2 cm a pixel the map is searched, and so trained on, at half its size.
    cars = [(100, 100, 300, 200), (2900, 100, 3100, 200), (5500, 100, 5700, 200)]
    write_map(tmp_path / "map.tif", paint(ground(6000, 320), cars), resolution=0.02)
    detect_files(tmp_path / "map.tif", "car", tmp_path / "out", model=Rectangles())
    tab = Tab(serve(tmp_path / "out"))
    assert [len(tab.boxes(block)) for block in (0, 1)] == [2, 2]
    assert sum(tab.post("tally")["pictures"]) == len(tab.get("map")["objects"]) == 3
    assert crop_colour(tab, tab.near(1, cars[2])) == pytest.approx(RED, abs=20)

    tab.judge(tab.near(1, cars[2]), "reject")
    (suggested,) = tab.task("trial", picture=1, find="car")["boxes"]
    assert suggested["box"] == pytest.approx(cars[2], abs=3)
    tab.post("undo")
    tab.check(1)
    (sample,) = read_dataset(tab.export("dataset")).samples
    pixels = read_photo(sample.path).pixels
    assert sample.height == 160 and len(sample.boxes) == 2
    for box in sample.boxes:
        assert middle(pixels, box) == pytest.approx(RED, abs=20)
        assert box[2:] - box[:2] == pytest.approx([100, 50], abs=2)


def test_moved_photos_are_named_and_can_be_pointed_to(flight, tmp_path, serve):
    shutil.copytree(flight.photos[0].parent, tmp_path / "card")
    photos = {
        tmp_path / "card" / shot.path.name: [("car", 0.8, box) for box in shot.boxes.tolist()]
        for shot in flight.shots[:2]
    }
    folder = write_run(tmp_path / "out", photos, (640, 480))
    places = [[found.lat, found.lon] for found in locate_run(folder).objects]
    (tmp_path / "card").rename(tmp_path / "archive")

    tab = Tab(serve(folder))
    assert "SYNTHETIC_0001.JPG, SYNTHETIC_0002.JPG" in tab.run["notes"][0]
    for attempt in (
        lambda: tab.fetch("pictures/1/image"),
        lambda: tab.check(1),
        lambda: tab.export("csv"),
    ):
        with pytest.raises(Refused, match=r"SYNTHETIC_0002\.JPG.*--sources"):
            attempt()

    tab = Tab(serve(folder, sources=tmp_path / "archive"))
    assert not tab.run["notes"]
    assert tab.fetch("pictures/1/image") == flight.photos[1].read_bytes()
    assert [[row["lat"], row["lon"]] for row in tab.get("map")["objects"]] == places
