"""Without --quick, on drawn datasets that have the real ones' classes."""

import json
import re
import shutil
from dataclasses import replace

import pytest

import skysift
from skysift.cli.main import run
from skysift.datasets.read import read_dataset
from skysift.models import hub
from skysift.models.catalogue import open_model
from skysift.reproduction import measure
from skysift.reproduction import run as runner
from skysift.reproduction.quick import stand_ins
from skysift.training import validation


@pytest.fixture(scope="module")
def drawn():
    return stand_ins()[0]


@pytest.fixture(scope="module")
def weights():
    return stand_ins()[1]


@pytest.fixture
def half_right(drawn, tmp_path):
    """COCO results that find the objects of two of the four classes in the pictures."""
    labels = json.loads((drawn["visdrone"] / "drawn-visdrone-val/labels.json").read_text())
    path = tmp_path / "a=b.json"
    path.write_text(json.dumps([box | {"score": 0.9} for box in labels["annotations"][:2]]))
    return path


@pytest.fixture
def scorings(monkeypatch):
    """The settings and the cap of each scoring, which is then done at a small size."""
    calls = []

    def watched(model, network, dataset, settings, accelerator, **options):
        calls.append((settings, options["keep"]))
        small = replace(settings, size=64)
        return validation.score_network(model, network, dataset, small, accelerator, **options)

    monkeypatch.setattr(measure, "score_network", watched)
    return calls


def test_a_dry_run_says_what_is_needed_and_writes_nothing(drawn, tmp_path, capsys):
    call = ["reproduce", "7", "--dry-run", "--visdrone", drawn["visdrone"], "--out", tmp_path / "a"]
    assert run(list(map(str, call))) == 0
    said = capsys.readouterr().out
    assert "COCO 2017 for training: missing, give --coco" in said and "2 images, not 548" in said
    assert "yolo-world-v2-s (GPL-3.0)" in said and "Takes roughly" in said and "assumed" in said
    assert "UAVDT" not in said and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("all --out new", "give --coco, --uavdt, --visdrone"),
        ("7", "give --out"),
        ("--quick --out new", "name a table"),
        ("7 --out new --quick --coco {coco}", "give none"),
        ("4b --out new --visdrone nowhere", "there is no dataset at nowhere"),
        ("4b --out new --visdrone {uavdt}", "does not have the classes of VisDrone"),
        ("8 --out new --coco {coco} --uavdt {visdrone}", "does not have the classes of UAVDT"),
        ("4b --out new --visdrone {visdrone}/drawn-visdrone-val", "no split of .* training"),
        ("4b --out new --visdrone {visdrone}/drawn-visdrone-train", "no split of .* scoring"),
        ("4b --out new --visdrone {visdrone}", "cannot download"),
        ("4b --out new --model owlvit=x", "use no model 'owlvit'"),
        ("4b --out new --row Rank", "no row 'Rank'.*Rank 32; Rank 64"),
        ("7 --out new --predictions x.json", "takes ROW=FILE"),
        ("7 --out new --predictions AeroPinWorld-S=x.json", "no quoted row"),
        ("all --out new --predictions fcos=x.json", "'aeropinworld-7:FCOS' or"),
        ("7 --out new --visdrone {visdrone} --row FCOS --predictions FCOS=x", "no predictions"),
        ("7 --quick --out {coco}", "is not empty"),
    ],
)
def test_a_wrong_call_is_refused_before_anything_is_written(
    words, message, drawn, tmp_path, monkeypatch, capsys
):
    def offline(repository, *_):
        raise hub.UnavailableError(f"cannot download {repository}")

    monkeypatch.setattr(hub, "cached_file", lambda *_: None)
    monkeypatch.setattr(hub, "_snapshot", offline)
    monkeypatch.chdir(tmp_path)
    assert run(["reproduce", *(word.format(**drawn) for word in words.split())]) == 2
    output = capsys.readouterr()
    assert re.search(message, output.err) and not output.out and not list(tmp_path.iterdir())


def test_a_quoted_row_is_scored_from_a_file_in_its_papers_units(
    drawn, half_right, tmp_path, capsys
):
    call = ["reproduce", "all", "--out", tmp_path / "out", "--visdrone", drawn["visdrone"]]
    call += ["--uavdt", drawn["uavdt"], "--row", "QueryDet"]
    files = [f"--predictions={row}={half_right}" for row in ("QueryDet", "aeropinworld-7:SAM")]
    for words in ([*call, *files], call):  # The scores are kept.
        assert run(list(map(str, words))) == 0
        said = " ".join(capsys.readouterr().out.split())
        assert (
            "| QueryDet | quoted | ResNet-50 | 28.3 | 48.1 | | | your file | | 50.0 | 50.0 |"
            in said
        )
        assert "233.5 | | | your file | 0.500 | 0.500 | 0.500 | 0.500 | - | - |" in said
        assert said.count("your file") == 2 and "has 2 images, not 548" in said


def test_a_folder_keeps_to_its_datasets_models_and_kind(drawn, weights, scorings, tmp_path):
    def zero_shot(data, model="grounding-dino-t"):
        datasets = {"visdrone": data, "uavdt": drawn["uavdt"]}
        models = {"grounding-dino-t": weights[model]}
        return skysift.reproduce("1", out, datasets=datasets, models=models, rows=["Zero-shot"])

    out = tmp_path / "out"
    first = zero_shot(drawn["visdrone"])
    assert "grounding-dino-t were given" in first.to_markdown()
    assert scorings == [(skysift.Settings(0.0, "off", 1333, 1.0, True), 300)] * 2
    moved = shutil.copytree(drawn["visdrone"], tmp_path / "moved")
    assert zero_shot(moved).tables == first.tables and len(scorings) == 2
    assert skysift.reproduce("1", out, rows=["Zero-shot"]).tables == first.tables

    kept = (out / "reproduction.json").read_bytes()
    with pytest.raises(skysift.UsageError, match="another model for grounding-dino-t"):
        zero_shot(moved, "grounding-dino-l")
    labels = moved / "drawn-visdrone-val/labels.json"
    content = json.loads(labels.read_text())
    labels.write_text(json.dumps(content | {"annotations": content["annotations"][1:]}))
    with pytest.raises(skysift.UsageError, match="another dataset VisDrone2019-DET for scoring"):
        zero_shot(moved)
    with pytest.raises(skysift.UsageError, match="holds real results"):
        skysift.reproduce("1", out, quick=True)
    assert (out / "reproduction.json").read_bytes() == kept


def test_aeropinworld_is_run_as_its_table_6_says(drawn, weights, scorings, tmp_path, monkeypatch):
    recipes = []

    def untrained(recipe, data, out, model, progress):
        recipes.append(recipe)
        shutil.copytree(model, out)

    monkeypatch.setattr(runner, "train", untrained)
    models = {"yolo-world-v2-s": weights["yolo-world-v2-s"]}
    rows = ["aeropinworld-8:AeroPinWorld", "aeropinworld-7:AeroPinWorld-S"]
    skysift.reproduce("aeropinworld", tmp_path, datasets=drawn, models=models, rows=rows)
    (recipe,) = recipes
    optimiser = recipe.optimiser
    assert (recipe.budget.epochs, recipe.augment.size, recipe.network.pinwheel) == (24, 640, "B+H")
    assert (optimiser.name, optimiser.batch, optimiser.rate) == ("sgd", 16, 0.001)
    assert scorings == [(skysift.Settings(0.001, "off", n, 0.7, True), 300) for n in (640, 1280)]


def test_the_cap_keeps_the_best_of_each_picture(drawn, weights, monkeypatch):
    monkeypatch.setattr(validation, "score_coco", lambda _, found: [f.scores for f in found])
    model, dataset = open_model(weights["yolo-world-v2-s"]), read_dataset(drawn["uavdt"])
    settings = skysift.Settings(0.0, "off", 64, 0.7, True)
    call = model, model.load_network(), dataset, settings, runner.make_accelerator()
    pairs = zip(
        validation.score_network(*call), validation.score_network(*call, keep=5), strict=True
    )
    for every, kept in pairs:
        assert len(every) > 5 and list(kept) == sorted(every, reverse=True)[:5]
