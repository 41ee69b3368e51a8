import errno
import json
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tiny
from adapters import bases
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import skysift
from skysift.cli.main import run
from skysift.demo.flight import render_flight
from skysift.errors import SkysiftError, UsageError
from skysift.jobs.calibration import Calibration
from skysift.media.photos import as_pixels
from skysift.models.catalogue import open_model
from skysift.runtime.compiled import CompiledEngine
from skysift.runtime.eager import EagerEngine

TILE = np.random.default_rng(0).integers(0, 255, (1, bases.SIDE, bases.SIDE, 3), np.uint8)


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    """Rendered photos, and their cars as a COCO dataset."""
    folder = tmp_path_factory.mktemp("flight")
    shots = render_flight(folder, size=(640, 480)).shots
    boxes = [(n, box) for n, shot in enumerate(shots) for box in shot.boxes]
    content = {
        "images": [
            {"id": n, "file_name": shot.path.name, "width": 640, "height": 480}
            for n, shot in enumerate(shots)
        ],
        "annotations": [
            {"id": row + 1, "image_id": n, "category_id": 1, "bbox": [*box[:2], *box[2:] - box[:2]]}
            for row, (n, box) in enumerate(boxes)
        ],
        "categories": [{"id": 1, "name": "car"}],
    }
    (folder / "labels.json").write_text(json.dumps(content, default=float))
    return folder / "labels.json"


@pytest.fixture(scope="module")
def bundled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundled")
    return skysift.export(bases.yolo(folder), folder / "bundle", prompts="car, boat").folder


@pytest.mark.parametrize("family", bases.BUILDERS)
def test_case_7_a_bundle_takes_prompts_that_it_was_not_exported_with(family, tmp_path):
    source = open_model(bases.BUILDERS[family](tmp_path))
    assert skysift.export(tmp_path, tmp_path / "out", prompts="car, boat").takes_new_prompts
    made, prompts = open_model(tmp_path / "out"), ["boat", "car", "red thing"]
    expected = EagerEngine(source.load_network()).run(TILE, source.embed(prompts))
    inputs = {"pixels": TILE, "text": made.embed(prompts)}
    other = onnxruntime.InferenceSession(tmp_path / "out/model.onnx").run(None, inputs)
    for boxes, logits in (CompiledEngine(made).run(*inputs.values()), other):
        np.testing.assert_allclose(boxes, expected[0], atol=0.2)  # Random weights magnify rounding.
        np.testing.assert_allclose(logits, expected[1], atol=1e-3 * np.ptp(expected[1]))


def test_case_7_without_an_encoder_a_new_prompt_is_refused(tmp_path):
    command = ["export", str(bases.yolo(tmp_path)), "--out", str(tmp_path / "out")]
    assert run([*command, "--prompts", "Car", "--no-text-encoder"]) == 0
    detector = skysift.load(tmp_path / "out")
    assert len(detector.detect(TILE[0], "car", threshold=0))
    with pytest.raises(UsageError, match="no embedding of 'boat'"):
        detector.detect(TILE[0], "boat")


def test_case_30_int8_is_checked_against_float(flight, tmp_path, monkeypatch):
    made = skysift.export("starter", tmp_path / "good", int8=True, calibrate=flight)
    assert made.int8.float_ap > 0.3 and made.int8.agreement > 0.9
    photo = flight.parent / "SYNTHETIC_0001.JPG"
    search = skysift.load(made.folder, precision="int8").search("car")
    assert search.describe()["models"][0]["engine"] == "openvino int8"
    assert len(search.run_photo(photo)[0]) > 5

    measure = Calibration.measure
    coarse = lambda *given: {key: [0, 300 * high] for key, (_, high) in measure(*given).items()}  # noqa: E731
    monkeypatch.setattr(Calibration, "measure", coarse)
    before = {path.name: path.read_bytes() for path in made.folder.iterdir()}
    with pytest.raises(SkysiftError, match="INT8 loses too much"):
        skysift.export("starter", made.folder, int8=True, calibrate=flight)
    assert {path.name: path.read_bytes() for path in made.folder.iterdir()} == before


def test_a_transformer_is_quantised_too(tmp_path):
    model, labels = bases.owl(tmp_path / "owl"), tiny.squares(tmp_path / "data", side=bases.SIDE)
    made = skysift.export(model, tmp_path / "out", int8=True, calibrate=labels, text_encoder=False)
    assert made.int8.agreement > 0.8 and not made.int8_by_default  # Random weights prove nothing.
    bundle = open_model(made.folder)
    inputs = as_pixels(labels.parent / "1.png")[None], bundle.embed(["red thing"])
    exact, rounded = (CompiledEngine(bundle, int8).run(*inputs) for int8 in (False, True))
    assert 0 < np.abs(exact[1] - rounded[1]).mean() < 0.1 * exact[1].std()


def test_wrong_calls_and_damaged_bundles(bundled, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UsageError, match="not empty"):
        skysift.export("starter", tmp_path)
    with pytest.raises(UsageError, match="--calibrate"):
        skysift.export(bundled.parent, tmp_path / "out", int8=True)
    with pytest.raises(UsageError, match="not calibrated"):
        skysift.load(bundled, precision="int8").search("car")
    for path in bundled.iterdir():
        (tmp_path / path.name).write_bytes(
            path.read_bytes()[: 1000 if path.stem == "model" else None]
        )
    with pytest.raises(UsageError, match=r"model\.onnx is missing or damaged"):
        skysift.load(tmp_path)


def installed_with(requirements):
    """The distributions that installing `requirements` brings."""
    names, waiting = set(), [Requirement(line) for line in requirements]
    while waiting:
        wanted = waiting.pop()
        name = canonicalize_name(wanted.name)
        if name not in names and (not wanted.marker or wanted.marker.evaluate({"extra": ""})):
            names.add(name)
            waiting += map(Requirement, metadata.requires(name) or [])
    return names | {"skysift"}


def test_a_bundle_runs_on_the_device_requirements_alone(bundled, flight, tmp_path):
    listed = (Path(__file__).parents[2] / "requirements-device.txt").read_text()
    present = installed_with(re.findall(r"^\w.*", listed, re.MULTILINE))
    absent = [
        module
        for module, owners in metadata.packages_distributions().items()
        if present.isdisjoint(map(canonicalize_name, owners))
        and module not in sys.stdlib_module_names
    ]
    assert {"torch", "transformers", "onnx"} <= set(absent)
    script = f"""
import sys
class Absent:
    def find_spec(name, *_):
        if name in {absent}:
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, Absent)
from skysift.cli.main import main
main()
"""
    command = ["detect", flight.parent / "SYNTHETIC_0001.JPG", "--find", "kayak", "--draw"]
    command += ["--model", bundled, "--out", tmp_path, "--threshold", "0.001"]
    subprocess.run([sys.executable, "-c", script, *command], check=True)
    assert (tmp_path / "objects.geojson").is_file()


@pytest.mark.parametrize(("method", "takes_new_prompts"), [("dronefine", True), ("coop", False)])
def test_an_adapted_model_is_exported_whole(method, takes_new_prompts, tmp_path):
    labels = tiny.squares(tmp_path / "data", side=bases.SIDE)
    base, adapted = bases.owl(tmp_path / "base"), tmp_path / "adapted"
    skysift.adapt(labels, adapted, model=base, method=method, steps=2, score=False)
    made = skysift.export(adapted, tmp_path / "out", prompts="boat")
    assert made.takes_new_prompts == takes_new_prompts
    expected = skysift.load(adapted, device="cpu").detect(TILE[0], "boat, red thing", threshold=0)
    shutil.rmtree(base)
    found = skysift.load(made.folder).detect(TILE[0], "boat, red thing", threshold=0)
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)


def test_whoever_may_read_one_file_of_a_bundle_may_read_all(bundled):
    assert len({path.stat().st_mode for path in bundled.iterdir()}) == 1


def test_a_manifest_that_cannot_be_written_leaves_the_earlier_bundle(
    bundled, tmp_path, monkeypatch
):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    out = shutil.copytree(bundled, tmp_path / "out")
    monkeypatch.setattr("skysift.jobs.export.write_json", full_disk)
    with pytest.raises(OSError, match="No space"):
        skysift.export(bundled.parent, out, prompts="bus", text_encoder=False)
    assert open_model(out).checksum == open_model(bundled).checksum
