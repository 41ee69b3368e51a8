"""Tiny made-up files under the names that the examples use."""

import json
import shutil
from unittest.mock import patch

import tiny
from adapters import bases
from evaluation import labelled as made
from jobs.standin import traffic, write_clip, write_map

from skysift.demo.camera import ORIGIN
from skysift.demo.flight import render_flight
from skysift.media.photos import read_photo
from skysift.models.catalogue import CATALOGUE, STARTER, open_model
from skysift.reproduction.tiny import TOWER, squares


def make_hub(home):
    """A folder for each repository that can be had. Those of all other models cannot."""
    starter = open_model("starter").card
    with patch.dict(TOWER, hidden_size=starter.config["text_width"]):
        encoder = tiny.text_encoder(home / "text")
    return {starter.text_encoder: encoder, CATALOGUE["owlvit"].repository: bases.owl(home / "owl")}


def make_inputs(home):
    """Each name's file or folder. With a page before it, a name is for that page alone."""
    first, second, *rest = render_flight(home / "flight", size=(480, 352)).shots
    for shot in rest:
        shot.path.unlink()
    (lat, lon), corners = ORIGIN, [(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]
    ring = [[lon + east / 1000, lat + north / 1000] for east, north in corners]
    area = json.dumps({"type": "Polygon", "coordinates": [ring]})
    for split, shot in (("train", first), ("val", second)):
        folder, boxes = home / f"VisDrone/VisDrone2019-DET-{split}", shot.boxes.astype(int)
        rows = made.visdrone_rows(("car", x1, y1, x2 - x1, y2 - y1) for x1, y1, x2, y2 in boxes)
        place(shot.path, folder / "images/a.jpg")
        made.write(folder / "annotations/a.txt", rows)

    def labels(*classes):
        colours = dict(zip(classes, tiny.COLOURS.values(), strict=True))
        return squares(home / classes[0], colours, pictures=4, unlabelled=0).parent

    return {
        **dict.fromkeys(["flight", "card", "photos"], home / "flight"),
        "DJI_0031.JPG": first.path,
        "flight.mp4": write_clip(home / "clip.mp4", traffic(3)),
        "mosaic.tif": write_map(home / "map.tif", read_photo(second.path).pixels),
        "car-park.geojson": made.write(home / "area.geojson", area),
        **dict.fromkeys(["VisDrone", "visdrone"], home / "VisDrone"),
        "VisDrone2019-DET-val": home / "VisDrone/VisDrone2019-DET-val",
        "results": home / "VisDrone/VisDrone2019-DET-val/annotations",
        "coco": labels("person", "dog"),
        "labels": labels("boat", "buoy"),
        "my-labels": labels("car", "motorcycle"),
        "training.md:my-labels": labels("sheep", "cow"),
        **dict.fromkeys(["plain", "pinwheel"], STARTER),
        "runs/mine": bases.owl(home / "owl"),
    }


def place(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if source.is_dir() else shutil.copy)(source, target)
