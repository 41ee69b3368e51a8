"""What holds for every method on every family that it fits."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from adapters.bases import CLASSES, FAMILIES, SIDE, pupil_of, scene, stir
from torch.testing import assert_close

from skysift.adapters.options import METHODS
from skysift.boxes import iou
from skysift.errors import UsageError
from skysift.models.catalogue import open_model
from skysift.runtime.compiled import CompiledEngine
from skysift.runtime.eager import EagerEngine
from skysift.training.average import Average

CASES = [(family, method, {}) for family in FAMILIES for method in METHODS]
CASES.remove(("yolo", "vpt", {}))
SWITCHES = [
    {"foreground": "mean", "gates": 1},
    {"foreground": "objseeker", "gate_form": "paper", "contrast": 0},
]
CASES += [(family, "dronefine", switches) for family in FAMILIES for switches in SWITCHES]
every_case = pytest.mark.parametrize(
    ("family", "method", "switches"), CASES, ids=lambda x: x if isinstance(x, str) else "+".join(x)
)


def text_of(model, prompts=CLASSES):
    return torch.from_numpy(model.embed(prompts))[None]


@torch.no_grad()
def answer(network, text, pixels=None):
    boxes, logits = network.eval()(scene()[0] if pixels is None else pixels, text)
    return boxes / SIDE, logits


@every_case
def test_a_method_starts_as_its_base_learns_and_comes_back_from_disk(
    base_of, tmp_path, family, method, switches
):
    base = base_of(family)
    pupil = pupil_of(base, method, **switches)
    network, (pixels, targets) = pupil.network, scene()
    untrained = answer(network, text_of(pupil.model([])))
    original = answer(base.load_network(), text_of(base))
    if method == "vpt" or METHODS[method].text:
        assert not torch.equal(untrained[1], original[1])
    else:
        assert_close(untrained, original, atol=1e-4, rtol=1e-5)

    before = copy.deepcopy(network.state_dict())
    trained = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    optimiser, text = torch.optim.Adam(trained.values(), 1e-4), pupil.text(CLASSES)[None]
    for _ in range(2):  # What lies behind a layer that starts at zero learns from the second step.
        optimiser.zero_grad()
        sum(network.train().loss(pixels, text, targets, {}).values()).backward()
        optimiser.step()
    assert all(weight.grad.isfinite().all() for weight in trained.values())
    added = [name for name in trained if not name.startswith("base.") or "lora" in name]
    assert sum(trained[name].numel() for name in added) == network.added_parameters
    assert [name for name in added if not trained[name].grad.any()] == []
    moved = {name for name, x in network.state_dict().items() if not torch.equal(x, before[name])}
    assert moved <= set(network.trained_state())
    frozen = [name for name, weight in network.named_parameters() if not weight.requires_grad]
    assert len(frozen) > 20 or method == "full"

    prompts = [*CLASSES, "car"]
    expected = answer(network, text_of(pupil.model(prompts), prompts))
    assert not torch.allclose(expected[1][..., :2], untrained[1], atol=1e-3)
    pupil.save(tmp_path / "model.safetensors")
    stored = open_model(tmp_path)
    loaded, text = stored.load_network(), text_of(stored, prompts)
    assert_close(answer(loaded, text), expected, atol=1e-3, rtol=1e-4)
    alone = [answer(loaded, text, picture[None]) for picture in pixels]
    assert_close([torch.cat(x) for x in zip(*alone, strict=True)], expected, atol=2e-3, rtol=1e-4)
    loaded.fold()
    assert_close(answer(loaded, text), expected, atol=5e-3, rtol=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("method", ["dronefine", "mona", "lora", "vpt"])
def test_copies_and_averages_keep_their_own_adapters(base_of, family, method):
    if (family, method) == ("yolo", "vpt"):
        with pytest.raises(UsageError, match="transformer backbone"):
            pupil_of(base_of(family), method)
        return
    network, text = pupil_of(base_of(family), method).network, text_of(base_of(family))
    stir(network)
    expected = answer(network, text)
    twin, average = copy.deepcopy(network), Average(network, 0.9, 1)
    stir(network)
    later = answer(network, text)
    assert not torch.equal(later[1], expected[1])
    assert_close(answer(twin, text), expected, atol=1e-4, rtol=1e-5)
    with average.applied():
        assert_close(answer(network, text), expected, atol=0, rtol=0)
    assert_close(answer(network, text), later, atol=0, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_tiny_model_overfits_a_few_pictures(base_of, family):
    pupil, (pixels, targets) = pupil_of(base_of(family), "dronefine"), scene()
    network, text = pupil.network, pupil.text(CLASSES)[None]
    options = {"dino": {"recompute": False, "denoising": 4}, "yolo": {"assignment": "tiny"}}

    def hits():
        boxes, logits = answer(network, text)
        best = logits.argmax(1)[targets.pictures, targets.classes]
        return (
            iou(boxes[targets.pictures, best].numpy(), targets.boxes.numpy() / SIDE) > 0.5
        ).all()

    assert not hits()
    optimiser = torch.optim.Adam([x for x in network.parameters() if x.requires_grad], 2e-3)
    for step in range(1, 201):
        optimiser.zero_grad()
        terms = network.train().loss(pixels, text, targets, options.get(family, {}))
        sum(terms.values()).backward()
        optimiser.step()
        if step % 10 == 0 and hits():
            break
    assert hits()


@pytest.mark.parametrize(
    ("family", "method"), [*((f, "dronefine") for f in FAMILIES), ("owl", "vpt"), ("owl", "lora")]
)
def test_the_compiled_graph_equals_the_network_at_any_size(base_of, tmp_path, family, method):
    pupil = pupil_of(base_of(family), method)
    stir(pupil.network)
    pupil.save(tmp_path / "model.safetensors")
    model = open_model(tmp_path)
    compiled, eager = CompiledEngine(model), EagerEngine(pupil.network.eval())
    sizes = [(SIDE, SIDE)] * 2 if model.card.sight.fixed else [(96, 96), (160, 224)]
    for size, prompts in zip(sizes, (["car"], [*CLASSES, "car park"]), strict=True):
        tiles = (255 * scene(1, *size)[0]).permute(0, 2, 3, 1).byte().contiguous().numpy()
        answers = (engine.run(tiles, model.embed(prompts)) for engine in (compiled, eager))
        # Random weights magnify rounding, and a box magnifies it again by its stride.
        for found, expected, error in zip(*answers, (0.25, 0.02), strict=True):
            np.testing.assert_allclose(found, expected, atol=error, rtol=1e-3)
            assert np.median(abs(found - expected)) < 1e-3


@pytest.mark.parametrize("family", FAMILIES)
def test_a_batch_without_objects_only_lowers_scores(base_of, family):
    pupil, (pixels, targets) = (
        pupil_of(base_of(family), "dronefine", foreground="objseeker"),
        scene(),
    )
    empty = replace(
        targets, **{k: getattr(targets, k)[:0] for k in ("boxes", "classes", "pictures")}
    )
    terms = pupil.network.train().loss(pixels, pupil.text(CLASSES)[None], empty, {})
    assert all(term.isfinite() for term in terms.values())
    assert terms["cls"] > 0
    assert not any(terms.get(name, 0) for name in ("box", "dfl", "l1", "giou", "denoising"))
