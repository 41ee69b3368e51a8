"""The arithmetic that the estimate of time rests on, counted at full size without weights."""

from contextlib import nullcontext

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from skysift.models.family import build_network
from skysift.models.grounding_dino import network, text, weights
from skysift.models.yolo_world.design import describe
from skysift.reproduction.needs import _GFLOPS


@pytest.fixture(autouse=True)
def without_values(monkeypatch):
    """Turns off the two things that do not work on the meta device."""
    monkeypatch.setenv("TRANSFORMERS_DISABLE_TORCH_CHECK", "1")
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())


def gigaflops_a_megapixel(card, width, height, text_width):
    with torch.device("meta"):
        own = build_network(card).to("meta").eval().requires_grad_(False)
        with FlopCounterMode(display=False) as counter:
            own(torch.empty(1, 3, height, width), torch.empty(1, 10, text_width))
    return counter.get_total_flops() / 1e3 / width / height


def test_yolo_world():
    counted = gigaflops_a_megapixel(describe("s"), 640, 640, 512)
    assert _GFLOPS["yolo-world-v2-s"] == pytest.approx(counted, rel=0.1)


@pytest.mark.parametrize(
    ("size", "width", "depth", "window", "stages"),
    [("t", 96, 6, 7, [2, 3, 4]), ("b", 128, 18, 12, [2, 3, 4]), ("l", 192, 18, 12, [1, 2, 3, 4])],
)
def test_grounding_dino(size, width, depth, window, stages, monkeypatch):
    swin = {"model_type": "swin", "embed_dim": width, "depths": [2, 2, depth, 2]}
    swin |= {"num_heads": [width // 32 * 2**stage for stage in range(4)]}
    swin |= {"window_size": window, "out_indices": stages}
    config = {"model_type": "mm-grounding-dino", "num_feature_levels": len(stages) + 1}
    card = weights.describe(config | {"backbone_config": swin}, "", "")
    # A caption's length depends on its values, so it is made first: ten names of one token.
    rows = torch.zeros(1, 10, text.SLOTS, 769)
    rows[:, :, :4, -1] = torch.tensor([text._OPENING, text._WORD, text._STOP, text._CLOSING])
    caption = text.Caption(*(part.to("meta") for part in text.caption(rows.flatten(2))))
    monkeypatch.setattr(network, "caption", lambda _: caption)
    counted = gigaflops_a_megapixel(card, 1344, 768, text.SLOTS * 769)
    assert _GFLOPS[f"grounding-dino-{size}"] == pytest.approx(counted, rel=0.1)
