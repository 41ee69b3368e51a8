import json
import os
import shutil
import socket
import subprocess
import sys

import pytest

import skysift
from skysift.cli.main import run
from skysift.models.checkpoint import read_card
from skysift.reproduction import run as runner


def read(path):
    return json.loads(path.read_text())


def ours(folder, table):
    (found,) = [each for each in read(folder / "results.json")["tables"] if each["name"] == table]
    return {row["label"]: row["ours"] for row in found["rows"]}


def watch_trainings(patch):
    """A list that gets the folder of each call of train or adapt."""
    calls = []
    for name, place in (("train", 2), ("adapt", 1)):
        real = getattr(runner, name)

        def watched(*arguments, real=real, place=place, **options):
            calls.append(arguments[place].name)
            return real(*arguments, **options)

        patch.setattr(runner, name, watched)
    return calls


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    folder = tmp_path_factory.mktemp("all")
    with pytest.MonkeyPatch.context() as patch:
        calls = watch_trainings(patch)
        assert run(["reproduce", "all", "--quick", "--out", str(folder)]) == 0
    assert len(calls) == len(set(calls)) == 52
    yield folder
    shutil.rmtree(folder)


def test_every_figure_of_our_rows_is_measured_and_none_of_the_quoted(everything):
    results = read(everything / "results.json")
    assert results["quick"] and len(results["tables"]) == 14
    for row in (row for table in results["tables"] for row in table["rows"]):
        for column, value in row["ours"].items():
            blank = row["source"] == "quoted" or row["paper"][column] == "-"
            assert (value is None) == blank, (row["label"], column)
    assert (everything / "results.md").read_text().count("NO REPRODUCTION") == 14


def test_each_row_trained_what_it_names(everything):
    def card(name):
        return read_card(everything / name / "model.safetensors")

    assert card("aeropinworld/baseline-coco").config["pinwheel"] == []
    assert card("aeropinworld/h-coco").config["pinwheel"] == ["P3-P4", "P4-P5"]
    loss = read(everything / "aeropinworld/more-dfl-coco/training.json")["recipe"]["loss"]
    assert (loss["box"], loss["cls"], loss["dfl"]) == (7.5, 0.5, 1.5 * 1.5)
    assert card("dronefine/t-uavdt").classes == ["car", "truck", "bus"]
    assert card("dronefine/l-visdrone").config["config"]["num_feature_levels"] == 5
    options = card("dronefine/rank-96-visdrone").adaptation["options"]
    assert (options["method"], options["rank"], options["gate_form"]) == ("dronefine", 96, "paper")
    words = [row["Words"] for row in ours(everything, "dronefine-4d").values()]
    assert words == [20, 5, 8, 7, 5, 10, 20]


def test_the_counts_are_those_of_adapt_less_the_head(everything):
    def report(name):
        return read(everything / f"dronefine/{name}-visdrone/report.json")

    counts, head = ours(everything, "dronefine-1"), report("head")["trained_parameters"]
    for label, name in {"Full Fine-tuning": "full", "LoRA": "lora", "DroneFINE-T": "t"}.items():
        assert counts[label]["Added"] == report(name)["added_parameters"] / 1e6
        assert counts[label]["Trainable"] == (report(name)["trained_parameters"] - head) / 1e6 > 0


def test_nothing_is_done_twice(everything, monkeypatch, capsys):
    before = (everything / "results.md").read_text()
    for name in ("train", "adapt", "Bench"):
        monkeypatch.delattr(runner, name)
    assert run(["reproduce", "all", "--quick", "--out", str(everything)]) == 0
    assert capsys.readouterr().out == before == (everything / "results.md").read_text()


def test_a_quick_folder_takes_no_real_results(everything, capsys):
    assert run(["reproduce", "7", "--out", str(everything)]) == 2
    assert "holds a quick trial" in capsys.readouterr().err


def test_it_goes_on_after_an_interruption(tmp_path, monkeypatch):
    def stop(stage, done, total):
        if stage.startswith("Scoring dronefine/t-"):
            raise KeyboardInterrupt

    calls = watch_trainings(monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        skysift.reproduce("4b", tmp_path, quick=True, progress=stop)
    measured = [row["mAP"] is not None for row in ours(tmp_path, "dronefine-4b").values()]
    assert measured == [True, False, False]

    model = tmp_path / "dronefine/t-visdrone/model.safetensors"
    model.rename(tmp_path / "aside")
    with pytest.raises(skysift.UsageError, match="t-visdrone is gone"):
        skysift.reproduce("4b", tmp_path, quick=True)
    (tmp_path / "aside").rename(model)
    (table,) = skysift.reproduce("4b", tmp_path, quick=True).tables
    assert all(row.ours["mAP"] is not None for row in table.rows)
    assert calls == ["rank-32-visdrone", "t-visdrone", "rank-96-visdrone"]


def test_two_processes_train_and_score_together(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [sys.executable, "-m", "skysift", "reproduce", "all", "--quick", "--out", tmp_path]
    command += ["--row", "aeropinworld-8:YOLO-World v2", "--row", "Rank 32"]
    shared = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    shared |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    shared |= {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    with (tmp_path / ".printed").open("a") as printed:
        processes = [
            subprocess.Popen(command, env=shared | {"RANK": n, "LOCAL_RANK": n}, stdout=printed)
            for n in "01"
        ]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    assert (tmp_path / ".printed").read_text().count("Table 8:") == 1
    runs = read(tmp_path / "reproduction.json")["runs"]
    assert list(runs) == ["aeropinworld/baseline-coco", "dronefine/rank-32-visdrone"]
    for name, measurements in runs.items():
        assert read(tmp_path / name / "training.json")["processes"] == 2
        assert [score["images"] for score in measurements.values()] == [2]
