import os
import subprocess
import sys
import types

import numpy as np
import pytest
import torch
from worlds import random_world, save_world

from skysift.errors import UsageError
from skysift.models import catalogue
from skysift.models.catalogue import open_model

PIXELS = torch.rand(1, 3, 96, 128, generator=torch.Generator().manual_seed(1))


@torch.no_grad()
def assert_same_output(model, peer):
    expected = peer(PIXELS)[0][0].T
    centres, sizes = expected[:, :2], expected[:, 2:4]
    boxes, logits = model.load_network()(PIXELS, peer.txt_feats)
    assert expected[:, 4:].std() > 0.05, "the oracle's scores are too flat to prove anything"
    torch.testing.assert_close(logits[0].sigmoid(), expected[:, 4:], atol=1e-4, rtol=0)
    corners = torch.cat([centres - sizes / 2, centres + sizes / 2], 1)
    torch.testing.assert_close(boxes[0] / 128, corners / 128, atol=1e-4, rtol=0)


@pytest.fixture(scope="module")
def small():
    return random_world("s")


@pytest.mark.parametrize("scale", "smlx")
def test_ultralytics_checkpoints_give_the_same_scores_and_boxes(scale, tmp_path):
    peer = save_world(random_world(scale), tmp_path / "world.pt")
    model = open_model(tmp_path / "world.pt")
    assert model.card.config["scale"] == scale
    assert_same_output(model, peer)
    # Its own names need no text encoder.
    np.testing.assert_allclose(model.embed(["no. 2 buoy"]), peer.txt_feats[0, 2:], atol=1e-3)


def test_reading_needs_no_ultralytics(tmp_path):
    save_world(random_world("n", seed=5), tmp_path / "world.pt")
    script = (
        "import sys; sys.modules['ultralytics'] = None; import skysift; "
        "print(skysift.describe_model(sys.argv[1])['parameters'])"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "world.pt"])
    assert int(output) == 3_695_183


def official_state(peer):
    """The peer's tensors under the names that the official code gives them."""
    layers = {0: "backbone.image_model.stem", 9: "backbone.image_model.stage4.2"}
    layers |= {n: f"backbone.image_model.stage{(n + 1) // 2}.{(n + 1) % 2}" for n in range(1, 9)}
    for name, numbers in ("top_down", (12, 15)), ("downsample", (16, 19)), ("bottom_up", (18, 21)):
        layers |= {n: f"neck.{name}_layers.{index}" for index, n in enumerate(numbers)}
    layers[22] = "bbox_head.head_module"
    inner = {"m": "blocks", "cv1": "conv1", "cv2": "conv2", "attn": "attn_block"}
    inner |= {"gl": "guide_fc", "proj_conv": "project_conv"}
    state = {"backbone.text_model.model.text_projection.weight": torch.zeros(4, 4)}
    for key, value in peer.state_dict().items():
        _, number, first, *rest = key.split(".")
        outer = {
            "9": inner,
            "22": {"cv2": "reg_preds", "cv3": "cls_preds", "cv4": "cls_contrasts"},
        }.get(number, inner | {"cv1": "main_conv", "cv2": "final_conv"})
        parts = [layers[int(number)], outer.get(first, first), *(inner.get(p, p) for p in rest)]
        if first != "dfl":
            state[".".join(parts)] = value.squeeze() if first == "cv4" else value
    return state


@pytest.mark.parametrize("zipped", [True, False])
def test_official_training_files_give_the_same_output(small, zipped, tmp_path, monkeypatch):
    history = type("HistoryBuffer", (), {"__module__": "mmengine"})
    hub = history()
    hub.values = np.arange(3.0)
    state = official_state(small)
    content = {
        "state_dict": state,
        "ema_state_dict": {name: value * 0 for name, value in state.items()},
        "message_hub": {"loss": hub},
    }
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "mmengine", types.SimpleNamespace(HistoryBuffer=history))
        torch.save(content, tmp_path / "world.pth", _use_new_zipfile_serialization=zipped)
    model = open_model(tmp_path / "world.pth")
    assert_same_output(model, small)
    assert model.card.context == [""]  # Case 4: the padding prompt is supplied for the user.


def test_code_in_a_checkpoint_never_runs(small, tmp_path):
    class Marker:
        def __reduce__(self):
            return os.makedirs, (str(tmp_path / "ran"),)

    torch.save({"state_dict": official_state(small), "meta": Marker()}, tmp_path / "world.pth")
    with pytest.raises(UsageError, match="more than a model's weights"):
        open_model(tmp_path / "world.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("neck.top_down_layers.0.attn_block.guide_fc.weight", torch.zeros(128, 768), "CLIP-Large"),
        ("bbox_head.head_module.cls_contrasts.0.norm.weight", None, "Version 1"),
        ("backbone.image_model.stem.conv.weight", None, "not a YOLO-World"),
        ("neck.downsample_layers.0.bn.bias", torch.zeros(7), "another size"),
    ],
)
def test_other_networks_are_refused_by_name(small, key, value, message, tmp_path):
    state = {k: v for k, v in (official_state(small) | {key: value}).items() if v is not None}
    torch.save({"state_dict": state}, tmp_path / "other.pth")
    with pytest.raises(UsageError, match=message):
        open_model(tmp_path / "other.pth")


@pytest.mark.parametrize("name", ["cut.pt", "cut.safetensors"])
def test_a_damaged_file_is_named(name, tmp_path):
    torch.save({"state_dict": {"a": torch.zeros(1000)}}, tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:2000])
    with pytest.raises(UsageError, match=f"{name} is damaged"):
        open_model(tmp_path / name)


def test_a_download_with_the_wrong_checksum_is_refused(small, tmp_path, monkeypatch):
    torch.save({"state_dict": official_state(small)}, tmp_path / "world.pth")
    monkeypatch.setattr(catalogue.hub, "download", lambda *_, **__: tmp_path / "world.pth")
    with pytest.raises(UsageError, match="wrong checksum"):
        open_model("yolo-world-v2-s")


def test_the_released_weights_find_people(data, released):
    import skysift

    released("yolo-world-v2-s")
    result = skysift.evaluate(data / "coco-mini", model="yolo-world-v2-s")
    assert result.to_json()["ap"] > 0.3
