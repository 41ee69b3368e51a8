import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from worlds import random_world, save_world

import skysift
from skysift.errors import UsageError
from skysift.models.catalogue import open_model
from skysift.runtime.compiled import CompiledEngine
from skysift.runtime.eager import EagerEngine

RANDOM = np.random.default_rng(0)
TILE = RANDOM.integers(0, 255, (1, 64, 64, 3), np.uint8)


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    path = tmp_path_factory.mktemp("imported") / "world.pt"
    save_world(random_world("n"), path)
    return path


@pytest.mark.parametrize("source", ["starter", "imported"])
def test_one_graph_serves_any_size_and_any_prompts(source, request):
    model = open_model(request.getfixturevalue(source) if source == "imported" else source)
    compiled, eager = CompiledEngine(model), EagerEngine(model.load_network())
    width = model.embed(["car"]).shape[1]
    for height, across, prompts in [(32, 32, 1), (224, 96, 3), (64, 352, 200)]:
        tiles = RANDOM.integers(0, 255, (1, height, across, 3), np.uint8)
        text = RANDOM.normal(size=(prompts, width)).astype(np.float32) / np.float32(width**0.5)
        (boxes, logits), expected = compiled.run(tiles, text), eager.run(tiles, text)
        np.testing.assert_allclose(boxes, expected[0], atol=0.02)
        np.testing.assert_allclose(logits, expected[1], atol=2e-3)


@pytest.mark.parametrize("count", [0, 1, 9, 150])
def test_boxes_of_passing_cells_alone_equal_those_of_the_whole_map(count):
    model = open_model("starter")
    tiles = RANDOM.integers(0, 255, (1, 96, 128, 3), np.uint8)
    text = model.embed(model.card.context)
    boxes, logits = (x[0] for x in EagerEngine(model.load_network()).run(tiles, text))
    ranked = [99, *np.sort(logits.max(1))[::-1]]
    floor = (ranked[count] + ranked[count + 1]) / 2
    few, scores = (x[0] for x in CompiledEngine(model).run(tiles, text, floor))
    assert len(few) <= count + 3
    np.testing.assert_allclose(few[scores.max(1) > floor], boxes[logits.max(1) > floor], atol=0.02)


def test_a_crash_or_damage_never_poisons_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SKYSIFT_CACHE", str(tmp_path))
    model = open_model("starter")
    text = model.embed(["car"])

    def crash(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "fsync", crash)  # After the bytes are written, before they count.
        CompiledEngine(model).run(TILE, text)
    assert not list(tmp_path.rglob("*.blob"))
    expected = CompiledEngine(model).run(TILE, text)
    (graph,) = tmp_path.rglob("*.blob")
    for kept in (100_000, 0):
        graph.write_bytes(graph.read_bytes()[:kept])
        np.testing.assert_array_equal(CompiledEngine(model).run(TILE, text)[1], expected[1])


def test_two_processes_compile_once_and_a_third_needs_no_torch(imported, tmp_path):
    Image.fromarray(TILE[0]).save(tmp_path / "photo.png")
    script = """
import json, logging, sys, skysift
logging.basicConfig(level="INFO")
found = skysift.load(sys.argv[1], device="cpu").detect(sys.argv[2], "car", size=64, threshold=0)
print(json.dumps([found.to_records(), sorted({"torch", "transformers"} & set(sys.modules))]))
"""

    def start():
        command = [sys.executable, "-c", script, imported, tmp_path / "photo.png"]
        environment = os.environ | {"SKYSIFT_CACHE": str(tmp_path / "cache")}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=environment, text=True, **pipes)

    racing = [process.communicate() for process in (start(), start())]
    assert sum("Compiling" in messages for _, messages in racing) == 1, racing
    boxes, heavy = json.loads(start().communicate()[0])
    assert boxes and heavy == []
    assert [json.loads(output)[0] for output, _ in racing] == [boxes, boxes]


@pytest.mark.parametrize("device", ["gpu", "cuda:77"])
def test_a_device_that_is_not_there_is_named(device):
    with pytest.raises(UsageError, match=device):
        skysift.load("starter", device=device).detect(TILE[0], "car")
