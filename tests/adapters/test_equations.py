"""The modules and losses against the papers' equations, written out the slow way."""

import math
from itertools import permutations

import numpy as np
import pytest
import torch
from adapters.bases import CLASSES, pupil_of, scene, stir
from scipy.signal import correlate2d
from torch.nn import functional as F
from torch.testing import assert_close
from transformers.loss.loss_for_object_detection import generalized_box_iou, sigmoid_focal_loss

from skysift.adapters.hyper_adapter import HyperAdapter, Hypernetwork
from skysift.adapters.obj_seeker import density
from skysift.adapters.options import AdapterOptions
from skysift.adapters.prompting import Prompter
from skysift.adapters.semantic_gate import SemanticGate, token_contrast
from skysift.adapters.words import ALL, LISTS, clash, read_words
from skysift.errors import UsageError
from skysift.models.family import Targets
from skysift.models.matching import MatchingOptions, Objects, corners, set_loss
from skysift.models.text import load_encoder


def slow_adapter(adapter, hypernetwork, x, window):
    """Equations 3 to 8 for one picture, with the kernels that `window` of it asks for."""
    y = adapter.down(adapter.scale(x))
    flat = y[window].flatten(0, 1)
    z = torch.stack([(flat @ query).softmax(0) @ flat for query in adapter.queries]).mean(0)
    paths = []
    for kernels, mix in zip(hypernetwork(z[None]), adapter.mix, strict=True):
        assert torch.equal(kernels[..., ::2], kernels[..., 1::2])
        side = math.isqrt(kernels.shape[1])
        channels = [
            correlate2d(y[..., c].numpy(), kernels[0, :, c].view(side, side).numpy(), "same")
            for c in range(y.shape[2])
        ]
        paths.append(mix(torch.from_numpy(np.dstack(channels))))
    return adapter.up(F.gelu(y + sum(paths) / 3))


@pytest.mark.parametrize(
    ("shape", "pooled", "filtered"),
    [
        ((6, 7), np.s_[:, :], np.s_[:, :]),
        ((16, 13), np.s_[:8, :7], np.s_[:8, :7]),
        ((16, 13), np.s_[8:, 6:], np.s_[8:, 7:]),  # The last window is moved back by a cell.
    ],
)
@torch.no_grad()
def test_hyper_adapter_follows_the_paper_in_each_window(shape, pooled, filtered):
    torch.manual_seed(0)
    adapter, hypernetwork = HyperAdapter(5, 4, 8, 64, "queries"), Hypernetwork(4)
    adapter.up.reset_parameters()
    x = torch.randn(2, *shape, 5)
    for picture, found in zip(x, adapter(x, hypernetwork), strict=True):
        expected = slow_adapter(adapter, hypernetwork, picture, pooled)
        assert_close(found[filtered], expected[filtered], atol=1e-5, rtol=1e-4)


def gate_with(form, selects, weights):
    gate = SemanticGate(torch.zeros(2, 4), AdapterOptions(gate_form=form), selects)
    gate.on_background.data, gate.on_foreground.data, gate.bias.data = torch.tensor(weights).T
    return gate


def test_the_papers_gate_is_equations_9_to_11():
    weights = [[-0.3, 0.2, 1.0], [0.5, -0.4, 0.1], [-0.2, 0.1, -0.6]]
    scores, background = torch.tensor([[[-3.0, -1.0]]]), torch.tensor([[[0.5, 2.0]]])
    pg, ig, ca = (on_bg * 2.0 + on_o * -1.0 + bias for on_bg, on_o, bias in weights)
    adjustment = 2 * math.tanh(ca) / (1 + math.exp(-ig))
    expected = scores / (1 + math.exp(-pg)) + adjustment
    assert_close(gate_with("paper", True, weights)(scores, background), expected)


def test_a_closing_gate_lowers_a_negative_logit_only_in_the_log_form():
    closing = [[-1.0, 0, 4], [0, 0, 0], [0, 0, 0]]
    scores, background = torch.tensor([[[-3.0]]]), torch.tensor([[[5.0]]])
    assert gate_with("log", True, closing)(scores, background) < -4
    assert gate_with("paper", True, closing)(scores, background) > -1


@torch.no_grad()
def test_asking_for_another_word_leaves_a_gated_score_alone(base_of):
    base, pixels = base_of("owl"), scene()[0]
    network = pupil_of(base, "semanticgate").network
    stir(network)
    network.gate.on_foreground += 1
    text = torch.from_numpy(base.embed([*CLASSES, "car"]))[None]
    assert_close(
        network(pixels, text)[1][..., :1], network(pixels, text[:, :1])[1], atol=1e-4, rtol=1e-4
    )


def test_token_contrast_is_infonce_over_phrases():
    torch.manual_seed(0)
    tokens, owners = torch.randn(5, 3), [0, 1, -1, 1, 2]
    words, losses = [0, 1, 3, 4], []
    for one in words:
        odds = {i: math.exp(F.cosine_similarity(tokens[one], tokens[i], 0) / 0.1) for i in words}
        own = [odds[i] / sum(odds.values()) for i in words if owners[i] == owners[one]]
        losses.append(-np.log(own).mean())
    found = token_contrast(tokens[None], torch.tensor([owners]))
    assert float(found) == pytest.approx(np.mean(losses), rel=1e-4)


def test_density_peaks_on_a_box_and_halves_at_its_edge():
    none = torch.zeros(0)
    targets = Targets(torch.tensor([[12.0, 4, 44, 20]]), none, torch.tensor([1]), none, none)
    maps = density(targets, torch.zeros(2, 4, 8), 8)
    assert not maps[0].any()
    assert maps[1, 1, [1, 3, 5]].tolist() == pytest.approx([0.5, 1, 0.5])


@pytest.mark.parametrize("family", ["yolo", "owl"])
def test_a_context_of_real_words_reads_as_those_words(base_of, family):
    base = base_of(family)
    tokenizer, encoder, _ = load_encoder(base.card.text_encoder)
    words = base.card.template.partition("{}")[0] or "big"
    table = encoder.tower.get_submodule(
        "embeddings." + ("token_embedding" if family == "owl" else "word_embeddings")
    )
    context = table.weight[tokenizer.encode(words, add_special_tokens=False)]
    found = Prompter(base.card, AdapterOptions(method="coop"), CLASSES, len(context))(context)
    expected = base.embed(CLASSES if family == "owl" else [f"big {name}" for name in CLASSES])
    assert_close(found, torch.from_numpy(expected), atol=1e-5, rtol=1e-4)


def test_shine_is_the_mean_of_its_sentences(base_of):
    base, kin = base_of("yolo"), {"car": {"kinds": ["taxi", "suv"], "parents": ["toy"]}}
    options = AdapterOptions(method="shine", shine_link=" is", hierarchy=kin)
    found = Prompter(base.card, options, ["car"], 0)(torch.zeros(0, 32))
    expected = torch.from_numpy(base.embed(["taxi is car is toy", "suv is car is toy"]))
    assert_close(found, F.normalize(expected.mean(0, keepdim=True)), atol=1e-5, rtol=1e-4)


def objects_of(boxes, classes, ignored=()):
    ignored = torch.tensor(ignored).reshape(-1, 4)
    first = [torch.zeros(len(rows), dtype=torch.long) for rows in (boxes, ignored)]
    targets = Targets(100 * corners(boxes), torch.tensor(classes), first[0], ignored, first[1])
    return Objects.of(targets, torch.zeros(1, 3, 100, 100), torch.arange(2)[None], torch.ones(1, 2))


def test_the_set_loss_takes_the_cheapest_of_all_pairings():
    torch.manual_seed(3)
    truth, boxes = (0.2 + 0.5 * torch.rand(count, 4) for count in (3, 5))
    logits, classes = 2 * torch.randn(5, 2), [0, 1, 1]
    options = []
    for queries in map(list, permutations(range(5), 3)):
        wanted = torch.zeros(5, 2)
        wanted[queries, classes] = 1
        # transformers takes the mean over the second axis.
        cls, matched = (
            2 * sigmoid_focal_loss(logits[q], wanted[q], 3) for q in (slice(5), queries)
        )
        l1 = 5 * (boxes[queries] - truth).abs().sum() / 3
        giou = 2 * (1 - generalized_box_iou(corners(boxes[queries]), corners(truth)).diag()).mean()
        options.append((2 * matched + l1 + giou, {"cls": cls, "l1": l1, "giou": giou}))
    found = set_loss(boxes[None], logits[None], objects_of(truth, classes), MatchingOptions())
    assert_close(found, min(options, key=lambda option: option[0])[1])


def test_a_box_in_an_ignored_region_is_not_judged_unless_it_is_matched():
    boxes = torch.tensor([[0.1, 0.1, 0.1, 0.1], [0.3, 0.3, 0.1, 0.1], [0.8, 0.8, 0.1, 0.1]])
    logits = torch.zeros(1, 3, 2, requires_grad=True)
    objects = objects_of(boxes[:1], [0], ignored=[0.0, 0, 50, 50])
    set_loss(boxes[None], logits, objects, MatchingOptions())["cls"].backward()
    assert logits.grad[0].sign().tolist() == [[-1, 1], [0, 0], [1, 1]]


def test_with_overlap_scores_the_best_score_of_a_match_is_its_overlap():
    truth = torch.tensor([[0.3, 0.3, 0.2, 0.2]])
    boxes = torch.tensor([[[0.3, 0.3, 0.2, 0.12], [0.8, 0.8, 0.1, 0.1]]], requires_grad=True)
    chances = torch.tensor([[[0.6, 0.1], [0.1, 0.1]]], requires_grad=True)
    options = MatchingOptions(scores="overlap")
    set_loss(boxes, chances.logit(), objects_of(truth, [0]), options)["cls"].backward()
    assert chances.grad[0, 0, 0] == pytest.approx(0, abs=1e-5)
    assert (chances.grad.flatten()[1:] > 0).all() and boxes.grad is None


def test_background_lists_have_the_papers_sizes():
    assert [len(set(words)) for words in LISTS.values()] == [20, 5, 8, 7, 5, 10, 20]
    assert not set(ALL) & set(LISTS["random-20"])


def test_words_are_read_from_a_file_and_clash_by_their_noun(tmp_path):
    (tmp_path / "words").write_text("Road # steady\n# sky\nparking_lot, road\n")
    assert read_words(str(tmp_path / "words")) == ["road", "parking lot"]
    with pytest.raises(UsageError, match="streetscape"):
        read_words("streets")
    assert clash("tree", ["car", "Palm Trees"]) == "Palm Trees"
    assert clash("road", ["road sign"]) is None


@pytest.mark.parametrize("text", ["road;parking lot", "road\tparking lot", '"road","parking lot"'])
def test_words_from_a_spreadsheet_stay_apart(text, tmp_path):
    (tmp_path / "words.csv").write_text(text)
    assert read_words(tmp_path / "words.csv") == ["road", "parking lot"]
