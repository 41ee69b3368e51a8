"""A tiny model of each family with random weights, stored as the released ones are."""

from dataclasses import replace

import tiny
import torch
import transformers

from skysift.adapters.options import AdapterOptions
from skysift.models.adapted import Adaptation, Base
from skysift.models.family import Targets
from skysift.models.yolo_world.design import describe
from skysift.reproduction.tiny import TOWER, grounding_dino, tokenizer, yolo_world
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

dino = grounding_dino


def owl(folder):
    torch.manual_seed(0)
    config = transformers.OwlViTConfig(
        text_config={"vocab_size": 1030, "num_hidden_layers": 1, "max_position_embeddings": 48}
        | {"bos_token_id": 101, "eos_token_id": 102, **TOWER},
        vision_config={"image_size": SIDE, "patch_size": 16, "num_hidden_layers": 2, **TOWER},
        projection_dim=32,
    )
    detector = transformers.OwlViTForObjectDetection(config)
    for head in (detector.class_head, detector.box_head):
        for layer in head.children():
            if isinstance(layer, torch.nn.Linear):
                layer.reset_parameters()
    detector.class_head.logit_scale.bias.data.fill_(4)
    detector.save_pretrained(folder)
    tokenizer(folder)
    return folder


def yolo(folder, closed=False, seed=0):
    encoder = tiny.text_encoder(folder / "text")
    card = describe("n", "B", text_encoder=str(encoder), text_width=32)
    known = ["red thing", "car"] if closed else []
    sight = replace(card.sight, size=SIDE, smallest=0)
    card = replace(card, sight=sight, closed=closed, classes=known, context=known)
    return yolo_world(folder, card, scene(6)[0], seed)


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
