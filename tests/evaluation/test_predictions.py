import json
import subprocess
import sys

import pytest
from evaluation import labelled as made
from evaluation.labelled import SCENE, write

import skysift
from skysift import UsageError

pytestmark = pytest.mark.usefixtures("in_scratch_folder")
# All three objects, and above them a false car: cars get 2/3 and the bus 1.
GUESSES = {
    "a": [("car", 10, 20, 30, 40, 0.8), ("bus", 100, 10, 50, 20, 0.7)],
    "b": [("car", 60, 50, 20, 10, 0.6)],
    "c": [("car", 1, 1, 9, 9, 0.9)],
}


@pytest.fixture
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made.visdrone(tmp_path / "set")


def line(source, rows, **more):
    boxes = [{"label": n, "score": s, "box": [x, y, x + w, y + h]} for n, x, y, w, h, s in rows]
    return json.dumps({"source": source, "detections": boxes, **more}) + "\n"


def results(image, category):
    return json.dumps(
        [
            {"image_id": image(name), "category_id": category(label), "bbox": box, "score": score}
            for name, rows in GUESSES.items()
            for label, *box, score in rows
        ]
    )


def as_detect_output(root):
    lines = [line(f"D:\\card\\{name.upper()}.JPG", rows) for name, rows in GUESSES.items()]
    return write(root / "out/detections.jsonl", "\ufeff" + "\r\n".join(lines)).parent


def as_raster_blocks(root):
    blocks = [(name, row) for name, rows in GUESSES.items() for row in rows]
    lines = [line(f"{name}.jpg", [row], window=row[1:5]) for name, row in blocks]
    return write(root / "blocks.json", "".join(lines))


def as_coco_results_by_stem(root):
    return write(root / "results.json", results(str, {"car": 4, "bus": 9}.get))


def as_coco_results_by_names(root):
    return write(root / "results.json", results("{}.jpg".format, str))


def as_visdrone_results(root):
    for name, rows in GUESSES.items():
        lines = [
            f"{x},{y},{w},{h},{s},{4 if n == 'car' else 9},-1,-1\n" for n, x, y, w, h, s in rows
        ]
        write(root / f"results/{name}.txt", "".join(lines))
    return root / "results"


def as_yolo_with_scores(root):
    for name, rows in GUESSES.items():
        lines = [f"{made.yolo_rows([row[:5]]).strip()} {row[5]}\n" for row in rows]
        write(root / f"run/labels/{name}.txt", "".join(lines))
    return write(root / "run/classes.txt", "bus\ncar").parent


@pytest.mark.parametrize("form", [value for name, value in globals().items() if name[:3] == "as_"])
def test_every_form_scores_alike(form, tmp_path):
    result = skysift.evaluate("set", predictions=form(tmp_path))
    assert result.score.class_ap == pytest.approx({"car": 2 / 3, "bus": 1})
    assert result.warnings == []


def test_labels_match_by_prompt(tmp_path):
    made.visdrone(tmp_path / "set", {"a": [("motor", 1, 1, 9, 9)]})
    for label, prompts in [("Motorcycle", None), ("scooter", {"motor": "scooter"})]:
        file = write(tmp_path / "p.jsonl", line("a.jpg", [(label, 1, 1, 9, 9, 0.5)]))
        result = skysift.evaluate("set", predictions=file, prompts=prompts)
        assert result.score.class_ap["motor"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (line("z.jpg", []), "z.jpg is not among the 3 labelled images"),
        (line("b.jpg", [("boat", 1, 1, 9, 9, 0.5)]), "'boat' is not a class"),
        (line("a.jpg", []), "a.jpg already has predictions at .*line 1"),
        (line("b.jpg", [("car", 50, 50, -40, 9, 0.5)]), "a box must be x1, y1, x2, y2"),
        (line("b.jpg", [("car", 1, 1, 9, 9, float("nan"))]), r"detections\[0\].score: .*finite"),
        (line("b.jpg", [], width=640, height=320), ".* of 640x320, but .* is 200x100"),
        ('{"source": "b.jpg"}', "'detections' is missing"),
        ('{"source": "b.jpg", "detec', "Invalid JSON"),
    ],
)
def test_a_line_that_does_not_fit(second, cause, tmp_path):
    file = write(tmp_path / "p.jsonl", line("a.jpg", []) + second)
    with pytest.raises(UsageError, match=f"p.jsonl, line 2: {cause}"):
        skysift.evaluate("set", predictions=file)


def test_a_failed_export_is_no_score_of_zero(tmp_path):
    with pytest.raises(UsageError, match=r"p.jsonl is empty"):
        skysift.evaluate("set", predictions=write(tmp_path / "p.jsonl", "\n"))


def test_coco_results_use_the_ids_of_a_coco_dataset(tmp_path):
    labels = write(tmp_path / "labels.json", json.dumps(made.coco_content()))
    image, category = list(SCENE).index, {"car": 1, "bus": 2}.get

    def score(text):
        file = write(tmp_path / "p.json", text.replace("}, ", "},\n"))
        return skysift.evaluate(labels, predictions=file).score

    assert score(results(image, category)).ap == pytest.approx(5 / 6)
    assert score("[]").ap == 0
    with pytest.raises(UsageError, match=r"p.json, line 4: the image id 3 is not among"):
        score(results(lambda name: image(name) + 1, category))
    with pytest.raises(UsageError, match=r"p.json, line 2: no class has the id 3"):
        score(results(image, lambda name: category(name) + 1))


def test_ids_for_yolo_classes_count_from_0_or_1_only_where_that_is_certain(tmp_path):
    made.yolo(tmp_path / "yolo/images", tmp_path / "yolo/labels")
    write(tmp_path / "yolo/classes.txt", "bus\ncar")
    for ids in ({"bus": 0, "car": 1}, {"bus": 1, "car": 2}):
        file = write(tmp_path / "p.json", results(str, ids.get))
        assert skysift.evaluate("yolo", predictions=file).score.ap == pytest.approx(5 / 6)
    with pytest.raises(UsageError, match="could count from 0 or from 1"):
        skysift.evaluate("yolo", predictions=write(file, results(str, lambda name: 1)))


def test_images_that_share_a_name_need_their_folder(tmp_path):
    document = made.coco_content({"day/a": SCENE["a"], "night/a": []})
    labels = write(tmp_path / "labels.json", json.dumps(document))
    file = write(tmp_path / "p.jsonl", line("/card/day/a.jpg", GUESSES["a"]))
    assert skysift.evaluate(labels, predictions=file).score.ap == pytest.approx(1)
    with pytest.raises(UsageError, match=r"could be .*day/a.jpg or .*night/a.jpg"):
        skysift.evaluate(labels, predictions=write(file, line("a.jpg", [])))


def test_a_frame_of_another_uavdt_sequence_is_unknown(tmp_path):
    write(tmp_path / "GT/M0203_gt_whole.txt", "1,1,5,5,9,9,1,1,1")
    write(tmp_path / "GT/M0203_gt_ignore.txt", "")
    file = write(tmp_path / "p.jsonl", line("M0205/img000001.jpg", [("car", 5, 5, 9, 9, 1)]))
    with pytest.raises(UsageError, match="is not among"):
        skysift.evaluate("GT", predictions=file, protocol="uavdt")


def test_silence_and_failures_are_scored_as_nothing_and_reported(tmp_path):
    failed = '{"source": "b.jpg", "error": "the file ends early"}'
    file = write(tmp_path / "p.jsonl", line("a.jpg", GUESSES["a"]) + failed)
    result = skysift.evaluate("set", predictions=file)
    assert result.score.classes["car"].recall == 0.5
    assert "b.jpg: the file ends early" in result.warnings[0]
    assert result.warnings[1].startswith("1 of 3 images are not in the predictions")


def test_a_raster_that_failed_part_way_is_reported(tmp_path):
    block = json.loads(line("a.jpg", GUESSES["a"])) | {"window": [0, 0, 100, 100]}
    lines = block, {"source": "a.jpg", "error": "a block is damaged"}
    file = write(tmp_path / "p.jsonl", "\n".join(map(json.dumps, lines)))
    result = skysift.evaluate("set", predictions=file)
    assert result.score.classes["car"].recall == 0.5
    assert "a.jpg: a block is damaged" in result.predictions.failed[0]


def test_scoring_does_not_import_torch(tmp_path):
    code = "import skysift, sys; skysift.evaluate('set', predictions='out'); print(*sys.modules)"
    as_detect_output(tmp_path)
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "hotcoco" in loaded
    assert "torch" not in loaded


@pytest.mark.parametrize("extra", [{}, {"parts": [{"note": "}, {"}] * 9}])
def test_long_result_lists_lose_no_row_and_place_their_errors(extra, tmp_path):
    row = {"image_id": "a", "category_id": 4, "bbox": [1, 1, 9, 9]}
    rows = [json.dumps(row | {"score": i} | (extra if i > 1000 else {})) for i in range(2000)]
    file = write(tmp_path / "p.json", "[" + ",\n".join(rows) + "]\n")
    found = skysift.evaluate("set", predictions=file).predictions.found[0]
    assert found.scores.tolist() == list(range(2000))
    with pytest.raises(UsageError, match=r"line 2001: \[2000\]: 'score' is missing"):
        rows.append(json.dumps(row))
        skysift.evaluate("set", predictions=write(file, "[" + ",\n".join(rows) + "]"))
