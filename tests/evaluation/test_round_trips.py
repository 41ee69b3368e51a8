"""What `detect --format` writes reads back, as predictions and as a dataset."""

import json
import sys

import numpy as np
import pytest
from evaluation import labelled as made
from hypothesis import given, settings
from hypothesis import strategies as st

from skysift import Detections, UsageError
from skysift.datasets.read import read_dataset
from skysift.evaluation.predictions import read_predictions, save_predictions
from skysift.outputs.convert import check_format, convert_output

LABELS = ("motorcycle", "Car", "bus")


def detect_output(folder, lines, labels=LABELS):
    made.write(folder / "run.json", json.dumps({"labels": labels}))
    size = {"width": 200, "height": 100}
    made.write(folder / "detections.jsonl", "".join(json.dumps(size | r) + "\n" for r in lines))
    return folder


def guesses(random):
    count = random.integers(6)
    low = random.uniform(0, 50, (count, 2))
    boxes = np.hstack([low, low + random.uniform(1, 50, (count, 2))]).round(2)
    scores = np.sort(random.random(count))[::-1].round(5)
    return Detections(boxes, scores, random.integers(3, size=count), LABELS)


@pytest.mark.parametrize("format", ["coco", "yolo", "visdrone", "jsonl"])
@settings(max_examples=10)
@given(seed=st.integers(0, 10_000))
def test_nothing_is_lost(format, seed, tmp_path_factory):
    root, random = tmp_path_factory.mktemp(format), np.random.default_rng(seed)
    dataset = read_dataset(made.visdrone(root / "set"))
    found = [guesses(random) for _ in dataset.samples]
    if format == "jsonl":
        save_predictions(written := root / "saved.jsonl", dataset, found)
    else:
        pairs = zip(dataset.samples, found, strict=True)
        lines = [{"source": str(s.path), "detections": own.to_records()} for s, own in pairs]
        written = convert_output(detect_output(root / "out", lines), format)
    for before, after in zip(found, read_predictions(written, dataset).found, strict=True):
        assert after.boxes == pytest.approx(before.boxes, abs=1e-9)
        assert after.scores.tolist() == before.scores.tolist()
        assert after.labels.tolist() == [("motor", "car", "bus")[i] for i in before.classes]
    if format in ("coco", "yolo"):
        labelled = read_dataset(written)
        assert labelled.classes == LABELS
        for before, sample in zip(found, labelled.samples, strict=True):
            assert sample.boxes == pytest.approx(before.boxes, abs=1e-9)
            assert sample.classes.tolist() == before.classes.tolist()


def test_blocks_join_frames_part_and_names_never_clash(tmp_path):
    car = [{"label": "Car", "score": 0.5, "box": [1, 2, 4, 6]}]
    lines = [
        {"source": "map.tif", "window": [0, 0, 100, 100], "detections": car},
        {"source": "day/a.jpg", "detections": []},
        {"source": "night/A.jpg", "detections": car},
        {"source": "broken.jpg", "error": "the file ends early"},
        {"source": "clip.mp4", "frame": 7, "detections": car},
        {"source": "map.tif", "window": [100, 0, 100, 100], "detections": car},
    ]
    row = "1,2,3,4,0.5,4,-1,-1\n"
    folder = convert_output(detect_output(tmp_path, lines), "visdrone")
    files = {file.stem: file.read_text() for file in folder.iterdir()}
    assert files == {"map": row * 2, "day_a": "", "night_A": row, "clip_000007": row}
    document = json.loads(convert_output(tmp_path, "coco").read_text())
    assert [row["id"] for row in document["categories"]] == [1, 2, 3]
    assert [row["image_id"] for row in document["annotations"]] == [1, 1, 3, 4]
    convert_output(detect_output(tmp_path, lines[:1]), "visdrone")
    assert [file.name for file in folder.iterdir()] == ["map.txt"]


def test_labels_stay_text(tmp_path):
    labels = ("no", "a: b", "汽车", "#1")
    line = {"source": str(made.photo(tmp_path / "a.jpg")), "detections": []}
    for format in ("coco", "yolo"):
        written = convert_output(detect_output(tmp_path / "out", [line], labels), format)
        assert read_dataset(written).classes == labels


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file name that is not UTF-8")
def test_sources_are_found_from_where_detect_ran(tmp_path):
    made.photo(tmp_path / "card/caf\udce9.jpg")
    folder = detect_output(tmp_path / "out", [{"source": "card/caf\udce9.jpg", "detections": []}])
    made.write(folder / "run.json", json.dumps({"labels": ["car"], "directory": str(tmp_path)}))
    dataset = read_dataset(convert_output(folder, "yolo"))
    assert dataset.samples[0].path.samefile(tmp_path / "card/caf\udce9.jpg")
    assert read_predictions(folder, dataset).unmentioned == []


def test_visdrone_has_no_number_for_other_things():
    with pytest.raises(UsageError, match="fixed classes: 'boat'"):
        check_format("visdrone", ["car", "boat"])
