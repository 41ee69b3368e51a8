"""The packaged model, on real pictures and on the demo."""

import numpy as np
import pytest
import tiny
from PIL import Image
from pyproj import Geod

import skysift
from skysift.boxes import iou
from skysift.cli.main import run
from skysift.models.catalogue import STARTER
from skysift.training.adapt_recipe import changed, read_adapt_recipe


@pytest.fixture(scope="module")
def starter():
    return skysift.load("starter", device="cpu")


def test_it_is_small_and_states_its_terms(starter):
    assert STARTER.stat().st_size < 10_000_000
    assert "non-commercial" in starter.model.card.licence


def test_the_survey_has_three_cars(starter, data, tmp_path):
    assert len(starter.detect(data / "survey/DJI_0031.JPG", "car")) == 3
    assert len(starter.detect(data / "survey/DJI_0019.JPG", "car")) == 0
    cars = skysift.detect_files(data / "survey", "car", tmp_path, model=starter).located.objects
    assert len(cars) == 3
    middle = sorted(cars, key=lambda car: car.lat)[1]
    assert Geod(ellps="WGS84").inv(middle.lon, middle.lat, -91.993787, 46.842389)[2] < 5


def test_it_beats_the_papers_zero_shot_figure(starter, data):
    assert skysift.evaluate(data / "VisDrone2019-DET-val", model=starter).score.ap > 0.135


@pytest.mark.parametrize(("group", "member"), [("person", "pedestrian"), ("vehicle", "car")])
def test_a_group_gives_one_box_for_each_object(starter, data, group, member):
    photo = Image.open(data / "VisDrone2019-DET-val/images/0000289_03201_d_0000827.jpg")
    found, members = (starter.detect(photo, word, threshold=0.2) for word in (group, member))
    assert len(found) >= len(members) > 2
    assert np.triu(iou(found.boxes[:, None], found.boxes), 1).max() <= starter.model.card.nms_iou


def test_the_demo_needs_no_download_and_says_that_it_is_synthetic(tmp_path, capsys, monkeypatch):
    monkeypatch.delattr("skysift.models.hub._snapshot")
    assert run(["demo", "--out", str(tmp_path)]) == 0
    assert "synthetic" in capsys.readouterr().out
    again = skysift.run_demo(tmp_path)
    assert len(again.errors) == again.cars and again.errors.max() < 0.3
    assert run(["demo", "--out", str(tmp_path / "results")]) == 2  # Not a demo's own folder.


def test_an_adaptation_outlasts_a_release_with_other_weights(tmp_path, monkeypatch):
    labels = tiny.squares(tmp_path / "data")
    names = {"text": {"prompts": {"red thing": "car", "blue thing": "bus"}}}  # Needs no encoder.
    recipe = changed(read_adapt_recipe("adapt-yolo-world"), **names)
    skysift.adapt(labels, tmp_path / "mine", recipe=recipe, method="head", steps=1, score=False)
    monkeypatch.setattr("skysift.models.catalogue.STARTER", tmp_path / "gone.safetensors")
    detector = skysift.load(tmp_path / "mine", device="cpu")
    assert len(detector.detect(labels.parent / "0.png", "car", threshold=0))
    assert detector.model.card.sight.finest is None  # Its new classes may be any size.
