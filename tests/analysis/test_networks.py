"""The figures that look inside a network, for each family."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from adapters import bases

from skysift.adapters.hyper_adapter import HyperAdapter
from skysift.analysis.attention import analyze_attention, shares_on_objects
from skysift.analysis.cost import analyze_cost
from skysift.analysis.coverage import Ranking, analyze_coverage
from skysift.analysis.probe import View, view_of
from skysift.analysis.rank import analyze_rank
from skysift.analysis.similarity import Alignment, Features, analyze_similarity
from skysift.datasets.read import read_dataset
from skysift.errors import UsageError
from skysift.media.photos import read_photo
from skysift.models.card import Sight
from skysift.models.catalogue import open_model
from skysift.models.family import as_input
from skysift.pipeline.settings import Settings

WHOLE = {"settings": Settings(tile="off", size=96), "images": 2, "device": "cpu"}
families = pytest.mark.parametrize("family", bases.FAMILIES)


def untouched(network):
    pass


@torch.no_grad()
def known_update(network):
    """Singular values 3, 2 and 1, in the first of the layers that LoRA would change."""
    weight = network.base.anatomy().projections[0].weight
    left, right = (torch.linalg.qr(torch.randn(side, 3))[0] for side in weight.flatten(1).shape)
    weight += (left * torch.tensor([3.0, 2, 1]) @ right.T).reshape(weight.shape)


@torch.no_grad()
def reversing_gate(network):
    """Lowers a place the more, the higher it scores."""
    network.gate.on_foreground[0], network.gate.bias[0] = -3, -100


def first_tile(squares):
    return read_photo(read_dataset(squares).samples[0].path).pixels


@families
def test_an_update_of_known_rank(adapted, family, tmp_path):
    (layer,) = analyze_rank(adapted(family, "full", known_update), tmp_path).numbers["layers"]
    assert layer["energy"][:4] == pytest.approx([9 / 14, 13 / 14, 1, 1], abs=1e-5)
    assert (layer["rank_50"], layer["rank_90"], layer["rank_99"]) == (1, 2, 3)
    assert layer["total_energy"] == pytest.approx(14, rel=1e-4)


@pytest.mark.parametrize(("family", "layers"), [("yolo", 6), ("owl", 4)])
def test_lora_has_no_energy_past_its_rank(adapted, family, layers, tmp_path):
    rows = analyze_rank(adapted(family, "lora"), tmp_path).numbers["layers"]
    assert len(rows) == layers and all(row["energy"][6] < row["energy"][7] == 1 for row in rows)


def test_layers_are_listed_by_depth(base_of, tmp_path):
    rows = analyze_rank(base_of("yolo").name, tmp_path, of="weight").numbers["layers"]
    blocks = [row["name"].removeprefix("reduce.").split(".")[0] for row in rows]
    assert " ".join(dict.fromkeys(blocks)) == "P1 P2 stage2 P3 stage3 P4 stage4 P5 stage5 pool"


def test_cka_in_batches_is_hsic_of_the_gram_matrices():
    torch.manual_seed(0)
    x = torch.randn(60, 5).double() + 100
    y = torch.cat([x[:, :2].sin(), x[:, 2:], torch.randn(60, 3)], 1)
    centring = torch.eye(60).double() - 1 / 60
    k, m = (centring @ z @ z.T @ centring for z in (x, y))
    alignment, turned = Alignment(), Alignment()
    for rows in torch.arange(60).split(25):
        alignment.add(x[rows], y[rows])
    turned.add(x, 3 * x @ torch.linalg.qr(torch.randn(5, 5).double())[0])
    expected = (k @ m).trace() / ((k @ k).trace() * (m @ m).trace()).sqrt()
    assert alignment.value() == pytest.approx(float(expected))
    assert turned.value() == pytest.approx(1)


@families
def test_a_model_is_like_itself_and_an_untrained_adapter_like_its_base(
    adapted, family, squares, tmp_path
):
    full, idle = adapted(family, "full"), adapted(family, "hyperadapter", untouched)
    result = analyze_similarity(squares, [full, idle], tmp_path, reference=full, **WHOLE)
    same, idle, base = (row["cka"] for row in result.numbers["models"])
    assert same == pytest.approx([1] * len(same))
    assert idle == pytest.approx(base, abs=1e-6) and min(base) < 1 - 1e-4


@pytest.mark.parametrize("method", ["adapter", "vpt"])
def test_features_include_what_adapters_add_and_no_padding(adapted, method, squares):
    model, pixels = open_model(adapted("owl", method)), first_tile(squares)
    seen = Features(model, "cpu").of(View(pixels, 16, 16, np.zeros((0, 4))), 0)[-1]
    tokens = []
    network = model.load_network()
    network.base.vision.encoder.layers[-1].register_forward_hook(lambda *x: tokens.append(x[2]))
    network(as_input(torch.tensor(pixels)[None]), torch.tensor(model.embed(["car"]))[None])
    torch.testing.assert_close(seen, tokens[0][0, 1:2])


def test_other_backbones_are_not_compared(base_of, squares, tmp_path):
    with pytest.raises(UsageError, match="different kinds of backbone"):
        analyze_similarity(squares, base_of("owl").name, tmp_path, reference=base_of("yolo").name)


def test_attention_is_equation_7_in_each_window():
    torch.manual_seed(0)
    adapter, x = HyperAdapter(6, 4, 8, 32, "queries"), 3 * torch.randn(1, 3, 8, 6)
    halves = adapter.down(adapter.scale(x))[0].split(4, 1)
    weights = [(half.flatten(0, 1) @ adapter.queries.T).softmax(0).mean(1) for half in halves]
    expected = torch.cat([12 * own.reshape(3, 4) for own in weights], 1)
    torch.testing.assert_close(adapter.attention(x)[0], expected)


def test_attention_on_objects_leaves_out_padding():
    view = View(np.zeros((16, 32, 3), np.uint8), 16, 16, np.array([[0.0, 0, 8, 4]]))
    peaked = np.array([[5.0, 1, 9, 9], [1, 1, 9, 9]])
    area, shares = shares_on_objects(view, [np.ones((4, 8)), peaked])
    assert area == 1 / 8 and shares.tolist() == [1 / 8, 2.5 / 8]


@torch.no_grad()
def even_attention(network):
    for adapter in network.adapters:
        adapter.queries.zero_()


@families
def test_even_attention_falls_on_objects_as_their_area_does(adapted, family, squares, tmp_path):
    model = adapted(family, "hyperadapter", even_attention)
    numbers = analyze_attention(squares, model, tmp_path, shown=1, **WHOLE).numbers
    boxes = np.concatenate([sample.boxes for sample in read_dataset(squares).samples[::2]])
    area = (boxes[:, 2:] - boxes[:, :2]).prod(1).sum() / (2 * 96 * 96)
    assert numbers["area_on_objects"] == pytest.approx(area)
    assert numbers["attention_on_objects"] == pytest.approx([area] * len(numbers["strides"]))


def test_the_fullest_tile_is_viewed_with_its_boxes(squares):
    pixels = np.zeros((64, 192, 3), np.uint8)
    boxes = np.array([[4.0, 4, 10, 10], [170, 8, 180, 20], [182, 40, 190, 50]])
    for x1, y1, x2, y2 in boxes.astype(int):
        pixels[y1:y2, x1:x2] = 255
    sample = replace(read_dataset(squares).samples[0], boxes=boxes, crowd=np.zeros(3, bool))
    view = view_of(sample, pixels, Sight(128, 128, 16), Settings(tile=64, size=128))
    painted = np.zeros(view.pixels.shape[:2], bool)
    for x1, y1, x2, y2 in view.boxes.astype(int):
        painted[y1:y2, x1:x2] = True
    assert len(view.boxes) == 2 and (painted == (view.pixels[..., 0] > 128)).all()


@families
def test_an_untrained_gate_changes_no_coverage(adapted, family, squares, tmp_path):
    model = adapted(family, "semanticgate", untouched)
    numbers = analyze_coverage(squares, model, tmp_path, top=5, **WHOLE).numbers
    for measure in ("coverage", "recall", "similarity"):
        assert numbers[measure]["higher"] == numbers[measure]["lower"] == 0
    assert numbers["coverage"]["before"] > 0


@families
def test_the_two_rankings_are_those_of_the_base_and_of_the_gated_model(
    adapted, base_of, family, squares
):
    model, pixels = open_model(adapted(family, "semanticgate", reversing_gate)), first_tile(squares)
    text, ranking = model.embed(bases.CLASSES), Ranking(model, "cpu")
    before, after = ranking.best(pixels, text, 3)
    for (seen, _), source in zip((before, after), (base_of(family), model), strict=True):
        with torch.no_grad():
            inputs = as_input(torch.tensor(pixels)[None]), torch.tensor(text)[None]
            boxes, logits = (x[0] for x in source.load_network()(*inputs))
        best = slice(3) if family == "dino" else logits.amax(1).topk(3).indices
        np.testing.assert_allclose(seen, boxes[best], atol=0.02)
    assert after[1].max() < before[1].min()


def test_coverage_and_recall_of_known_queries(adapted, squares, tmp_path, monkeypatch):
    dataset = read_dataset(squares)
    truth = dataset.samples[0].boxes
    narrow = truth[:1].copy()
    narrow[0, 2] -= 0.6 * (narrow[0, 2] - narrow[0, 0])
    sides = [(narrow, np.array([2.0])), (truth[1:], np.array([1.0]))]
    monkeypatch.setattr(Ranking, "best", lambda *_: sides)
    one = replace(dataset, samples=[dataset.samples[0], dataset.samples[-1]])  # That one is empty.
    numbers = analyze_coverage(one, adapted("yolo", "semanticgate", untouched), tmp_path).numbers
    assert numbers["images"] == 1
    assert numbers["coverage"] == pytest.approx(
        {"before": 0.2, "after": 0.5, "higher": 1, "lower": 0}
    )
    assert numbers["recall"] == {"before": 0, "after": 0.5, "higher": 1, "lower": 0}
    assert numbers["similarity"] == {"before": 2, "after": 1, "higher": 0, "lower": 1}


def test_cost_is_drawn_at_each_models_own_size(base_of, tmp_path):
    (row,) = analyze_cost(base_of("owl").name, tmp_path).numbers["models"]
    assert (row["width"], row["height"], row["prompts"]) == (96, 96, 10)
