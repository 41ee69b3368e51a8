"""OWL-ViT and Grounding DINO beside transformers, from an array to boxes.

    python benchmarks/transformers_race.py [owl] [dino]

Grounding DINO-T has random weights, which cost what trained ones do: it always refines 900 boxes.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers as hub
from peers import DATA, main, race, show
from PIL import Image

import skysift
from skysift.adapters.options import AdapterOptions
from skysift.adapters.words import LISTS
from skysift.datasets.read import read_dataset
from skysift.evaluation.coco import score_coco
from skysift.media.photos import read_photo
from skysift.models.adapted import Adaptation, Base
from skysift.models.catalogue import open_model
from skysift.pipeline.suppression import suppress
from skysift.training.pupil import Pupil

VAL = read_dataset(DATA / "VisDrone2019-DET-val")
NAMES = list(VAL.prompts.values())


def owl(folder: Path) -> None:
    """The lower middle of labelled pictures, enlarged twice as `detect` would."""
    name, card, threshold = "google/owlvit-base-patch32", open_model("owlvit").card, 0.001
    model = hub.OwlViTForObjectDetection.from_pretrained(name).eval()
    processor = hub.OwlViTProcessor.from_pretrained(name)
    sentences = [card.template.format(prompt) for prompt in NAMES]

    @torch.inference_mode()
    def theirs(pixels: np.ndarray, half: bool) -> skysift.Detections:
        with torch.autocast("cpu", enabled=half):
            answer = model(**processor(text=[sentences], images=pixels, return_tensors="pt"))
        answer.logits, answer.pred_boxes = answer.logits.float(), answer.pred_boxes.float()
        (found,) = processor.post_process_grounded_object_detection(answer, threshold, [(768, 768)])
        columns = [found[key].numpy() for key in ("boxes", "scores", "labels")]
        # It has no suppression of its own, and would lose AP to twins.
        kept = suppress(*columns, card.nms_iou, np.zeros((len(NAMES),) * 2, bool))
        return skysift.Detections(*columns, VAL.classes)[kept]

    finders = {"transformers": partial(theirs, half=False)}
    finders["transformers, bfloat16"] = partial(theirs, half=True)
    for precision in ("float", "auto"):
        detect = skysift.load("owlvit", device="cpu", precision=precision).detect
        finders[f"Skysift, --precision {precision}"] = partial(
            detect, find=VAL.prompts, threshold=threshold
        )
    tiles, samples = zip(*map(_tile, VAL.samples[::6]), strict=True)
    cases = {}
    for title, find in finders.items():
        ap = score_coco(replace(VAL, samples=list(samples)), list(map(find, tiles))).ap
        cases[f"{title} (AP {ap:.3f})"] = partial(find, tiles[0])
    show(f"OWL-ViT, one tile; AP is over {len(tiles)}", race(cases, 5))


def _tile(sample):
    left, top = sample.width // 2 - 192, sample.height - 384
    part = Image.fromarray(read_photo(sample.path).pixels[top:, left : left + 384])
    boxes = 2 * (sample.boxes - [left, top] * 2).clip(0, 384)
    seen = (boxes[:, 2:] - boxes[:, :2]).min(1) > 4
    labels = {"boxes": boxes[seen], "classes": sample.classes[seen], "crowd": sample.crowd[seen]}
    pixels = np.asarray(part.resize((768, 768), Image.Resampling.BILINEAR))
    return pixels, replace(sample, width=768, height=768, stated=None, **labels)


def dino(folder: Path) -> None:
    """Ours has DroneFINE added, and pads 1,333 pixels to 1,344."""
    base, adapted = _random_dino(folder)
    model = hub.AutoModelForZeroShotObjectDetection.from_pretrained(base).eval()
    processor = hub.GroundingDinoProcessor(
        hub.GroundingDinoImageProcessor(), hub.AutoTokenizer.from_pretrained(base)
    )
    pixels = np.asarray(Image.open(VAL.samples[0].path).resize((1333, 800)))

    @torch.inference_mode()
    def theirs() -> object:
        answer = model(**processor(images=pixels, text=[NAMES], return_tensors="pt"))
        return processor.post_process_grounded_object_detection(answer, threshold=1.0)

    detect = partial(skysift.load(adapted, device="cpu", precision="float").detect, pixels, NAMES)
    threshold = float(detect(tile="off", threshold=0).scores[:100].min())
    cases = {"transformers": theirs, "Skysift": partial(detect, tile="off", threshold=threshold)}
    show("Grounding DINO-T at 800x1333 in FP32", race(cases, 3))


def _random_dino(folder: Path) -> tuple[Path, Path]:
    """A full-size base, and an adaptation of it whose added weights are not zero."""
    base, adapted = folder / "dino", folder / "dronefine.safetensors"
    torch.manual_seed(0)
    backbone = {"model_type": "swin", "out_indices": [2, 3, 4]}
    own_heads = {"decoder_bbox_embed_share": False, "decoder_cls_embed_share": False}
    config = hub.MMGroundingDinoConfig(backbone_config=backbone, **own_heads)
    hub.AutoModelForZeroShotObjectDetection.from_config(config).save_pretrained(base)
    hub.AutoTokenizer.from_pretrained("google-bert/bert-base-uncased").save_pretrained(base)
    model, options = open_model(base), AdapterOptions(background=list(LISTS["all"]))
    origin = Base(checksum=model.checksum, source=str(base))
    adaptation = Adaptation(base=origin, options=options, window=1344).model_dump()
    card = replace(model.card, classes=NAMES, adaptation=adaptation)
    pupil = Pupil(model, model.load_network(), card)
    for adapter in pupil.network.adapters:
        torch.nn.init.normal_(adapter.get_parameter("up.weight"), std=0.01)
    pupil.save(adapted)
    return base, adapted


if __name__ == "__main__":
    main(owl, dino)
