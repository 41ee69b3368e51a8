"""COCO JSON."""

from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from skysift.datasets.build import corners, make_sample, measure
from skysift.datasets.dataset import Dataset, Flaws
from skysift.datasets.folders import Splits, child, files_in, split_named
from skysift.datasets.text import read_json


def find(path: Path) -> Splits:
    files = [path] if path.suffix == ".json" else files_in(child(path, "annotations"), [".json"])
    return {split_named(file.stem): partial(_read, file) for file in files}


def _read(file: Path) -> Dataset:
    content = read_json(file)
    ids = {row["id"]: row["name"] for row in content["categories"]}
    classes = tuple(dict.fromkeys(ids.values()))
    grouped = defaultdict(list)
    for row in content["annotations"]:
        grouped[row["image_id"]].append(row)
    root = file.parent.parent
    folders = [root / file.stem.split("_")[-1], root / "images", file.parent]
    flaws, samples = Flaws(), []
    for image in content["images"]:
        photo = next((p for f in folders if (p := f / image["file_name"]).is_file()), None)
        if photo is None:
            flaws.missing_photos.append(image["file_name"])
            continue
        rows = grouped[image["id"]]
        samples.append(
            make_sample(
                photo,
                measure(photo, (image["width"], image["height"])),
                corners(np.array([row["bbox"] for row in rows], dtype=float).reshape(-1, 4)),
                np.array([classes.index(ids[row["category_id"]]) for row in rows]),
                crowd=np.array([row.get("iscrowd", 0) for row in rows], dtype=bool),
                areas=np.array([row["area"] for row in rows], dtype=float),
                flaws=flaws,
                place=lambda index: str(file),
                id=image["id"],
            )
        )
    return Dataset(file.stem, classes, {}, samples, "coco", ids, flaws)
