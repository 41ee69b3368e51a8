"""Small labelled datasets, in memory and on disk in each format."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from skysift.datasets.build import corners, make_sample
from skysift.datasets.dataset import Dataset, Flaws
from skysift.detections import Detections

SIZE = (200, 100)
# Photo name to rows of class, left, top, width, height.
SCENE = {
    "a": [("car", 10, 20, 30, 40), ("bus", 100, 10, 50, 20)],
    "b": [("car", 60, 50, 20, 10)],
    "c": [],
}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def photo(path, size=SIZE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, "grey").save(path, **options)
    return path


def content(dataset):
    """A dataset in the shape of `SCENE`."""
    return {
        sample.path.stem: [
            (dataset.classes[index], x1, y1, round(x2 - x1, 6), round(y2 - y1, 6))
            for index, (x1, y1, x2, y2) in zip(sample.classes, sample.boxes.tolist(), strict=True)
        ]
        for sample in dataset.samples
    }


def visdrone_rows(rows):
    ids = {"car": 4, "bus": 9, "motor": 10}
    return "".join(f"{x},{y},{w},{h},1,{ids[name]},0,0\n" for name, x, y, w, h in rows)


def visdrone(folder, scene=SCENE):
    for name, rows in scene.items():
        photo(folder / "images" / f"{name}.jpg")
        write(folder / "annotations" / f"{name}.txt", visdrone_rows(rows))
    return folder


def yolo_rows(rows, names=("bus", "car")):
    return "".join(
        f"{names.index(name)} {(x + w / 2) / 200:.6f} {(y + h / 2) / 100:.6f} "
        f"{w / 200:.6f} {h / 100:.6f}\n"
        for name, x, y, w, h in rows
    )


def yolo(images, labels, scene=SCENE):
    for name, rows in scene.items():
        photo(images / f"{name}.jpg")
        write(labels / f"{name}.txt", yolo_rows(rows))


def coco_content(scene=SCENE, ids=(("car", 1), ("bus", 2)), file_name="{}.jpg"):
    boxes = [(image, row) for image, rows in enumerate(scene.values()) for row in rows]
    return {
        "images": [
            {"id": image, "file_name": file_name.format(name), "width": 200, "height": 100}
            for image, name in enumerate(scene)
        ],
        "categories": [{"id": key, "name": name} for name, key in ids],
        "annotations": [
            {"id": key, "image_id": image, "category_id": dict(ids)[name], "bbox": box}
            for key, (image, (name, *box)) in enumerate(boxes, 1)
        ],
    }


def coco(file, images, document=None, scene=SCENE):
    for name in scene:
        photo(images / f"{name}.jpg")
    return write(file, json.dumps(document or coco_content(scene), indent=1))


def voc_text(name, rows, extra=""):
    objects = "".join(
        f"<object><name>{label}</name>{extra}<bndbox><xmin>{x + 1}</xmin><xmax>{x + w}</xmax>"
        f"<ymin>{y + 1}</ymin><ymax>{y + h}</ymax></bndbox></object>\n"
        for label, x, y, w, h in rows
    )
    return (
        f"<annotation><filename>{name}.jpg</filename>\n"
        f"<size><width>200</width><height>100</height></size>\n{objects}</annotation>\n"
    )


def voc(images, labels, scene=SCENE):
    for name, rows in scene.items():
        photo(images / f"{name}.jpg")
        write(labels / f"{name}.xml", voc_text(name, rows))


def memory(*pictures, classes=("car", "bus"), size=(1000, 1000), sequence=None):
    """Rows are class, left, top, width, height. "car*" is a crowd and "ignore" a region."""
    samples = []
    for index, rows in enumerate(pictures):
        targets = [row for row in rows if row[0] != "ignore"]
        samples.append(
            make_sample(
                Path(f"{index:04d}.jpg"),
                size,
                _boxes(targets),
                np.array([classes.index(row[0].rstrip("*")) for row in targets]),
                crowd=np.array([row[0].endswith("*") for row in targets], dtype=bool),
                ignored=_boxes([row for row in rows if row[0] == "ignore"]),
                flaws=Flaws(),
                place=str,
                sequence=sequence,
            )
        )
    return Dataset("made", classes, {name: name for name in classes}, samples, "visdrone")


def found(*rows):
    """Rows are label, left, top, width, height, score."""
    names = tuple(dict.fromkeys(row[0] for row in rows))
    classes = np.array([names.index(row[0]) for row in rows], dtype=int)
    return Detections(_boxes(rows), np.array([row[5] for row in rows], dtype=float), classes, names)


def _boxes(rows):
    return corners(np.array([row[1:5] for row in rows], dtype=float).reshape(-1, 4))


def crowded(seed, images=6):
    """Overlapping boxes on a coarse grid, so that rival claims and equal overlaps are common."""
    random = np.random.default_rng(seed)

    def rows(labels, count):
        places, sides = (
            random.integers(0, 8, (count, 2)) * 8,
            random.integers(3, 15, (count, 2)) * 8,
        )
        chosen = random.choice(labels, count).tolist()
        return [
            (n, *p, *s) for n, p, s in zip(chosen, places.tolist(), sides.tolist(), strict=True)
        ]

    labels = ["car"] * 8 + ["bus"] * 4 + ["car*", "ignore"]
    pictures = [
        [("car", 500, 500, 20, 20), *rows(labels, random.integers(15))] for _ in range(images)
    ]
    return memory(*pictures), [
        found(*((*row, random.random()) for row in rows(["car", "bus"], random.integers(40))))
        for _ in range(images)
    ]


def noisy(dataset, seed, error=0.08, extra=15):
    """What a fair detector might say: jittered truth, some of it renamed, and stray boxes."""
    random, predictions = np.random.default_rng(seed), []
    for sample in dataset.samples:
        boxes, classes = np.tile(sample.boxes, (2, 1)), np.tile(sample.classes, 2)
        sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        boxes = boxes + random.normal(0, error, boxes.shape) * sides
        strays = corners(random.uniform(1, 150, (extra, 4)))
        boxes, classes = np.vstack([boxes, strays]), np.append(classes, np.zeros(extra, dtype=int))
        boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 1)
        renamed = random.random(len(boxes)) < 0.1
        classes[renamed] = random.integers(len(dataset.classes), size=renamed.sum())
        scores = random.random(len(boxes))
        scores[len(sample.boxes) :] /= 2
        predictions.append(Detections(boxes.round(2), scores.round(3), classes, dataset.classes))
    return predictions
