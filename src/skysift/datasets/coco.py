"""COCO JSON, as its makers, Roboflow, CVAT and Label Studio write it."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated, NotRequired, TypeAlias

import numpy as np
from pydantic import ConfigDict, Field, FiniteFloat, TypeAdapter, with_config
from typing_extensions import TypedDict

from skysift.datasets.build import corners, enclose, make_sample, measure
from skysift.datasets.dataset import Dataset, Flaws, Sample
from skysift.datasets.documents import read_document, reject
from skysift.datasets.folders import (
    PhotoFinder,
    Splits,
    child,
    files_in,
    parts_of,
    split_named,
    splits_from,
    subfolders,
)
from skysift.datasets.text import read_text
from skysift.shapes import LARGEST

Place: TypeAlias = Annotated[float, Field(allow_inf_nan=False, gt=-LARGEST, lt=LARGEST)]
Side: TypeAlias = Annotated[float, Field(allow_inf_nan=False, ge=0, lt=LARGEST)]
Bbox: TypeAlias = tuple[Place, Place, Side, Side]
Pixels: TypeAlias = Annotated[int, Field(ge=0, lt=2**31)]


class Image(TypedDict):
    id: int | str
    file_name: str
    width: NotRequired[Pixels | None]
    height: NotRequired[Pixels | None]


@with_config(ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True))
class Category(TypedDict):
    id: int | str
    name: Annotated[str, Field(min_length=1)]
    supercategory: NotRequired[str | None]


class Attributes(TypedDict):
    rotation: NotRequired[FiniteFloat]


class Annotation(TypedDict):
    image_id: int | str
    category_id: int | str
    bbox: Bbox
    area: NotRequired[Side | None]
    iscrowd: NotRequired[bool | None]
    score: NotRequired[FiniteFloat | None]
    attributes: NotRequired[Attributes | list[object] | None]


class Document(TypedDict):
    images: list[Image]
    categories: list[Category]
    annotations: list[Annotation]


_DOCUMENT = TypeAdapter(Document)
_OTHER_TASKS = ("captions", "person_keypoints", "panoptic", "stuff", "image_info")
_PLAINLY_COCO = 10_000_000  # Bytes. A stray settings file is never this large.


def find(path: Path) -> Splits:
    if path.is_file():
        files = [path] if path.suffix.lower() == ".json" else []
    else:
        folders = [path, *subfolders(path)]
        files = [file for folder in folders for file in files_in(folder, [".json"])]
        files = [file for file in files if _holds_boxes(file)]
    return splits_from(((_split_of(file), file) for file in files), _read)


def read_coco(file: Path) -> tuple[Document, dict[str, list[int]]]:
    """The checked content, and the annotations of each image id. Ids are compared as text."""
    content = read_document(file, _DOCUMENT)
    for part in ("images", "categories"):
        seen = set()
        for index, entry in enumerate(content[part]):
            if str(entry["id"]) in seen:
                reject(file, (part, index), f"the id {entry['id']} is used twice")
            seen.add(str(entry["id"]))
    categories = {str(category["id"]) for category in content["categories"]}
    rows_of: dict[str, list[int]] = {str(image["id"]): [] for image in content["images"]}
    for index, row in enumerate(content["annotations"]):
        if str(row["image_id"]) not in rows_of:
            reject(file, ("annotations", index), f"no image has the id {row['image_id']}")
        if str(row["category_id"]) not in categories:
            reject(file, ("annotations", index), f"no category has the id {row['category_id']}")
        rows_of[str(row["image_id"])].append(index)
    return content, rows_of


def _holds_boxes(file: Path) -> bool:
    if file.name.lower().startswith(_OTHER_TASKS):
        return False
    return file.stat().st_size > _PLAINLY_COCO or '"annotations"' in read_text(file)


def _split_of(file: Path) -> str:
    split = split_named(file.stem)
    return split_named(file.resolve().parent.name) if split == "all" else split


def _photo_folders(file: Path) -> list[Path]:
    """Where exporters keep the photos, this split's first: names recur across splits."""
    here = file.parent
    root = here.resolve().parent
    tail, split = file.stem.partition("_")[2] or file.stem, _split_of(file)
    homes = [here, root] if here.resolve().name.lower().startswith("annotation") else [here]
    homes += [child(home, name) for home in homes for name in ("images", "data")]
    named = [child(home, name) for name in (tail, file.stem) for home in homes]
    if split != "all":
        named += [
            sub for home in homes for sub in subfolders(home) if split_named(sub.name) == split
        ]
    return [*named, *(child(folder, "images") for folder in named), *homes]


def _class_ids(content: Document) -> dict[int | str, str]:
    """Without the parent category that Roboflow adds, whose name may be a real class's too."""
    used = {str(row["category_id"]) for row in content["annotations"]}
    children = defaultdict(list)
    for category in content["categories"]:
        children[category.get("supercategory")].append(category)
    return {
        category["id"]: category["name"]
        for category in content["categories"]
        if category.get("supercategory") != "none"
        or category["name"] not in children
        or str(category["id"]) in used
    }


def _read(file: Path) -> Dataset:
    content, rows_of = read_coco(file)
    ids, rows = _class_ids(content), content["annotations"]
    names = tuple(dict.fromkeys(ids.values()))
    numbers = {name: index for index, name in enumerate(names)}
    class_of = {str(key): numbers[name] for key, name in ids.items()}
    bboxes = np.array([row["bbox"] for row in rows]).reshape(-1, 4)
    boxes = enclose(corners(bboxes), np.array([_rotation(row) for row in rows]))
    classes = np.array([class_of[str(row["category_id"])] for row in rows])
    crowd = np.array([bool(row.get("iscrowd")) for row in rows], dtype=bool)
    areas = np.array([row.get("area") or np.nan for row in rows])
    areas = np.where(np.isnan(areas), bboxes[:, 2] * bboxes[:, 3], areas)
    finder, flaws = PhotoFinder(_photo_folders(file)), Flaws()
    samples: dict[Path, Sample] = {}

    def add(index: int, image: Image) -> None:
        written, own = image["file_name"], np.array(rows_of[str(image["id"])], dtype=np.intp)
        photo, size = finder.find(written), (image.get("width") or 0, image.get("height") or 0)
        if photo is None:
            flaws.missing_photos.append(finder.failure(written))
            if not all(size):
                return
        path = photo or file.parent.joinpath(*parts_of(written))
        if path in samples:
            reject(file, ("images", index), f"{path} is also the image of id {samples[path].id}")
        samples[path] = make_sample(
            path,
            measure(photo, size) if photo else size,
            boxes[own],
            classes[own],
            crowd=crowd[own],
            areas=areas[own],
            flaws=flaws,
            place=lambda row: f"{file}, annotations[{own[row]}]",
            id=image["id"],
            has_photo=photo is not None,
        )

    for index, image in enumerate(content["images"]):
        add(index, image)
    ordered = sorted(samples.values(), key=Sample.rank)
    home = file.resolve().parent
    name = (home.parent if home.name.lower().startswith("annotation") else home).name
    return Dataset(name, names, {}, ordered, "coco", "all", ids, flaws)


def _rotation(row: Annotation) -> float:
    attributes = row.get("attributes")
    return attributes.get("rotation", 0) if isinstance(attributes, dict) else 0
