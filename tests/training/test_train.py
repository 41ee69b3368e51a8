import json
import os
import signal
import socket
import subprocess
import sys
import time

import pytest
import tiny
import torch
from safetensors.torch import load_file
from worlds import random_world, save_world

import skysift
from skysift.datasets.read import read_dataset
from skysift.errors import SkysiftError, UsageError
from skysift.files import holding
from skysift.models.catalogue import open_model
from skysift.models.yolo_world.network import YoloWorld
from skysift.training import trainer
from skysift.training.batches import class_prompts
from skysift.training.recipe import read_recipe

RECIPE = """
validations = 2
[network]
scale = "n"
pinwheel = "{pinwheel}"
text_encoder = '{encoder}'
[budget]
steps = 6
[optimiser]
name = "{optimiser}"
batch = {batch}
accumulate = {accumulate}
rate = 3e-3
warm_up = 0.1
average_ramp = 20
average = 0.8
[augment]
size = 64
crops = true
scale = [0.9, 1.1]
mosaic = 0.2
[loss]
assignment = "tiny"
"""


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    return tiny.squares(tmp_path_factory.mktemp("data") / "squares")


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    defaults = {"optimiser": "muon", "batch": 2, "accumulate": 1, "pinwheel": "B+H"}
    defaults["encoder"] = tiny.text_encoder(folder / "encoder")

    def write(extra="", **changes):
        path = folder / f"{len(list(folder.iterdir()))}.toml"
        path.write_text(RECIPE.format(**defaults | changes) + extra)
        return path

    return write


@pytest.fixture(scope="module")
def learned(recipe, labels, tmp_path_factory):
    """A plain network that has learned the squares."""
    chosen = recipe(batch=4, pinwheel="none")
    return skysift.train(chosen, labels, tmp_path_factory.mktemp("run"), val=labels, steps=160)


def metrics(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def assert_same_weights(first, second):
    weights = [load_file(folder / "last.safetensors") for folder in (first, second)]
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def stop_at(step):
    def report(_, record):
        if record["step"] == step:
            raise KeyboardInterrupt

    return report


def test_a_run_learns_and_its_folder_is_a_model(learned, labels):
    assert learned.best_ap > 0.4
    assert "<polyline" in (learned.folder / "curves.svg").read_text()
    detector = skysift.load(learned.folder, device="cpu")
    found = detector.detect(labels.parent / "0.png", ["Blue thing", "red thing"], threshold=0.2)
    assert sorted(found.labels) == ["Blue thing", "red thing"]
    with pytest.raises(UsageError, match="never learned 'boat'"):
        detector.detect(labels.parent / "0.png", "boat")


def test_fitted_pinwheels_keep_what_random_ones_lose(learned, recipe, labels, tmp_path):
    scores = {}
    for start in ("fitted", "random"):
        chosen = read_recipe(recipe(batch=8))
        chosen = chosen.model_copy(
            update={
                "network": chosen.network.model_copy(update={"pinwheel_start": start}),
                "optimiser": chosen.optimiser.model_copy(update={"rate": 1e-9}),
            }
        )
        out = tmp_path / start
        run = skysift.train(chosen, labels, out, model=learned.folder, val=labels, steps=1)
        assert open_model(out).card.config["pinwheel"] == ["P1", "P2", "P3-P4", "P4-P5"]
        scores[start] = run.best_ap
    assert scores["fitted"] > 0.7 * learned.best_ap > 0.1 > scores["random"]


@pytest.mark.parametrize("optimiser", ["sgd", "adamw", "muon"])
def test_case_28_a_resumed_run_equals_an_unbroken_one(optimiser, recipe, labels, tmp_path):
    chosen = recipe(optimiser=optimiser, accumulate=2)
    skysift.train(chosen, labels, tmp_path / "whole", val=labels)
    with pytest.raises(KeyboardInterrupt):
        skysift.train(chosen, labels, tmp_path / "broken", val=labels, progress=stop_at(5))
    seen = []
    report = lambda _, record: seen.append(record["step"])  # noqa: E731
    skysift.train(chosen, labels, tmp_path / "broken", val=labels, progress=report)
    assert seen == [4, 5, 6]  # The validation at step 3 saved the run.
    assert_same_weights(tmp_path / "whole", tmp_path / "broken")
    curves = [[(r["step"], r["loss"]) for r in metrics(tmp_path / n)] for n in ("whole", "broken")]
    assert curves[0] == curves[1]


def test_case_29_two_processes_survive_a_kill(recipe, labels, tmp_path):
    def launch(out):
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        command = [sys.executable, "-m", "skysift", "train", recipe(), "--data", labels]
        command += ["--val", labels, "--steps", "16", "--out", out]
        shared = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
        shared |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
        shared |= {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
        return [
            subprocess.Popen(command, env=shared | {"RANK": rank, "LOCAL_RANK": rank})
            for rank in "01"
        ]

    assert [process.wait(300) for process in launch(tmp_path / "whole")] == [0, 0]
    records = metrics(tmp_path / "whole")
    assert [record["step"] for record in records] == [8, 10, 16]  # One writer.
    assert records[-1]["images"] == 5  # Each picture once, though five does not divide by two.

    processes = launch(tmp_path / "killed")
    while not (tmp_path / "killed/resume.safetensors").exists() and processes[0].poll() is None:
        time.sleep(0.02)
    for process in processes:
        process.kill()
    assert processes[0].wait() == -signal.SIGKILL
    assert [process.wait(300) for process in launch(tmp_path / "killed")] == [0, 0]
    assert_same_weights(tmp_path / "whole", tmp_path / "killed")


def test_a_loss_that_turns_nan_leaves_the_checkpoint_whole(recipe, labels, tmp_path, monkeypatch):
    kept = {}

    def poison(_, record):
        if record["step"] == 3:
            kept["bytes"] = (tmp_path / "model.safetensors").read_bytes()
            loss = YoloWorld.loss
            broken = lambda *arguments: {"box": loss(*arguments)["cls"] * torch.nan}  # noqa: E731
            monkeypatch.setattr(YoloWorld, "loss", broken)

    with pytest.raises(SkysiftError, match="not a number at step 4"):
        skysift.train(recipe(), labels, tmp_path, val=labels, progress=poison)
    assert (tmp_path / "model.safetensors").read_bytes() == kept["bytes"]


def test_a_full_disk_leaves_the_checkpoint_whole(recipe, labels, tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(trainer, "SAVE_EVERY", 0)
    limits, chosen, kept = resource.getrlimit(resource.RLIMIT_FSIZE), recipe(), {}

    def fill(_, record):
        if record["step"] == 2:
            kept.update({path: path.read_bytes() for path in tmp_path.glob("*.safetensors")})
            resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))

    try:
        with pytest.raises(OSError, match="too large"):
            skysift.train(chosen, labels, tmp_path, steps=3, progress=fill)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in tmp_path.glob("*.safetensors")} == kept
    assert skysift.train(chosen, labels, tmp_path, steps=3).steps == 3


def test_another_run_or_other_files_are_never_overwritten(learned, recipe, labels, tmp_path):
    with pytest.raises(UsageError, match=r"different run .*recipe\.loss\.cls"):
        other = recipe("cls = 1", batch=4, pinwheel="none")
        skysift.train(other, labels, learned.folder, val=labels, steps=160)
    with holding(tmp_path), pytest.raises(UsageError, match="another job is writing"):
        skysift.train(recipe(), labels, tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UsageError, match="not empty"):
        skysift.train(recipe(), labels, tmp_path)


@pytest.mark.parametrize(
    ("extra", "message"),
    [("clss = 1", "loss.clss: unknown key"), ("[text]\nper = 2", "text.per: unknown key")],
)
def test_an_unknown_key_is_named(extra, message, recipe, labels, tmp_path):
    with pytest.raises(UsageError, match=message):
        skysift.train(recipe(extra), labels, tmp_path)
    assert skysift.train(recipe(), labels, tmp_path, steps=1).steps == 1  # Nothing was claimed.


def test_an_empty_dataset_is_refused(recipe, tmp_path):
    with pytest.raises(UsageError, match=r"no labelled objects|no boxes"):
        skysift.train(recipe(), tiny.squares(tmp_path / "empty", unlabelled=5), tmp_path / "run")


def test_budgets_in_epochs_and_minutes(recipe, labels, tmp_path):
    chosen = read_recipe(recipe())
    by_epochs = chosen.model_copy(update={"budget": type(chosen.budget)(epochs=2)})
    assert skysift.train(by_epochs, labels, tmp_path / "epochs").steps == 5
    assert skysift.train(chosen, labels, tmp_path / "minutes", minutes=1e-6).steps == 1


def test_the_papers_recipe_runs_on_coco_from_an_imported_checkpoint(data, tmp_path):
    names = class_prompts(read_dataset(data / "coco-mini", split="train"))
    save_world(random_world("n", names), tmp_path / "world.pt")
    # Smaller pictures and steps than the paper's, so that it takes seconds.
    small = 'extends = "aeropinworld"\n[augment]\nsize = 96\n[optimiser]\nbatch = 2\n'
    (tmp_path / "small.toml").write_text(small)
    run = skysift.train(
        tmp_path / "small.toml",
        data / "coco-mini",
        tmp_path / "run",
        model=tmp_path / "world.pt",
        steps=1,
    )
    assert run.best_ap is not None and all(r["loss"] > 0 for r in metrics(run.folder))
    card = open_model(run.folder).card
    assert (card.closed, card.classes, card.licence) == (False, names, "AGPL-3.0")
    assert card.sight == open_model(tmp_path / "world.pt").card.sight
