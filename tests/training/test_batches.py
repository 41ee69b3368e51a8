from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st

from skysift.datasets.read import read_dataset
from skysift.errors import UsageError
from skysift.training.batches import Batches
from skysift.training.muon import orthogonalise
from skysift.training.optimiser import build_optimiser
from skysift.training.recipe import SHIPPED, Augment, Optimiser, Recipe, read_recipe
from skysift.training.sampling import Sampler

PLAIN = {"size": 128, "hsv": (0, 0, 0), "filters": 0}


@pytest.fixture(scope="module")
def squares(tmp_path_factory):
    return read_dataset(tiny.squares(tmp_path_factory.mktemp("data") / "squares"), split="train")


def painted(pixels, colour):
    return np.abs(pixels.astype(int) - colour).max(2) < 45


@given(st.integers(0, 10_000), st.booleans())
def test_boxes_stay_on_their_objects(squares, number, crops):
    augment = Augment(**PLAIN, crops=crops, turn=0.5, mosaic=0.7, close_ups=0.2)
    canvas = Sampler(squares, augment, 0).draw(number, 0)
    for index, colour in enumerate(tiny.COLOURS.values()):
        unexplained = painted(canvas.pixels, colour)
        for box in canvas.boxes[canvas.classes == index]:
            left, top, right, bottom = np.round(box + np.array([1, 1, -1, -1])).astype(int)
            assert painted(canvas.pixels[top:bottom, left:right], colour).all()
        for box in [*canvas.boxes[canvas.classes == index], *canvas.ignored]:
            left, top, right, bottom = np.round(box + np.array([-1, -1, 1, 1])).astype(int).clip(0)
            unexplained[top:bottom, left:right] = False
        assert not unexplained.any()


def test_rare_classes_are_drawn_more(squares):
    first, second = squares.samples[:2]
    only = lambda s, row: replace(s, boxes=s.boxes[row], classes=s.classes[row], crowd=s.crowd[row])  # noqa: E731
    skewed = replace(squares, samples=[only(first, [0])] * 19 + [only(second, [1])])

    def rare_share(balance):
        augment = Augment(**PLAIN, crops=True, mosaic=0, background=0, balance=balance)
        sampler = Sampler(skewed, augment, 0)
        return np.mean([1 in sampler.draw(number, 0).classes for number in range(200)])

    assert rare_share(0) < 0.12 and 0.4 < rare_share(1) < 0.6


def test_sampled_text_names_each_box(squares):
    classes = (*squares.classes, *"abcdefgh")
    wide = replace(squares, classes=classes, prompts={name: name for name in classes})
    text = {"per_picture": 4, "synonyms": {"red thing": ["crimson"]}}
    batches = Batches(wide, Recipe(augment={**PLAIN, "mosaic": 0}, text=text), context=[""])
    batch = batches.make(0, 0, ThreadPoolExecutor(1))
    assert batch.prompts.shape == (16, 5) and len(batch.prompts.unique(dim=0)) > 8
    targets, said = batch.targets, set()
    for box, column, picture in zip(targets.boxes, targets.classes, targets.pictures, strict=True):
        x, y = ((box[:2] + box[2:]) / 2).int()
        red, _, blue = batch.pixels[picture, y, x]
        said.add((batches.prompts[batch.prompts[picture, column]], bool(red > blue)))
    assert said == {("red thing", True), ("crimson", True), ("blue thing", False)}


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_muon_evens_out_singular_values(shape):
    matrices = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalise(matrices) - left @ right, 2).max() < 0.35


def test_the_shipped_recipes_hold_table_6():
    recipes = {path.stem: read_recipe(path.stem) for path in SHIPPED.glob("aeropinworld*.toml")}
    paper = recipes["aeropinworld"]
    settings = paper.optimiser
    assert (paper.model, paper.budget.epochs, paper.augment.size) == ("yolo-world-v2-s", 24, 640)
    assert (settings.name, settings.batch, settings.rate) == ("sgd", 16, 0.001)
    assert (settings.momentum, settings.weight_decay) == (0.937, 0.0005)
    assert settings.warm_up * 24 == pytest.approx(2, abs=1e-3)
    assert {recipe.network.pinwheel for recipe in recipes.values()} == {"none", "B", "H", "B+H"}
    assert all(r.model_copy(update={"network": paper.network}) == paper for r in recipes.values())


def test_recipes_saved_by_windows_or_in_a_loop(tmp_path):
    (tmp_path / "mine.toml").write_bytes(
        b'\xef\xbb\xbfextends = "drone"\r\n[budget]\r\nminutes = 5\r\n'
    )
    recipe = read_recipe(tmp_path / "mine.toml")
    assert (recipe.budget.minutes, recipe.budget.steps, recipe.optimiser.name) == (5, None, "muon")
    (tmp_path / "loop.toml").write_text('extends = "loop.toml"')
    with pytest.raises(UsageError, match="extends itself"):
        read_recipe(tmp_path / "loop.toml")


def test_muon_skips_a_step_whose_gradient_overflowed():
    layer, scaler = torch.nn.Linear(8, 8), torch.amp.GradScaler("cpu")
    optimiser, before = build_optimiser(layer, Optimiser(name="muon"), False), layer.weight.clone()
    scaler.scale(layer(torch.full((8,), torch.inf)).sum()).backward()
    scaler.step(optimiser)
    assert torch.equal(layer.weight, before)
