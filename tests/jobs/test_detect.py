import json
import subprocess
import sys

import numpy as np
import pytest
from jobs.standin import Rectangles, read_output, write_photo
from PIL import Image

import skysift
from skysift.cli.main import run
from skysift.errors import UsageError


@pytest.fixture
def command(monkeypatch):
    monkeypatch.setattr("skysift.jobs.detect.load", lambda *_, **__: Rectangles())
    return lambda *words: run(["detect", *map(str, words)])


def test_a_folder_gives_a_line_for_each_photo_and_a_record_of_the_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_photo(tmp_path / "card/поле.png", people=[(80, 50, 90, 62)])
    write_photo(tmp_path / "card/a.png", cars=[])
    stages = []
    summary = skysift.detect_files(
        "card", "Auto=car, person", "out", model=Rectangles(), progress=lambda *s: stages.append(s)
    )
    empty, busy = read_output("out")
    assert empty == {"source": "card/a.png", "width": 128, "height": 96, "detections": []}
    assert {record["label"]: record["box"] for record in busy["detections"]} == {
        "Auto": [10, 20, 40, 36],
        "person": [80, 50, 90, 62],
    }
    assert (summary.counts, summary.failures) == ({"Auto": 1, "person": 1}, {})
    assert ("Searching", 2, 2) in stages
    record = json.loads((tmp_path / "out/run.json").read_text())
    assert (record["format_version"], record["directory"]) == (1, str(tmp_path))
    assert record["prompts"] == {"Auto": ["car"], "person": ["person"]}


def test_ids_are_distinct_and_outlast_a_change_of_prompts(tmp_path):
    for name in "ab":
        write_photo(tmp_path / f"card/{name}.png", people=[(80, 50, 90, 62)])
    ids = []
    for out, find in (("one", "car"), ("two", "person, car")):
        skysift.detect_files(tmp_path / "card", find, tmp_path / out, model=Rectangles())
        ids.append({r["id"] for line in read_output(tmp_path / out) for r in line["detections"]})
    assert (len(ids[0]), len(ids[1])) == (2, 4)
    assert ids[0] < ids[1]


def test_broken_files_of_every_kind_get_a_line_and_the_rest_go_on(tmp_path, command, capsys):
    whole = write_photo(tmp_path / "card/z.jpg").read_bytes()
    broken = {"a.jpg": whole[:900], "b.mp4": b"no video", "c.tif": b"II*\0junk", "d.mov": b""}
    for name, content in broken.items():
        (tmp_path / "card" / name).write_bytes(content)
    (tmp_path / "card/e.jpg").symlink_to("gone.jpg")
    assert command(tmp_path / "card", "--find", "car", "--out", tmp_path / "out", "--draw") == 1
    lines = read_output(tmp_path / "out")
    assert ["error" in line for line in lines] == [True] * 5 + [False]
    assert "ends early" in lines[0]["error"]
    assert capsys.readouterr().out.split() == ["label", "detections", "car", "1"]
    assert [path.name for path in (tmp_path / "out/drawn").iterdir()] == ["z.jpg"]


def test_sources_of_one_name_are_drawn_apart_even_in_a_later_run(tmp_path):
    for name, top in (("b/x.png", 20), ("b/X.bmp", 40), ("a/x.png", 60)):
        write_photo(tmp_path / "card" / name, cars=[(70, top, 100, top + 16)])
        draw = name != "b/X.bmp"
        skysift.detect_files(
            tmp_path / "card", "car", tmp_path / "o", model=Rectangles(), draw=draw
        )
    tops = {}
    for path in (tmp_path / "o/drawn").iterdir():
        red, green, _ = np.asarray(Image.open(path))[:, 85].T
        tops[path.name.lower()] = int(np.flatnonzero((red > 180) & (green < 70)).mean() // 20 * 20)
    assert sorted(tops.values()) == [20, 40, 60]
    assert tops["x.jpg"] == 20


def test_labels_are_written_only_when_asked_for(tmp_path, command, caplog):
    write_photo(tmp_path / "card/a.png")
    words = tmp_path / "card", "--find", "car", "--out", tmp_path / "out"
    assert command(*words, "--format", "coco,yolo", "--format", "visdrone") == 0
    assert (tmp_path / "out/visdrone/a.txt").read_text().startswith("10,20,30,16,")
    (tmp_path / "out/yolo/labels/a.txt").write_text("corrected")
    write_photo(tmp_path / "card/b.png")
    assert command(*words, "--format", "coco") == 0
    assert (tmp_path / "out/yolo/labels/a.txt").read_text() == "corrected"
    assert "--format yolo" in caplog.text and "--format coco" not in caplog.text
    assert len(json.loads((tmp_path / "out/coco.json").read_text())["annotations"]) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--format", "pdf"], "no format 'pdf'"),
        (["--find", "thing=car", "--format", "visdrone"], "thing"),
        (["--stride", "0"], "stride must be"),
        (["--pitch", "170"], "pitch must be"),
        (["--workers", "2"], "give ray too"),
    ],
)
def test_a_wrong_call_is_refused_before_any_work(tmp_path, command, capsys, words, message):
    find = [] if "--find" in words else ["--find", "car"]
    assert command(write_photo(tmp_path / "a.png"), *find, "--out", tmp_path / "out", *words) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_overwriting_never_deletes_inputs_or_a_strangers_files(tmp_path):
    photo, out = write_photo(tmp_path / "a.png"), tmp_path / "out"
    mine = write_photo(tmp_path / "project/crops/wheat.png")
    with pytest.raises(UsageError, match="not from a detect job"):
        skysift.detect_files(photo, "car", tmp_path / "project", model=Rectangles(), overwrite=True)
    skysift.detect_files(photo, "car", out, model=Rectangles(), draw=True)
    with pytest.raises(UsageError, match="where the job writes"):
        skysift.detect_files(out / "drawn", "car", out, model=Rectangles(), overwrite=True)
    assert mine.exists() and (out / "drawn/a.jpg").exists()


def test_a_warm_run_on_one_photo_imports_nothing_heavy(tmp_path):
    photo = write_photo(tmp_path / "a.jpg", cars=[])
    skysift.load().detect(photo, "car")
    script = "import sys; from skysift.cli.main import run; run(sys.argv[1:]); print(*sys.modules)"
    words = ["detect", photo, "--find", "car", "--device", "cpu", "--out", tmp_path / "out"]
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, check=True)
    assert len(read_output(tmp_path / "out")) == 1
    heavy = {"torch", "transformers", "av", "rasterio", "scipy", "pyproj", "ray", "pydantic"}
    assert not heavy.intersection(done.stdout.decode().split())


@pytest.mark.parametrize("record", [None, '{"epochs": 3}'])
def test_another_tools_detections_do_not_make_a_folder_ours_to_clear(tmp_path, record):
    photo, out = write_photo(tmp_path / "a.png"), tmp_path / "project"
    mine = write_photo(out / "crops/wheat.png")
    (out / "detections.jsonl").write_text('{"image": 1}\n')
    if record:
        (out / "run.json").write_text(record)
    with pytest.raises(UsageError, match="not from a detect job"):
        skysift.detect_files(photo, "car", out, model=Rectangles(), overwrite=True)
    assert mine.exists()


def test_overwriting_that_was_cut_short_can_be_done_again(tmp_path):
    photo, out = write_photo(tmp_path / "a.png"), tmp_path / "out"
    skysift.detect_files(photo, "car", out, model=Rectangles(), draw=True)
    (out / "detections.jsonl").unlink()
    skysift.detect_files(photo, "person", out, model=Rectangles(), overwrite=True)
    assert not (out / "drawn").exists()


def test_an_output_that_cannot_be_written_is_a_wrong_call(tmp_path, command, capsys):
    photo = write_photo(tmp_path / "a.png")
    assert command(photo, "--find", "car", "--out", photo / "out") == 2
    assert f"cannot write to {photo / 'out'}" in capsys.readouterr().err
