import numpy as np
import pytest
import torch
from adapters import bases
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from skysift.analysis.cost import count_cost
from skysift.errors import UsageError
from skysift.models.catalogue import open_model
from skysift.models.family import build_network
from skysift.models.model import Model
from skysift.models.yolo_world.design import describe


def yolo_world(scale, pinwheel):
    card = describe(scale, pinwheel)
    stored = {"car": np.ones(512, np.float32)}
    return Model(scale, card, "0", lambda: build_network(card).eval(), stored)


def plain_count(network, *inputs):
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network.requires_grad_(False)(*inputs)
    return counter.get_total_flops()


def test_yolo_world_costs_what_ultralytics_does_less_the_folded_class_head():
    from ultralytics.nn.tasks import WorldModel

    peer = WorldModel("yolov8n-worldv2.yaml", verbose=False).eval()
    cost = count_cost(yolo_world("n", "none"), 320, 256, 80)
    cells, width, text, prompts = 40 * 32 + 20 * 16 + 10 * 8, 80, 512, 80
    theirs = 2 * cells * text * (width + prompts) + 2 * cells * 4 * 16
    ours = 2 * prompts * width * (cells + 3 * text)
    assert cost.parameters == sum(weight.numel() for weight in peer.parameters())
    assert cost.flops == plain_count(peer, torch.zeros(1, 3, 256, 320)) - theirs + ours


def test_pconv_adds_what_its_equations_do():
    plain, pinwheel = (count_cost(yolo_world("n", layers), 64, 64, 1) for layers in ("none", "B+H"))
    added = 0
    for inputs, outputs, side in ((3, 16, 32), (16, 32, 16), (64, 64, 4), (128, 128, 2)):
        probes, fusion = (side + 1) ** 2 * 3 * inputs * outputs, side**2 * 4 * outputs**2
        added += 2 * (probes + fusion - side**2 * 9 * inputs * outputs)
    assert pinwheel.flops - plain.flops == added
    assert (plain.parameters, pinwheel.parameters) == (3_695_183, 3_624_663)


@pytest.mark.parametrize("family", ["owl", "dino"])
def test_attention_is_counted_as_its_matrix_products(base_of, family):
    model = base_of(family)
    text = torch.from_numpy(model.embed(["car"] * 3))[None]
    expected = plain_count(model.load_network(), bases.scene(1)[0], text)
    assert count_cost(model, 96, 96, 3).flops == expected


def test_lora_adds_parameters_and_no_arithmetic(base_of, adapted):
    base = count_cost(base_of("owl"), 96, 96, 2)
    lora = count_cost(open_model(adapted("owl", "lora")), 96, 96, 2)
    assert (lora.flops, lora.parameters) == (base.flops, base.parameters + 4 * 2 * 8 * 32)


def test_sizes_are_padded_as_detect_pads_them_or_refused(base_of):
    cost = count_cost(base_of("yolo"), 100, 65, 1)
    assert (cost.width, cost.height) == (128, 96)
    for arguments in ((128, 128, 1), (96, 0, 1), (96, 96, 0), (96, 96, 10**9), (8000, 96, 1)):
        with pytest.raises(UsageError):
            count_cost(base_of("owl"), *arguments)
