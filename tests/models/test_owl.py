import json
import string

import numpy as np
import pytest
import torch
import transformers

import skysift
from skysift.errors import UsageError
from skysift.models.catalogue import open_model
from skysift.models.hub import model_folder
from skysift.runtime.compiled import CompiledEngine


def save_tiny(kind, folder):
    """A random detector with a tokenizer that reads letter by letter."""
    tokens = [*string.ascii_lowercase, *(f"{letter}</w>" for letter in string.ascii_lowercase)]
    tokens = ["!", *tokens, "<|startoftext|>", "<|endoftext|>"]
    tower = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
    tower["num_attention_heads"] = 2
    ends = {"bos_token_id": len(tokens) - 2, "eos_token_id": len(tokens) - 1}
    config = transformers.AutoConfig.for_model(
        kind,
        text_config={**tower, **ends, "vocab_size": len(tokens), "max_position_embeddings": 40},
        vision_config={**tower, "image_size": 64, "patch_size": 16},
        projection_dim=32,
        initializer_factor=0.2,
    )
    torch.manual_seed(0)
    transformers.AutoModelForZeroShotObjectDetection.from_config(config).save_pretrained(folder)
    vocabulary = {token: index for index, token in enumerate(tokens)}
    transformers.CLIPTokenizer(vocabulary, [], pad_token="!").save_pretrained(folder)
    return folder


def assert_equals_transformers(model, pixels, prompts):
    folder, side = model_folder(model.card.text_encoder), len(pixels)
    peer = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(folder)
    sentences = [model.card.template.format(prompt) for prompt in prompts]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    words = tokenizer(sentences, padding=True, return_tensors="pt")
    images = transformers.OwlViTImageProcessor(do_resize=False)(pixels, return_tensors="pt")
    with torch.no_grad():
        expected = peer(**words, **images)
    boxes, logits = CompiledEngine(model).run(pixels[None], model.embed(prompts))
    assert expected.logits.std() > 0.01
    torch.testing.assert_close(
        torch.tensor(logits).sigmoid(), expected.logits.sigmoid(), atol=1e-4, rtol=0
    )
    centres, sizes = expected.pred_boxes.split(2, 2)
    corners = torch.cat([centres - sizes / 2, centres + sizes / 2], 2)
    np.testing.assert_allclose(boxes / side, corners, atol=1e-4)


@pytest.mark.parametrize("kind", ["owlvit", "owlv2"])
def test_tiny_models_equal_transformers(kind, tmp_path):
    model = open_model(save_tiny(kind, tmp_path))
    pixels = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    assert_equals_transformers(model, pixels, ["car", "red pickup truck", "boat"])
    with pytest.raises(UsageError, match="tokens long, and this model reads 40"):
        model.embed(["a description that goes on for far too long"])


def test_another_kind_of_model_is_refused(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "detr"}))
    with pytest.raises(UsageError, match="is a detr model"):
        open_model(tmp_path)


def test_the_released_owlvit_equals_transformers_and_finds_the_parked_cars(data, released):
    from skysift.media.photos import read_photo

    pixels = read_photo(data / "survey/DJI_0031.JPG").pixels[300:1068, 2250:3018]
    assert_equals_transformers(released("owlvit"), np.ascontiguousarray(pixels), ["car", "tree"])
    found = skysift.load("owlvit", device="cpu").detect(pixels, "car")
    centres = np.array([[357, 200], [285, 368], [445, 553]])  # Read off the picture.
    inside = (found.boxes[:3, None, :2] < centres) & (centres < found.boxes[:3, None, 2:])
    assert inside.all(2).sum(0).tolist() == inside.all(2).sum(1).tolist() == [1, 1, 1]


def test_a_folder_without_its_tokenizer_or_with_half_its_weights_is_refused(tmp_path):
    (save_tiny("owlvit", tmp_path) / "tokenizer.json").unlink()
    with pytest.raises(UsageError, match="no tokenizer"):
        open_model(tmp_path).embed(["car"])
    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(UsageError, match="damaged or incomplete"):
        open_model(tmp_path).load_network()
