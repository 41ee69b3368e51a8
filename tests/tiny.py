"""Tiny models and datasets that need no download."""

import json
import string

import cv2
import numpy as np

COLOURS = {"red thing": (220, 30, 30), "blue thing": (30, 30, 220)}


def text_encoder(folder):
    """A random one-layer BERT that reads letter by letter."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters]
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(tokens),
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=32,
    )
    BertModel(config).save_pretrained(folder)
    BertTokenizer({token: index for index, token in enumerate(tokens)}).save_pretrained(folder)
    return folder


def squares(folder, pictures=5, side=96, unlabelled=1):
    """A COCO dataset of red and blue squares on noise. The last pictures are empty."""
    folder.mkdir(parents=True)
    random = np.random.default_rng(0)
    images, annotations = [], []
    for number in range(pictures):
        pixels = random.integers(90, 130, (side, side, 3), np.uint8)
        for category, colour in enumerate(
            COLOURS.values() if number < pictures - unlabelled else ()
        ):
            size = int(random.integers(14, 30))
            x = int(random.integers(side // 2 - size)) + (category + number) % 2 * side // 2
            y = int(random.integers(side - size))
            pixels[y : y + size, x : x + size] = colour
            box = {"image_id": number, "category_id": category, "bbox": [x, y, size, size]}
            annotations.append({"id": len(annotations) + 1, **box})
        cv2.imwrite(str(folder / f"{number}.png"), pixels[..., ::-1])
        images.append({"id": number, "file_name": f"{number}.png", "width": side, "height": side})
    categories = [{"id": index, "name": name} for index, name in enumerate(COLOURS)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "labels.json").write_text(json.dumps(content))
    return folder / "labels.json"
