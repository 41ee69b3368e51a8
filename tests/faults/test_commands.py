"""A full disk, a folder that cannot be written and Ctrl-C: one line, and nothing is lost."""

import json
import signal

import pytest
import tiny
from evaluation import labelled as made
from jobs.standin import Rectangles, read_output, traffic, write_clip, write_photo

import skysift
from skysift.cli.main import run
from skysift.jobs.drawing import draw_source
from skysift.models.checkpoint import read_weights
from skysift.training.run_folder import RunFolder
from skysift.training.trainer import Trainer

RECIPE = """
validations = 0
network = {{ scale = "n", text_encoder = '{}' }}
optimiser = {{ batch = 2, name = "sgd" }}
augment = {{ size = 64 }}
"""


@pytest.fixture
def fails(capsys):
    """Runs a command that must fail, and gives its one message."""

    def fails(*words, status=1):
        capsys.readouterr()
        assert run(list(map(str, words))) == status
        (message,) = capsys.readouterr().err.splitlines()
        return message.removeprefix("skysift: ")

    return fails


@pytest.fixture
def ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def detect(tmp_path, monkeypatch):
    monkeypatch.setattr("skysift.jobs.detect.load", lambda *_, **__: Rectangles())
    write_photo(tmp_path / "card/a.png")
    write_clip(tmp_path / "card/b.mp4", traffic(20))
    return "detect", tmp_path / "card", "--find", "car", "--format", "coco", "--draw", "--out"


@pytest.fixture
def train(encoder, tmp_path):
    recipe = made.write(tmp_path / "recipe.toml", RECIPE.format(encoder))
    return "train", recipe, "--data", tiny.squares(tmp_path / "set"), "--steps", 2, "--out"


def succeeds(*words):
    assert run(list(map(str, words))) == 0


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def test_detect_goes_on_whichever_file_fills_the_disk(detect, fails, full_disk, tmp_path):
    succeeds(*detect, tmp_path / "whole")
    whole = contents(tmp_path / "whole")
    names = set()
    for size in sorted({len(data) - 1 for data in whole.values() if len(data) > 400}):
        out = tmp_path / str(size)
        with full_disk(size):
            path, cause = fails(*detect, out).rsplit(": ", 1)
        assert cause == "File too large" and path.startswith(str(out))
        names.add(path.removeprefix(str(out)))
        succeeds(*detect, out)
        assert contents(out) == whole
    assert len(names) > 1


def test_a_video_that_cannot_be_drawn_is_named(detect, full_disk, tmp_path):
    succeeds(*detect[:4], "--out", out := tmp_path / "out")
    lines = read_output(out)
    target, frames = out / "b.mp4", (line for line in lines if "frame" in line)
    with full_disk(1000), pytest.raises(OSError, match=r"too large.*b\.mp4"):
        draw_source(tmp_path / "card/b.mp4", target, frames, ["car"], skysift.ReadOptions())
    assert not list(out.glob("*.mp4"))


def test_detect_goes_on_after_ctrl_c(detect, fails, ctrl_c, tmp_path, monkeypatch):
    succeeds(*detect, tmp_path / "whole")
    with monkeypatch.context() as patch:
        stopping = Rectangles(lambda calls: calls == 14 and ctrl_c())
        patch.setattr("skysift.jobs.detect.load", lambda *_, **__: stopping)
        assert fails(*detect, tmp_path / "out", status=130) == "interrupted"
    assert 0 < len(read_output(tmp_path / "out")) < 21
    succeeds(*detect, tmp_path / "out")
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_lines_that_a_power_cut_blanked_are_searched_again(detect, tmp_path):
    succeeds(*detect[:4], "--out", out := tmp_path / "out")
    log = out / "detections.jsonl"
    whole = log.read_bytes()
    log.write_bytes(whole[:2000] + bytes(1000) + whole[3000:])
    succeeds(*detect[:4], "--out", out)
    assert log.read_bytes() == whole


@pytest.mark.parametrize("edit", [(b'"car"', b'"van"'), (b'"id"', b'"note"')], ids=["label", "id"])
def test_an_edited_line_is_named_and_kept(edit, detect, fails, tmp_path):
    succeeds(*detect[:4], "--out", out := tmp_path / "out")
    log = out / "detections.jsonl"
    log.write_bytes(edited := log.read_bytes().replace(*edit, 1))
    assert fails(*detect, out, status=2).startswith(f"{log}, line 1,")
    assert log.read_bytes() == edited


def test_ctrl_c_costs_training_no_step(train, fails, ctrl_c, tmp_path, monkeypatch):
    succeeds(*train, tmp_path / "whole")
    step, out = Trainer._step, tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_step", lambda *given: ctrl_c() or step(*given))
        assert fails(*train, out, status=130) == "interrupted"
    assert RunFolder(out).load_state()[0].step == 1
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    succeeds(*train, out)
    ours, whole = (read_weights(path / "model.safetensors") for path in (out, tmp_path / "whole"))
    assert all(ours[name].equal(whole[name]) for name in whole)


def test_a_second_ctrl_c_does_not_wait(train, fails, ctrl_c, tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "_step", lambda *_: ctrl_c() or ctrl_c() or pytest.fail("went on"))
    assert fails(*train, tmp_path / "out", status=130) == "interrupted"


def test_an_output_that_cannot_be_made_is_refused(detect, train, fails, tmp_path):
    out = made.write(tmp_path / "file", "") / "out"
    for command in (detect, train):
        assert fails(*command, out, status=2) == f"cannot write to {out}: Not a directory"


@pytest.mark.parametrize("option", ["--report", "--save-predictions", "--fit-thresholds"])
def test_a_full_disk_leaves_an_earlier_report_whole(option, fails, full_disk, tmp_path):
    line = {"label": "car", "score": 0.5, "box": [10, 20, 40, 60]}
    lines = (json.dumps({"source": f"{name}.jpg", "detections": [line]}) for name in "abc")
    predictions = made.write(tmp_path / "found.jsonl", "\n".join(lines))
    words = "evaluate", made.visdrone(tmp_path / "set"), "--predictions", predictions, option
    earlier = made.write(tmp_path / "out/earlier", "mine")
    with full_disk(20):
        assert fails(*words, earlier) == f"{earlier}: File too large"
    assert list(contents(earlier.parent).values()) == [b"mine"]


def test_an_export_to_a_full_disk_names_its_folder(fails, full_disk, tmp_path):
    with full_disk(20):
        assert fails("export", "starter", "--out", tmp_path) == f"{tmp_path}: File too large"
    assert not list(tmp_path.iterdir())


def test_running_out_of_memory_is_said_in_words(detect, fails, tmp_path, monkeypatch):
    greedy = Rectangles(lambda _: bytes(2**62))
    monkeypatch.setattr("skysift.jobs.detect.load", lambda *_, **__: greedy)
    assert fails(*detect, tmp_path / "out") == "out of memory."
