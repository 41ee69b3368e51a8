"""A tiny model of each family with random weights, stored as the released ones are."""

import string
from dataclasses import replace

import numpy as np
import tiny
import torch
import transformers

from skysift.adapters.options import AdapterOptions
from skysift.models.adapted import Adaptation, Base
from skysift.models.checkpoint import write_checkpoint
from skysift.models.family import Targets, build_network
from skysift.models.yolo_world.design import describe
from skysift.training.pupil import Pupil

FAMILIES = ("yolo", "owl", "dino")
SIDE = 96
CLASSES = list(tiny.COLOURS)
SMALL = {
    "rank": 8,
    "background": ["road", "tree"],
    "visual_tokens": 3,
    "coop_tokens": 2,
    "shine_tokens": 2,
    "shine_link": ", a",
}
_TOWER = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32}


def _tokenizer(folder):
    """Letters and a few words, with BERT's ids for the tokens that transformers looks for."""
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    words = ["red", "blue", "thing", "car", "park", "which", "is", "object", "photo", ",", "2"]
    tokens = dict(enumerate(["[PAD]", "[UNK]", "[MASK]", *letters, *words]))
    tokens |= {101: "[CLS]", 102: "[SEP]", 1012: ".", 1029: "?"}
    vocabulary = {tokens.get(index, f"[unused{index}]"): index for index in range(1030)}
    transformers.BertTokenizer(vocabulary).save_pretrained(folder)


def dino(folder, kind="mm-grounding-dino", stages=(2, 3, 4)):
    torch.manual_seed(0)
    swin = {"embed_dim": 8, "depths": [2, 2, 1, 1], "num_heads": [1, 1, 2, 2], "window_size": 7}
    own_heads = {"decoder_bbox_embed_share": False, "decoder_cls_embed_share": False}
    config = transformers.AutoConfig.for_model(
        kind,
        backbone_config={"model_type": "swin", "out_indices": list(stages), **swin},
        text_config={"model_type": "bert", "vocab_size": 1030, "num_hidden_layers": 1, **_TOWER},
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
    _tokenizer(folder)
    return folder


def owl(folder):
    torch.manual_seed(0)
    config = transformers.OwlViTConfig(
        text_config={"vocab_size": 1030, "num_hidden_layers": 1, "max_position_embeddings": 48}
        | {"bos_token_id": 101, "eos_token_id": 102, **_TOWER},
        vision_config={"image_size": SIDE, "patch_size": 16, "num_hidden_layers": 2, **_TOWER},
        projection_dim=32,
    )
    detector = transformers.OwlViTForObjectDetection(config)
    for head in (detector.class_head, detector.box_head):
        for layer in head.children():
            if isinstance(layer, torch.nn.Linear):
                layer.reset_parameters()
    detector.class_head.logit_scale.bias.data.fill_(4)
    detector.save_pretrained(folder)
    _tokenizer(folder)
    return folder


def yolo(folder, closed=False, seed=0):
    encoder = tiny.text_encoder(folder / "text")
    card = describe("n", "B", text_encoder=str(encoder), text_width=32)
    known = ["red thing", "car"] if closed else []
    sight = replace(card.sight, size=SIDE, smallest=0)
    card = replace(card, sight=sight, closed=closed, classes=known, context=known)
    torch.manual_seed(seed)
    network = build_network(card)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():  # Without statistics that fit, the signal dies out within a few layers.
        network.train()(scene(6)[0], torch.randn(1, 2, 32) / 6)
    rows = np.random.default_rng(0).normal(size=(len(known), 32)) / 6
    write_checkpoint(folder / "model.safetensors", card, network.state_dict(), rows)
    return folder


BUILDERS = {"yolo": yolo, "owl": owl, "dino": dino}


def pupil_of(base, method, window=SIDE, **options):
    options = AdapterOptions(method=method, **SMALL | options)
    origin = Base(checksum=base.checksum, source=base.name)
    adaptation = Adaptation(base=origin, options=options, window=window).model_dump()
    torch.manual_seed(0)
    card = replace(base.card, classes=CLASSES, adaptation=adaptation)
    return Pupil(base, base.load_network(), card)


def scene(pictures=2, height=SIDE, width=SIDE):
    """Pixels with one red and one blue square each, and their targets."""
    generator = torch.Generator().manual_seed(0)
    pixels = 0.35 + 0.2 * torch.rand(pictures, 3, height, width, generator=generator)
    boxes = []
    for picture in range(pictures):
        for index, colour in enumerate(tiny.COLOURS.values()):
            x, y = (
                8 + 48 * ((index + picture) % 2),
                int(torch.randint(8, 60, (), generator=generator)),
            )
            pixels[picture, :, y : y + 26, x : x + 26] = torch.tensor(colour)[:, None, None] / 255
            boxes.append([x, y, x + 26, y + 26])
    rows = torch.arange(2 * pictures)
    nothing = torch.zeros(0, 4), torch.zeros(0, dtype=torch.long)
    return pixels, Targets(torch.tensor(boxes).float(), rows % 2, rows // 2, *nothing)


def stir(network):
    """Move all that a method trains, as training would."""
    torch.manual_seed(1)
    with torch.no_grad():
        for weight in network.parameters():
            if weight.requires_grad:
                weight += 0.02 * torch.randn_like(weight) * (weight.abs().mean() + 0.3)
