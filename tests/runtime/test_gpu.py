"""The GPU's engine. Where there is none, all but its CUDA graphs run on the CPU."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import batched_nms

from skysift.models.catalogue import open_model
from skysift.pipeline.suppression import suppress
from skysift.runtime.eager import EagerEngine
from skysift.runtime.gpu import GpuEngine

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
STARTER = open_model("starter")


@pytest.fixture(scope="module")
def engine():
    return GpuEngine(STARTER.load_network(), DEVICE, half=False)


def test_every_passing_row_comes_back_call_after_call(engine):
    plain, text = EagerEngine(STARTER.load_network()), STARTER.embed(STARTER.card.context)
    for seed in range(5):  # The third is recorded, and the rest are replayed.
        tiles = np.random.default_rng(seed).integers(0, 255, (2, 64, 96, 3), np.uint8)
        expected = plain.run(tiles, text)
        ranked = np.sort(expected[1].max(2), axis=None)[-30:]
        gap = np.diff(ranked).argmax()
        floor = float(ranked[gap : gap + 2].mean())
        found = engine.run(tiles, text, floor)
        assert found[0].shape[1] < expected[0].shape[1]
        for own, other in zip(found, expected, strict=True):
            passing = own[found[1].max(2) >= floor], other[expected[1].max(2) >= floor]
            np.testing.assert_allclose(*passing, atol=0.05)


@given(st.integers(0, 10_000), st.sampled_from([0.0, 0.3, 0.7]))
def test_suppression_on_the_device_equals_torchvision(engine, seed, limit):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 200, (400, 2))
    boxes = np.hstack([corners, corners + random.uniform(1, 60, (400, 2))])
    scores, classes = random.random(400), random.integers(3, size=400)
    expected = batched_nms(*map(torch.from_numpy, (boxes, scores, classes)), limit)
    kept = suppress(boxes, scores, classes, limit, np.zeros((3, 3), bool), engine.near_pairs)
    assert kept.tolist() == expected.tolist()


def test_a_replayable_network_never_reads_a_value(monkeypatch):
    """A CUDA graph cannot hold that, and tensors on the meta device have none to read."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    network = STARTER.load_network()
    network.fold()
    assert network.replayable
    inputs = torch.empty(2, 3, 64, 96, device="meta"), torch.empty(1, 10, 384, device="meta")
    assert network.to("meta")(*inputs)[1].shape == (2, 126, 10)
