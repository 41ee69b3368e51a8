"""What the savings that are on by default cost in accuracy.

python benchmarks/savings.py [lone] [halving] [skipping]
"""

import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
from peers import DATA, ROOT, main, race, show
from PIL import Image

import skysift
from skysift.boxes import iou
from skysift.datasets.read import read_dataset
from skysift.demo.camera import Camera, save_photo
from skysift.evaluation.coco import score_coco
from skysift.media.photos import read_photo
from skysift.models.catalogue import open_model
from skysift.pipeline.plain import is_plain
from skysift.pipeline.settings import Settings
from skysift.pipeline.tiling import cut, plan

sys.path.append(str(ROOT / "tests"))
import fields

VAL = read_dataset(DATA / "VisDrone2019-DET-val")
STARTER = skysift.load("starter", device="cpu")


def without_savings(path: Path, *find: object, **options: object) -> skysift.Detections:
    """An array has no height to halve it by."""
    with patch("skysift.pipeline.scan.is_plain", lambda _: False):
        return STARTER.detect(read_photo(path).pixels, *find, **options)


def lone(folder: Path) -> None:
    """One person, half a metre across, at a random place in a photo of 9 MP."""
    people, path = list(fields.people(DATA)), folder / "field.jpg"
    grounds = {"grass": fields.grass(DATA), "snow": fields.snow()}
    corners = np.random.default_rng(0).integers(0, np.subtract(fields.SIZE, 99), (len(people), 2))
    print(f"\nLone people found, of {len(people)}")
    for (name, field), across in product(grounds.items(), (12, 28, 56)):
        hits = np.zeros(2, int)
        for person, corner in zip(people, corners, strict=True):
            box = fields.photograph(path, field, person, across, corner)
            for column, find in enumerate((STARTER.detect, without_savings)):
                hits[column] += (iou(find(path, "person").boxes, box) > 0.3).any()
        print(f"  {across} px across on {name}: {hits[0]} by default, {hits[1]} without savings")
    fields.photograph(path, grounds["snow"], people[0], 12, (500, 500))
    cases = {
        "Every tile": lambda: without_savings(path, "person"),
        "Plain tiles skipped": lambda: STARTER.detect(path, "person"),
    }
    show("The photo of snow at full resolution", race(cases, 5))


def halving(folder: Path) -> None:
    """Validation images enlarged twice, and marked as taken from where that is 1.9 cm a pixel."""
    path, found, samples = folder / "fine.jpg", ([], []), []
    large = VAL.with_classes(["car", "van", "truck", "bus"])
    for sample in large.samples:
        size = 2 * sample.width, 2 * sample.height
        pixels = np.asarray(Image.open(sample.path).resize(size, Image.Resampling.BICUBIC))
        save_photo(
            path, pixels, Camera(0, 0, 0.019 * Camera(0, 0, 1, 0, size=size).focal, 0, size=size)
        )
        larger = {"boxes": 2 * sample.boxes, "width": size[0], "height": size[1], "stated": None}
        samples.append(replace(sample, **larger))
        for own, find in zip(found, (STARTER.detect, without_savings), strict=True):
            own.append(find(path, large.prompts, threshold=0.01, multi_label=True))
    halved, whole = (score_coco(replace(large, samples=samples), own) for own in found)
    print("\nAP of cars, vans, trucks and buses")
    # At 1.9 cm a car is 95 by 240 px. Smaller ones show that their photo is not really so fine.
    print(f"  over 96 px: {halved.ap_large:.3f} halved, {whole.ap_large:.3f} whole")
    print(f"  of any size: {halved.ap:.3f} halved, {whole.ap:.3f} whole")


def skipping(folder: Path) -> None:
    """A skipped tile can lose only the labelled objects that reach into it."""
    print("\nPlain tiles in the validation images")
    views = {"starter, --tile 256": Settings(tile=256), "owlvit": Settings()}
    for name, settings in views.items():
        sight, counts = open_model(name.partition(",")[0]).card.sight, np.zeros(3, int)
        for sample in VAL.samples:
            pixels = read_photo(sample.path).pixels
            for level in plan(sample.width, sample.height, sight, settings)[:-1]:
                for window, tile in zip(level.windows, cut(pixels, level, 0), strict=True):
                    plain = is_plain(tile[: level.windows[0, 3], : level.windows[0, 2]])
                    inside = iou(level.scale * sample.boxes[~sample.crowd], window) > 0
                    counts += 1, plain, plain * inside.sum()
        print("  {}: of {:,} tiles, {} are skipped, which touch {} objects".format(name, *counts))


if __name__ == "__main__":
    main(lone, halving, skipping)
