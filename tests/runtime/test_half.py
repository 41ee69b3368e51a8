import numpy as np
import pytest
from adapters.bases import CLASSES, SIDE, owl, pupil_of, stir

from skysift.models.catalogue import open_model
from skysift.runtime.compiled import CompiledEngine
from skysift.runtime.half import is_native

pytestmark = pytest.mark.skipif(not is_native(), reason="this processor has no bfloat16")


def differences(model, side, prompts):
    tiles = np.random.default_rng(0).integers(0, 255, (1, side // 8, side // 8, 3), np.uint8)
    given = tiles.repeat(8, 1).repeat(8, 2), model.embed(prompts)
    half, whole = CompiledEngine(model, half=True), CompiledEngine(model)
    assert "bfloat16" in half.name
    return [abs(a - b) for a, b in zip(half.run(*given), whole.run(*given), strict=True)]


def test_an_adapted_backbone_in_bfloat16_is_near_float(tmp_path):
    pupil = pupil_of(open_model(owl(tmp_path / "base")), "dronefine")
    stir(pupil.network)
    pupil.save(tmp_path / "mine.safetensors")
    boxes, logits = differences(open_model(tmp_path / "mine.safetensors"), SIDE, CLASSES)
    assert 0 < np.median(logits) < 0.03 and np.median(boxes) < 0.2
