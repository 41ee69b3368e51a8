"""Grounding DINO against transformers' own forward pass, on random weights."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from adapters import bases
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from skysift.adapters.network import Adapted
from skysift.adapters.options import AdapterOptions
from skysift.errors import UsageError
from skysift.models.catalogue import open_model
from skysift.models.grounding_dino.loss import noisy_copies
from skysift.models.grounding_dino.network import GroundingDino
from skysift.models.grounding_dino.text import caption
from skysift.models.matching import Objects, corners
from skysift.pipeline.search import Search
from skysift.pipeline.settings import Settings
from skysift.runtime.eager import EagerEngine
from skysift.vocabulary import Vocabulary


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return open_model(bases.dino(tmp_path_factory.mktemp("dino")))


def rows(model, *prompts):
    return torch.from_numpy(np.stack([model.embed(own) for own in prompts]))


@pytest.mark.parametrize(
    ("kind", "stages"),
    [
        ("mm-grounding-dino", (2, 3, 4)),
        ("mm-grounding-dino", (1, 2, 3, 4)),
        ("grounding-dino", (2, 3, 4)),
    ],
)
@torch.no_grad()
def test_boxes_and_scores_are_those_of_transformers(tmp_path, kind, stages):
    model = open_model(bases.dino(tmp_path, kind, stages))
    network, pixels = model.load_network(), bases.scene(2, 96, 160)[0]
    boxes, logits = network(pixels, rows(model, ["car", "red car park", "cart"]))

    oracle = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    ids = tokenizer(["car . red car park . cart ."] * 2, return_tensors="pt").input_ids
    expected = oracle((pixels - network.mean) / network.std, ids)
    spans = [slice(1, 2), slice(3, 6), slice(7, 9)]
    scores = torch.stack([expected.logits[..., span].sigmoid().mean(2) for span in spans], 2)
    assert_close(logits.sigmoid(), scores, atol=1e-5, rtol=1e-3)
    sides = torch.tensor([160, 96, 160, 96])
    assert_close(boxes, corners(expected.pred_boxes) * sides, atol=1e-2, rtol=0)


@torch.no_grad()
def test_background_words_are_the_text_of_a_model_without_fusion(model):
    oracle = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(model.name)
    for layer in oracle.model.encoder.layers:
        layer.fusion_layer.text_param.zero_()
    ids = transformers.AutoTokenizer.from_pretrained(model.name)(
        "car . car park .", return_tensors="pt"
    ).input_ids
    text = oracle(bases.scene(1)[0], ids).encoder_last_hidden_state_text[0]
    found = model.load_network().anatomy().words(rows(model, ["car", "car park"])[0])
    assert_close(found, torch.stack([text[1], text[3:5].mean(0)]), atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_pictures_with_different_prompts_share_a_batch(model):
    network, pixels = model.load_network(), bases.scene()[0]
    text = rows(model, ["car", "red car park"], ["blue thing", "red"])
    together = network(pixels, text)
    for index in range(2):
        alone = network(pixels[index, None], text[index, None])
        assert_close([x[index, None] for x in together], list(alone), atol=1e-3, rtol=1e-4)


def test_a_name_keeps_its_own_tokens_whatever_it_holds(model):
    owners = caption(rows(model, ["car", "cart", "no. 2 car"])).owners[0].tolist()
    assert owners == [-1, 0, -1, 1, 1, -1, 2, 2, 2, 2, 2, -1, -1]
    with pytest.raises(UsageError, match="1 to 29 tokens"):
        model.embed(["x" * 30])


def test_a_long_vocabulary_is_split_and_its_order_changes_nothing(model):
    route = model, EagerEngine(model.load_network())
    words = [f"{a}{b}{a} car" for a in "abcdefg" for b in "abcdefghijk"]
    assert len(words) > model.card.max_prompts
    pixels = np.random.default_rng(0).integers(256, size=(96, 96, 3), dtype=np.uint8)
    settings = Settings(0, "off", 96, multi_label=True)
    forwards, backwards = (
        Search(Vocabulary.parse(order), lambda _: route, settings).run(pixels)
        for order in (words, words[::-1])
    )
    assert set(forwards.labels) == set(words)
    assert forwards.to_records() == backwards.to_records()


def test_each_layer_keeps_its_own_heads_when_the_configuration_is_silent(model, tmp_path):
    path = bases.dino(tmp_path) / "config.json"
    config = json.loads(path.read_text())
    path.write_text(json.dumps({k: v for k, v in config.items() if not k.endswith("_share")}))
    assert_close(
        open_model(tmp_path).load_network().state_dict(), model.load_network().state_dict()
    )


def test_missing_weights_are_refused(tmp_path):
    path = bases.dino(tmp_path) / "model.safetensors"
    save_file({k: v for k, v in load_file(path).items() if "enc_output." not in k}, path)
    with pytest.raises(UsageError, match=r"lacks model\.enc_output"):
        open_model(tmp_path).load_network()


def gradients(model, term, **options):
    network, (pixels, targets) = model.load_network().train(), bases.scene()
    torch.manual_seed(0)
    terms = network.loss(pixels, rows(model, bases.CLASSES), targets, options)
    (terms[term] if term else sum(terms.values())).backward()
    return {
        name: x.grad
        for name, x in network.named_parameters()
        if x.grad is not None and x.grad.any()
    }


def test_the_encoder_term_trains_query_selection_from_the_picture(model):
    reached = gradients(model, "encoder")
    for part in ("decoder.project.", "decoder.propose.", "decoder.select.", "backbone."):
        assert any(name.startswith(part) for name in reached)
    assert not any(name.startswith("decoder.layers") for name in reached)


def test_the_last_box_loss_reaches_the_layer_before_but_not_the_proposals(model):
    reached = gradients(model, "l1")
    assert "decoder.box_heads.0.layers.0.weight" in reached
    assert "decoder.propose.layers.0.weight" not in reached


def test_recomputing_gives_the_same_gradients(model):
    assert_close(gradients(model, None), gradients(model, None, recompute=False))


def test_ordinary_queries_never_see_the_denoising_ones(model):
    network, (pixels, targets) = model.load_network(), bases.scene()
    noisy, plain = (
        network.loss(pixels, rows(model, bases.CLASSES), targets, {"denoising": count})
        for count in (10, 0)
    )
    assert noisy.pop("denoising") > 0 == plain.pop("denoising")
    assert_close(noisy, plain)


def test_noisy_copies_are_near_or_far_and_padded_for_a_picture_with_fewer_objects():
    pixels, targets = bases.scene(2, 960, 960)
    targets = replace(targets, boxes=targets.boxes + 400, pictures=torch.tensor([0, 0, 0, 1]))
    objects = Objects.of(targets, pixels, torch.arange(2)[None], torch.ones(1, 2))
    torch.manual_seed(0)
    hints, (chosen, places), present = noisy_copies(
        objects, targets.classes, torch.ones(2, 2, 4), 10
    )
    assert hints.groups.tolist() == [0] * 6 + [1] * 6 + [2] * 6
    assert present.sum(1).tolist() == [18, 6]
    assert torch.bincount(chosen).tolist() == [3] * 4
    for offset, (low, high) in ((0, (0, 0.5)), (3, (0.5, 1))):
        moved = corners(hints.boxes[objects.pictures[chosen], places + offset]) * 960
        shifts = (moved - targets.boxes[chosen]).abs() / 26
        # A box turned inside out is collapsed, which moves its sides back.
        whole = (moved[:, 2:] - moved[:, :2]).amin(1) > 1
        assert whole.any()
        assert low - 1e-3 <= shifts[whole].min() and shifts[whole].max() <= high + 1e-3


@pytest.mark.parametrize(
    ("options", "added", "backbone"),
    [
        ({"method": "head"}, 0, 0),
        ({"method": "full"}, 0, 27_522_042 - 1536),  # Without a last norm that nothing uses.
        ({"method": "norm"}, 0, 25_920),
        ({"method": "adapter"}, 1_140_864, 0),
        ({"method": "lora"}, 1_130_496, 0),
        ({"method": "lora", "rank": 128}, 2_260_992, 0),
        ({"method": "mona"}, 1_408_128, 0),
        ({"method": "mona", "rank": 128}, 2_968_704, 0),
        ({"method": "vpt"}, 79_488, 0),
        ({"method": "hyperadapter"}, 1_539_328, 0),
        ({"method": "dronefine"}, 1_544_457, 0),
    ],
)
def test_the_papers_parameter_counts_on_swin_t(options, added, backbone):
    config = {"model_type": "mm-grounding-dino", "decoder_bbox_embed_share": False}
    config |= {"decoder_cls_embed_share": False, "text_config": {"num_hidden_layers": 0}}
    with torch.device("meta"):
        background = torch.zeros(20, 256) if options["method"] == "dronefine" else None
        network = Adapted(GroundingDino(config), AdapterOptions(**options), 1344, background)
    assert network.added_parameters == added
    head = sum(weight.numel() for weight in network.base.decoder.parameters())
    assert round(head, -4) == 12_280_000
    assert (
        sum(x.numel() for x in network.parameters() if x.requires_grad) == head + added + backbone
    )
