"""Tiny models with random weights, and drawn datasets. They need no download."""

import json
import string
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
import transformers

from skysift.models.card import Card
from skysift.models.checkpoint import FILE_NAME, write_checkpoint
from skysift.models.family import build_network

TOWER = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32}
_LETTERS = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]


def text_encoder(folder: Path) -> Path:
    """A one-layer BERT that reads letter by letter."""
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_LETTERS]
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(tokens), num_hidden_layers=1, max_position_embeddings=32, **TOWER
    )
    transformers.BertModel(config).save_pretrained(folder)
    vocabulary = {token: index for index, token in enumerate(tokens)}
    transformers.BertTokenizer(vocabulary).save_pretrained(folder)
    return folder


def tokenizer(folder: Path) -> None:
    """Letters and a few words, with BERT's ids for the tokens that transformers looks for."""
    words = ["red", "blue", "thing", "car", "park", "which", "is", "object", "photo", ",", "2"]
    tokens = dict(enumerate(["[PAD]", "[UNK]", "[MASK]", *_LETTERS, *words]))
    tokens |= {101: "[CLS]", 102: "[SEP]", 1012: ".", 1029: "?"}
    vocabulary = {tokens.get(index, f"[unused{index}]"): index for index in range(1030)}
    transformers.BertTokenizer(vocabulary).save_pretrained(folder)


def grounding_dino(
    folder: Path, kind: str = "mm-grounding-dino", stages: Sequence[int] = (2, 3, 4)
) -> Path:
    """Stored as the released ones are."""
    torch.manual_seed(0)
    swin = {"embed_dim": 8, "depths": [2, 2, 1, 1], "num_heads": [1, 1, 2, 2], "window_size": 7}
    own_heads = {"decoder_bbox_embed_share": False, "decoder_cls_embed_share": False}
    config = transformers.AutoConfig.for_model(
        kind,
        backbone_config={"model_type": "swin", "out_indices": list(stages), **swin},
        text_config={"model_type": "bert", "vocab_size": 1030, "num_hidden_layers": 1, **TOWER},
        d_model=64,
        num_queries=20,
        num_feature_levels=len(stages) + 1,
        **{f"{half}_layers": 2 for half in ("encoder", "decoder")},
        **{f"{half}_ffn_dim": 64 for half in ("encoder", "decoder")},
        **{f"{half}_attention_heads": 4 for half in ("encoder", "decoder")},
        **(own_heads if kind.startswith("mm") else {}),
    )
    detector = transformers.AutoModelForZeroShotObjectDetection.from_config(config)
    with torch.no_grad():  # Many weights start at zero, where a wrong formula would not show.
        for weight in detector.parameters():
            weight += 0.05 * torch.randn_like(weight)
        if not kind.startswith("mm"):  # Unscaled products of random features saturate.
            detector.model.decoder.layer_norm.weight *= 0.2
    detector.save_pretrained(folder)
    tokenizer(folder)
    return folder


def yolo_world(folder: Path, card: Card, pixels: torch.Tensor, seed: int = 0) -> Path:
    """The network of `card`, with the batch norm statistics of `pixels`."""
    width = card.config["text_width"]
    torch.manual_seed(seed)
    network = build_network(card)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():  # Without statistics that fit, the signal dies out within a few layers.
        network.train()(pixels, torch.randn(1, 2, width) / 6)
    rows = np.random.default_rng(0).normal(size=(len(card.classes), width)) / 6
    write_checkpoint(folder / FILE_NAME, card, network.state_dict(), rows)
    return folder


def squares(
    folder: Path,
    colours: Mapping[str, Sequence[int]],
    pictures: int = 5,
    side: int = 96,
    unlabelled: int = 1,
    seed: int = 0,
) -> Path:
    """A COCO dataset with two squares on noise in each picture, of the classes in turn.

    The last `unlabelled` pictures are empty.
    """
    folder.mkdir(parents=True, exist_ok=True)
    random, paints = np.random.default_rng(seed), list(colours.values())
    images, annotations = [], list[dict[str, object]]()
    for number in range(pictures):
        pixels = random.integers(90, 130, (side, side, 3), np.uint8)
        for place in range(2 if number < pictures - unlabelled else 0):
            category, size = (2 * number + place) % len(paints), int(random.integers(14, 30))
            x = int(random.integers(side // 2 - size)) + (place + number) % 2 * side // 2
            y = int(random.integers(side - size))
            pixels[y : y + size, x : x + size] = paints[category]
            box = {"image_id": number, "category_id": category, "bbox": [x, y, size, size]}
            annotations.append({"id": len(annotations) + 1, **box})
        (folder / f"{number}.png").write_bytes(cv2.imencode(".png", pixels[..., ::-1])[1])
        images.append({"id": number, "file_name": f"{number}.png", "width": side, "height": side})
    categories = [{"id": index, "name": name} for index, name in enumerate(colours)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "labels.json").write_text(json.dumps(content))
    return folder / "labels.json"
