"""`skysift adapt`, from labels to a folder that detects."""

import json
import shutil
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
import tiny
import torch
from adapters import bases
from safetensors.torch import load_file

import skysift
from skysift.cli.main import run
from skysift.datasets.read import read_dataset
from skysift.errors import InputError, UsageError
from skysift.files import sha256
from skysift.models.catalogue import open_model
from skysift.training import adapt as adapting
from skysift.training import adapt_report, trainer
from skysift.training.adapt_recipe import changed, default_recipe, fitted, read_adapt_recipe


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    return tiny.squares(tmp_path_factory.mktemp("data") / "squares", pictures=8)


@pytest.fixture(scope="module")
def owl(tmp_path_factory):
    return bases.owl(tmp_path_factory.mktemp("owl"))


def quick(base, **tables):
    tables = {"adapter": bases.SMALL, "augment": {"size": bases.SIDE}} | tables
    return changed(default_recipe(open_model(base).card), **tables)


@pytest.fixture(scope="module")
def taught(tmp_path_factory, labels):
    """A closed model that knew cars and red things, adapted to red and blue things."""
    home = tmp_path_factory.mktemp("home")
    base = bases.yolo(home / "closed", closed=True)
    checksum = sha256(base / "model.safetensors")
    old = labels.with_name("old.json")
    old.write_text(labels.read_text().replace("blue thing", "car"))
    recipe = quick(base, optimiser={"name": "adamw", "average": 0.5})
    report = skysift.adapt(
        labels, home / "out", model=base, val=labels, retain=old, steps=70, recipe=recipe
    )
    return SimpleNamespace(**locals())


def test_new_classes_are_learned_and_the_report_is_what_evaluate_says(taught, labels):
    report = taught.report
    assert report.before.unknown == ["blue thing"]
    assert report.after.ap50 > 0.6 > report.before.ap50
    evaluation = skysift.evaluate(labels, model=report.folder)
    assert evaluation.score.ap50 == pytest.approx(report.after.ap50, abs=0.02)
    fitted_threshold = min(max(report.after.threshold, 0.05), 0.6)
    assert open_model(report.folder).card.threshold == fitted_threshold != 0.1
    assert report.retain_before.unknown == [] and report.retain_after.unknown == ["car"]
    red = evaluation.score.classes["red thing"].ap50
    assert report.retain_after.ap50 == pytest.approx(red / 2, abs=0.02)
    with pytest.raises(UsageError, match="never learned 'car'"):
        skysift.load(report.folder).detect(labels.with_name("0.png"), "car")


def test_the_folder_holds_only_what_was_trained_and_the_base_is_untouched(taught):
    report = taught.report
    assert sha256(taught.base / "model.safetensors") == taught.checksum == report.base_checksum
    assert [path.name for path in report.folder.glob("*.safetensors")] == ["model.safetensors"]
    stored = load_file(report.folder / "model.safetensors")
    assert not any(name.startswith("base.stage") for name in stored)
    statistics = ("running_mean", "running_var", "tracked", "gate.background", "class_embeddings")
    counted = sum(x.numel() for name, x in stored.items() if not name.endswith(statistics))
    assert counted == report.trained_parameters > report.added_parameters > 0


def test_a_warm_detect_needs_neither_torch_nor_transformers(taught, labels):
    picture, folder = labels.with_name("0.png"), taught.report.folder
    count = len(skysift.load(folder).detect(picture, "blue thing", threshold=0.01))
    script = (
        "import sys, skysift; detector = skysift.load(sys.argv[1], device='cpu');"
        "found = detector.detect(sys.argv[2], 'blue thing', threshold=0.01);"
        "print(len(found), {'torch', 'transformers'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, folder, picture], text=True)
    assert count and output.split() == [str(count), "set()"]


def test_a_finished_run_is_reported_again_and_another_run_is_refused(taught, labels):
    same = {"model": taught.base, "val": labels, "retain": taught.old, "recipe": taught.recipe}
    assert skysift.adapt(labels, taught.report.folder, steps=70, **same) == taught.report
    with pytest.raises(UsageError, match=r"different run .*method"):
        skysift.adapt(labels, taught.report.folder, steps=70, method="head", **same)
    with pytest.raises(UsageError, match="not empty"):
        skysift.adapt(labels, taught.base, steps=1, **same)
    with pytest.raises(UsageError, match="already adapted"):
        skysift.adapt(labels, taught.home / "twice", model=taught.report.folder)


def test_a_damaged_report_is_named(owl, labels, tmp_path):
    same = {"model": owl, "steps": 1, "score": False}
    skysift.adapt(labels, tmp_path, **same)
    (tmp_path / "report.json").write_text("{}")
    with pytest.raises(UsageError, match=r"report\.json is damaged"):
        skysift.adapt(labels, tmp_path, **same)


def test_a_moved_model_finds_its_base_and_refuses_any_other(owl, labels, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    shutil.copytree(owl, first / "models" / "owl")
    skysift.adapt(labels, first / "out", model=first / "models" / "owl", steps=1, score=False)
    checksum = open_model(first / "out").checksum
    first.rename(second)
    moved = open_model(second / "out")
    assert moved.checksum == checksum and moved.embed(["a new word"]).shape == (1, 32)

    (second / "models" / "owl").rename(tmp_path / "elsewhere")
    bases.yolo(second / "models" / "owl")
    with pytest.raises(UsageError, match=r"adapted from .*models.owl with checksum \w{12}"):
        open_model(second / "out")
    (second / "out" / "base").symlink_to(tmp_path / "elsewhere")
    assert open_model(second / "out").load_network().options.method == "dronefine"


def test_case_6_an_open_model_still_takes_other_words_and_says_what_it_forgot(
    owl, labels, tmp_path, capsys
):
    old = labels.with_name("third.json")
    old.write_text(labels.read_text().replace("blue thing", "car"))
    call = ["adapt", labels, "--model", owl, "--out", tmp_path, "--retain", old, "--steps", 3]
    assert run([*map(str, call), "--rank", "4", "--background", "terrain", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["steps"] == 3 and report["training_images"] + report["after"]["images"] == 8
    assert report["retain_after"]["images"] == 8 and report["retain_after"]["unknown"] == []
    for when, model in (("before", owl), ("after", tmp_path)):
        expected = skysift.evaluate(old, model=model).score.ap50
        assert report[f"retain_{when}"]["ap50"] == pytest.approx(expected, abs=0.01)
    assert open_model(tmp_path).load_network().gate.offsets.shape == (8, 32)
    assert set(
        skysift.load(tmp_path).detect(labels.with_name("0.png"), "car", threshold=0).labels
    ) == {"car"}
    assert run([*map(str, call), "--rank", "4", "--background", "terrain"]) == 0
    assert "Retained, after" in capsys.readouterr().out


def test_a_stopped_run_ends_where_an_unbroken_one_does(labels, tmp_path, monkeypatch):
    base = bases.dino(tmp_path / "dino")
    recipe = quick(base, text={"synonyms": {"red thing": ["red car park"]}})
    same = {"model": base, "method": "mona+coop", "steps": 4, "recipe": recipe, "score": False}
    skysift.adapt(labels, tmp_path / "whole", **same)

    def stop(done, record):
        if record["step"] == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "SAVE_EVERY", 0)
    with pytest.raises(KeyboardInterrupt):
        skysift.adapt(labels, tmp_path / "broken", progress=stop, **same)
    seen = []
    skysift.adapt(labels, tmp_path / "broken", progress=lambda _, x: seen.append(x["step"]), **same)
    assert seen == [3, 4]
    whole, broken = (
        load_file(tmp_path / name / "model.safetensors") for name in ("whole", "broken")
    )
    torch.testing.assert_close(broken, whole, atol=0, rtol=0)


def test_minutes_bound_loading_and_scoring_too(owl, labels, tmp_path, monkeypatch):
    """On a clock by which a step takes 10 seconds, and so does scoring a picture."""
    clock, validate = SimpleNamespace(now=100.0), adapt_report.score_network

    def tick(seconds):
        clock.now += seconds

    def slow(model, network, dataset, *rest):
        tick(10 * len(dataset.samples))
        return validate(model, network, dataset, *rest)

    ticking = SimpleNamespace(monotonic=lambda: clock.now + time.monotonic() * 1e-9)
    for module in (adapting, adapt_report, trainer):
        monkeypatch.setattr(module, "time", ticking)
    monkeypatch.setattr(adapt_report, "score_network", slow)
    report = skysift.adapt(
        labels, tmp_path, model=owl, val=labels, minutes=8, started=0, progress=lambda *_: tick(10)
    )
    assert report.before.images == report.after.images == 5
    assert 420 < clock.now <= 480 and report.steps > 20


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"method": "magic"}, "method must be one of dronefine"),
        ({"options": {"rank": 7}}, "adapter.rank"),
        ({"options": {"ranks": 8}}, "unknown key"),
        ({"options": {"background": ["things"]}}, "every background word"),
        ({"minutes": -1}, "budget.minutes"),
        ({"method": "coop", "options": {"coop_tokens": 60}}, "learned tokens"),
        ({"recipe": "dronefine"}, "augment.size must be 96"),
        ({"recipe": "starter"}, r"leave \[network\] out"),
    ],
)
def test_a_wrong_call_is_explained(owl, labels, tmp_path, arguments, complaint):
    with pytest.raises(UsageError, match=complaint):
        skysift.adapt(labels, tmp_path, model=owl, **arguments)
    assert not list(tmp_path.glob("*.safetensors"))


def test_a_damaged_validation_picture_is_named_before_training(owl, labels, tmp_path):
    val = tiny.squares(tmp_path / "val")
    picture = val.with_name("2.png")
    picture.write_bytes(picture.read_bytes()[:400])
    with pytest.raises(InputError, match=r"2\.png"):
        skysift.adapt(labels, tmp_path / "out", model=owl, val=val, steps=1)
    assert not list(tmp_path.glob("out/*.safetensors"))


def test_a_single_picture_is_trained_on_and_not_scored(owl, tmp_path, caplog):
    labels = tiny.squares(tmp_path / "one", pictures=1, unlabelled=0)
    report = skysift.adapt(labels, tmp_path / "out", model=owl, steps=1, method="head")
    assert (report.training_images, report.before, report.after) == (1, None, None)
    assert "Nothing is scored" in caplog.text


def test_validation_pictures_are_not_trained_on(owl, labels, tmp_path, caplog):
    content = json.loads(labels.read_text())
    content["images"] = content["images"][:2]
    content["annotations"] = [row for row in content["annotations"] if row["image_id"] < 2]
    part = labels.with_name("part.json")
    part.write_text(json.dumps(content))
    same = {"model": owl, "steps": 1, "method": "head"}
    report = skysift.adapt(labels, tmp_path / "apart", val=part, **same)
    assert (report.training_images, report.after.images) == (6, 2)
    assert skysift.adapt(part, tmp_path / "alike", val=part, **same).training_images == 2
    assert "also trained on" in caplog.text


def test_what_was_left_out_of_the_labels_is_said(owl, tmp_path, caplog):
    labels = tiny.squares(tmp_path / "data")
    labels.with_name("1.png").unlink()
    with caplog.at_level("INFO", "skysift"):
        skysift.adapt(labels, tmp_path / "out", model=owl, steps=1, method="head", score=False)
    assert "missing photos: 1" in caplog.text


def test_a_class_is_found_by_its_name_in_the_labels(labels, tmp_path):
    base, renamed = bases.yolo(tmp_path / "closed", closed=True), labels.with_name("renamed.json")
    text = labels.read_text().replace("red thing", "Red-Thing").replace("blue thing", "cls_3")
    renamed.write_text(text)
    recipe = quick(base, text={"prompts": {"cls_3": "blue thing"}})
    skysift.adapt(renamed, tmp_path / "out", model=base, steps=1, recipe=recipe, score=False)
    aliases = open_model(tmp_path / "out").card.aliases
    assert (aliases["red-thing"], aliases["cls 3"]) == (["red thing"], ["blue thing"])


def test_crops_are_cut_at_the_scale_that_detect_uses(owl, tmp_path):
    card = open_model(owl).card
    dataset = read_dataset(tiny.squares(tmp_path / "large", side=192))
    recipe = fitted(changed(default_recipe(card), augment={"scale": (1, 1)}), dataset, card)
    assert (recipe.augment.size, recipe.augment.scale) == (96, (2, 2))


def test_the_papers_recipe_has_the_papers_form():
    recipe = read_adapt_recipe("dronefine")
    assert (recipe.model, recipe.adapter.gate_form) == ("grounding-dino-t", "paper")
    assert recipe.optimiser.batch * recipe.optimiser.accumulate == 32
