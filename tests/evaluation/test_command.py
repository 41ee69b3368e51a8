"""`skysift evaluate`, with the real pipeline around a network that always says the same."""

import json

import numpy as np
import pytest
from evaluation import labelled as made

from skysift.cli.main import run
from skysift.evaluation.thresholds import load_thresholds
from skysift.models.card import Card, Sight
from skysift.models.model import Model
from skysift.pipeline import detector

SCENE = {"a": [("car", 10, 20, 30, 40)], "b": [("motor", 10, 20, 30, 40)]}
# What the network makes of that one box. It takes any other prompt for absent.
LOGITS = {"car": 1.0, "motorcycle": -3.0, "scooter": 2.0}


class Engine:
    name = "constant"

    def batch_size(self, shape):
        return 1

    def run(self, tiles, text, floor):
        return np.array([[[10.0, 20, 40, 60]]]), text.T[None]


class Words(Model):
    def embed(self, prompts):
        return np.array([[LOGITS.get(prompt, -20.0)] for prompt in prompts])


@pytest.fixture
def evaluate(tmp_path, monkeypatch, capsys):
    card = Card("constant", {}, "none", Sight(200, 256, 32), "CC0", threshold=0.3, nms_iou=0.5)
    monkeypatch.setattr(detector, "open_model", lambda name: Words(name, card, "0", None))
    monkeypatch.setattr(detector, "open_engine", lambda *arguments: Engine())
    monkeypatch.chdir(tmp_path)
    made.visdrone(tmp_path / "set", SCENE)

    def call(*arguments, status=0):
        assert run(["evaluate", "set", *arguments]) == status
        out, err = capsys.readouterr()
        return err if status == 2 else json.loads(out) if "--json" in arguments else out

    return call


def test_a_result_says_how_it_was_reached(evaluate):
    result = evaluate("--model", "m", "--json", "--tile", "off")
    # Tied scores rank by image: the car comes first, the motorcycle second.
    assert [own["ap"] for own in result["classes"].values()] == pytest.approx([1, 0.5])
    stated = [result[key] for key in ("name", "images", "protocol", "max_detections", "tile")]
    assert stated == ["m", 2, "coco", 500, "off"]
    assert result["prompts"]["motor"] == "motorcycle"
    assert result["search"]["views"].startswith("a 200x100 image is fed as 1 of 224x128")
    text = evaluate("--model", "m", "--protocol", "visdrone", "--max-detections", "7")
    for words in ["2 images", "the first 7 detections", "motor=motorcycle", "threshold 0.001"]:
        assert words in text


def test_options_reach_the_model(evaluate):
    def recall(*options):
        classes = evaluate("--model", "m", "--json", *options)["classes"]
        return [own["recall"] for own in classes.values()]

    assert recall() == [1, 1]
    assert recall("--one-label") == recall("--threshold", "0.5") == [1, 0]
    assert recall("--one-label", "--prompts", "motor=scooter") == [0, 1]


def test_uavdt_asks_for_one_label_so_that_a_vehicle_is_found_once(evaluate):
    result = evaluate("--model", "m", "--json", "--protocol", "uavdt")
    assert (result["detections"], result["ap"]) == (2, 1)


def test_what_is_saved_scores_like_the_model(evaluate, tmp_path):
    saving = ["--save-predictions", "p.jsonl", "--submission", "sub", "--fit-thresholds", "t.json"]
    evaluate("--model", "m", *saving)
    sources = ["--predictions", "p.jsonl", "--predictions", "sub", "--model", "m"]
    result = evaluate(*sources, "--json", "--report", "report.html")
    assert [other["difference"]["ap"] for other in result["compared"]] == [0, 0]
    assert "cannot be told from noise" in (tmp_path / "report.html").read_text()
    fitted = load_thresholds("t.json", ["car", "motorcycle"])
    assert fitted == pytest.approx({"car": 0.731, "motorcycle": 0.047}, abs=0.001)


def test_a_detect_output_brings_its_own_settings(evaluate, tmp_path):
    search = detector.load("m").search("car=sedan")
    made.write(tmp_path / "out/run.json", json.dumps(search.describe()))
    made.write(tmp_path / "out/detections.jsonl", '{"source": "a.jpg", "detections": []}')
    text = evaluate("--predictions", "out")
    assert "threshold 0.3" in text
    assert "Prompts: car=sedan\n" in text


def test_a_damaged_photo_costs_only_its_own_objects(evaluate, tmp_path):
    photo = tmp_path / "set/images/a.jpg"
    photo.write_bytes(photo.read_bytes()[:-200])
    result = evaluate("--model", "m", "--json", status=1)
    assert [own["ap"] for own in result["classes"].values()] == pytest.approx([0, 1])
    assert "a.jpg: the file ends early" in result["failed_images"][0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--predictions", "typo.json"], "no predictions at typo.json"),
        (["--max-detections", "0"], "must be 1 or more"),
        (["--prompts", "lorry=truck"], "'lorry' is not a class"),
        (["--submission", "set/annotations"], "new or empty folder"),
        (["--predictions", "p.jsonl", "--report", "p.jsonl"], "name a new file"),
        (["--predictions", "out", "--save-predictions", "out/detections.jsonl"], "name a new file"),
        (["--model", "a", "--model", "b", "--fit-thresholds", "t.json"], "take one model"),
    ],
)
def test_a_wrong_call(evaluate, arguments, message):
    assert message in evaluate(*arguments, status=2)
