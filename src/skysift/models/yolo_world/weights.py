"""Translating the two published checkpoint layouts into ours."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from skysift.errors import UsageError
from skysift.models.card import Card
from skysift.models.checkpoint import write_checkpoint
from skysift.models.family import build_network
from skysift.models.pickles import Inert, module_tensors, read_pickle
from skysift.models.yolo_world.design import SCALES, describe
from skysift.shapes import damage_in
from skysift.vocabulary import normalise

_BACKBONE = "backbone.image_model"
# Our name for each layer, its number in an Ultralytics file, and its name in an official one.
LAYERS = (
    ("reduce.P1", 0, f"{_BACKBONE}.stem"),
    ("reduce.P2", 1, f"{_BACKBONE}.stage1.0"),
    ("stage2", 2, f"{_BACKBONE}.stage1.1"),
    ("reduce.P3", 3, f"{_BACKBONE}.stage2.0"),
    ("stage3", 4, f"{_BACKBONE}.stage2.1"),
    ("reduce.P4", 5, f"{_BACKBONE}.stage3.0"),
    ("stage4", 6, f"{_BACKBONE}.stage3.1"),
    ("reduce.P5", 7, f"{_BACKBONE}.stage4.0"),
    ("stage5", 8, f"{_BACKBONE}.stage4.1"),
    ("pool", 9, f"{_BACKBONE}.stage4.2"),
    ("top_down4", 12, "neck.top_down_layers.0"),
    ("top_down3", 15, "neck.top_down_layers.1"),
    ("reduce.P3-P4", 16, "neck.downsample_layers.0"),
    ("bottom_up4", 18, "neck.bottom_up_layers.0"),
    ("reduce.P4-P5", 19, "neck.downsample_layers.1"),
    ("bottom_up5", 21, "neck.bottom_up_layers.1"),
    ("heads", 22, "bbox_head.head_module"),
)
# Applied in order to what follows the layer's name. Each pattern covers both layouts.
_WITHIN_HEADS = (
    (r"^(?:cv2|reg_preds)\.(\d)\.", r"\1.box."),
    (r"^(?:cv3|cls_preds)\.(\d)\.2\.", r"\1.embed."),
    (r"^(?:cv3|cls_preds)\.(\d)\.", r"\1.region."),
    (r"^(?:cv4|cls_contrasts)\.", ""),
    (r"\bbn\.", "norm."),
)
_WITHIN_BLOCKS = (
    (r"^(?:m|blocks)\.(\d)\.(?:cv|conv)1\.", r"blocks.\1.first."),
    (r"^(?:m|blocks)\.(\d)\.(?:cv|conv)2\.", r"blocks.\1.second."),
    (r"^(?:cv1|conv1|main_conv)\.", "enter."),
    (r"^(?:cv2|conv2|final_conv)\.", "leave."),
    (r"^(?:attn|attn_block)\.", "gate."),
    (r"\b(?:gl|guide_fc)\.", "guide."),
    (r"\b(?:proj_conv|project_conv)\.", "value."),
    (r"\bbn\.", "norm."),
)
_TEXT_WIDTH = 512  # CLIP ViT-B/32's.


def convert(source: Path, target: Path) -> None:
    """Write an official `.pth` or an Ultralytics `.pt` as one of our checkpoints."""
    with damage_in(source):
        card, weights, embeddings = _read(source)
    write_checkpoint(target, card, weights, embeddings)


def _read(source: Path) -> tuple[Card, dict[str, Tensor], np.ndarray]:
    content = read_pickle(source)
    content = content if isinstance(content, dict) else {}
    pickled = content.get("ema") or content.get("model")
    if isinstance(pickled, Inert):
        weights = translate(module_tensors(pickled))
        card = _card(weights, source, "AGPL-3.0")
        stored = _stored_classes(pickled)
    else:
        # In a training file, `state_dict` is the one that holds the averaged weights.
        weights = translate(content.get("state_dict", content))
        # Trained with blanks as padding, these weights score too low without one.
        card = replace(_card(weights, source, "GPL-3.0"), context=[""])
        stored = {}

    expected = build_network(card).state_dict()
    constants = (name for name in expected if name.endswith(("bins", "num_batches_tracked")))
    weights |= {name: expected[name] for name in constants}
    for name in expected.keys() | weights.keys():
        if name not in weights or name not in expected:
            raise UsageError(
                f"{source} is not YOLO-World v2: it {'lacks' if name in expected else 'has'} "
                f"{name}. Version 1, YOLOE and checkpoints with folded prompts cannot be read"
            )
        if weights[name].squeeze().shape != expected[name].squeeze().shape:
            raise UsageError(f"{source} is not a standard YOLO-World v2: {name} has another size")
        weights[name] = weights[name].reshape(expected[name].shape).to(expected[name].dtype).clone()
        if not weights[name].isfinite().all():
            raise UsageError(f"{source} is damaged, or its training diverged: {name} is not finite")
    embeddings = np.array(list(stored.values()), np.float32).reshape(-1, _TEXT_WIDTH)
    return replace(card, classes=list(stored)), weights, embeddings


def translate(tensors: dict[str, Any]) -> dict[str, Tensor]:
    """The detector's tensors under our names. The text encoder's are left out."""
    translated = {}
    for key, value in tensors.items():
        for ours, number, official in LAYERS:
            prefix = next(
                (p for p in (f"model.{number}.", f"{official}.") if key.startswith(p)), ""
            )
            if prefix and ".dfl." not in key:
                if not isinstance(value, Tensor) or value.is_sparse:
                    raise TypeError(f"{key} is no plain tensor")
                rest = key.removeprefix(prefix)
                for pattern, replacement in _WITHIN_HEADS if ours == "heads" else _WITHIN_BLOCKS:
                    rest = re.sub(pattern, replacement, rest)
                translated[f"{ours}.{rest}"] = value.detach()
    return translated


def _card(weights: dict[str, Tensor], source: Path, licence: str) -> Card:
    stem, guide = weights.get("reduce.P1.conv.weight"), weights.get("top_down4.gate.guide.weight")
    scales = {widths[0]: scale for scale, (widths, _) in SCALES.items()}
    if stem is None or guide is None or len(stem) not in scales:
        raise UsageError(f"{source} is not a YOLO-World v2 checkpoint of scale n, s, m, l or x")
    if guide.shape[1] != _TEXT_WIDTH:
        raise UsageError(f"{source} was trained with CLIP-Large; only CLIP ViT-B/32 is supported")
    return describe(scales[len(stem)], licence=licence)


def _stored_classes(model: Any) -> dict[str, np.ndarray]:
    """The prompts that an Ultralytics file was last set to, with their embeddings."""
    names, features = vars(model).get("names"), vars(model).get("txt_feats")
    names = list(names.values()) if isinstance(names, dict) else names
    if not isinstance(features, Tensor) or not names or features.shape[1:] != (len(names), 512):
        return {}
    vectors = F.normalize(features[0].detach().float()).numpy()
    return {normalise(str(name)): vector for name, vector in zip(names, vectors, strict=True)}
