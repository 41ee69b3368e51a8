"""Where a YOLO dataset keeps its class names and its photos."""

import os
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from skysift.datasets.coco import Category
from skysift.datasets.documents import read_document
from skysift.datasets.folders import (
    LONGEST_PATH,
    child,
    files_in,
    files_under,
    parts_of,
    split_named,
    subfolders,
)
from skysift.datasets.text import read_lines, read_text
from skysift.errors import UsageError
from skysift.shapes import damage_in

NAME_FILES = ("classes.txt", ".names", "_darknet.labels")
_YAML = (".yaml", ".yml")
_YAML_MEGABYTES = 10


class _Notes(TypedDict):
    categories: list[Category]


@dataclass(frozen=True)
class Layout:
    root: Path
    names: dict[int, str]
    splits: dict[str, list[list[Path]]]
    """For each split, its folders or list files; for each of those, the places it may be."""
    keypoints: bool = False
    """Rows go on after the box with points that are no outline."""


def find_layout(path: Path) -> Layout | None:
    if path.is_file():
        if path.suffix.lower() in _YAML:
            return _from_yaml(path)
        named = path.name.lower().endswith((*NAME_FILES, "obj.data"))
        return _from_folders(path.parent) if named else None
    files = [file for file in files_in(path, _YAML) if "names" in read_text(file)]
    if len(files) > 1:
        raise UsageError(f"name one of these datasets: {', '.join(map(str, files))}")
    return _from_yaml(files[0]) if files else _from_folders(path)


def _from_yaml(file: Path) -> Layout:
    try:
        # Every scalar stays text: a class may be called "no", "null" or "007".
        with damage_in(file):
            content = yaml.load(read_text(file, _YAML_MEGABYTES), Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", error)
        raise UsageError(f"{file}{line}: not valid YAML: {cause}") from error
    if not isinstance(content, dict) or not content.get("names"):
        raise UsageError(f"{file}: 'names', the list of classes, is missing")
    if wrong := [key for key in ("path", "nc") if not isinstance(content.get(key, ""), str)]:
        raise UsageError(f"{file}: {wrong[0]!r} must be one value")
    splits = {}
    for key, value in content.items():
        written = [value] if isinstance(value, str) else value
        if split_named(key) != "all" and key.isalpha():
            if not all(isinstance(entry, str) for entry in written):
                raise UsageError(f"{file}: {key!r} must be a path or a list of paths")
            if written := [entry for entry in written if entry not in ("", "null", "~")]:
                splits[split_named(key)] = [_places(entry, file, content) for entry in written]
    if not splits:
        raise UsageError(f"{file}: none of 'train', 'val' and 'test' says where the images are")
    if "roboflow" in content:  # It names all three splits, but writes no folder for an empty one.
        there = {name: own for name, own in splits.items() if any(map(os.path.exists, chain(*own)))}
        splits = there or splits
    if splits.get("val") == splits.get("train"):
        splits.pop("val", None)  # Filled in only to satisfy a trainer that insists on one.
    return Layout(file.parent, _yaml_names(file, content), splits, "kpt_shape" in content)


def _yaml_names(file: Path, content: dict[str, Any]) -> dict[int, str]:
    names = content["names"]
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict) or not all(
        _is_class(key) and isinstance(name, str) and name.strip() for key, name in names.items()
    ):
        raise UsageError(f"{file}: 'names' must be a list of names, or a map of numbers to names")
    if str(content.get("nc", len(names))) != str(len(names)):
        raise UsageError(f"{file}: 'nc' is {content['nc']}, but 'names' has {len(names)} classes")
    return dict(sorted((int(key), name.strip()) for key, name in names.items()))


def _is_class(key: object) -> bool:
    return str(key).isdecimal() and len(str(key)) < 10


def _places(entry: str, file: Path, content: dict[str, Any]) -> list[Path]:
    """Always from the YAML, never from the working folder or a global setting."""
    home, parts = file.parent, parts_of(entry)
    if max(len(entry), len(content.get("path", ""))) > LONGEST_PATH:
        raise UsageError(f"{file}: a path has more than {LONGEST_PATH:,} characters")
    base = home / str(content.get("path", "")).replace("\\", "/")
    as_written = [folder / entry.replace("\\", "/") for folder in (base, home)]
    # "../valid/images", or a path on the machine that exported it, means beside the YAML.
    foreign = parts[:1] == [".."] or PureWindowsPath(entry).anchor
    endings = [parts[start:] for start in range(1, len(parts))] if foreign else []
    beside = [
        home.joinpath(*ending)
        for ending in endings
        if ending != ["images"] or set(parts[:-1]) == {".."}
    ]
    places = beside + as_written if "roboflow" in content else as_written + beside
    return list(dict.fromkeys(reduce(child, place.parts, Path()) for place in places))


def _from_folders(root: Path) -> Layout | None:
    """Label Studio, labelImg, Darknet and CVAT's older form, none of which has a YAML."""
    homes = [root, child(root, "labels"), *_split_folders(root)]
    files = next(filter(None, (files_in(home, NAME_FILES) for home in homes)), None)
    names = listed_names(files[0]) if files else {}
    notes = child(root, "notes.json")
    if notes.is_file():
        categories = read_document(notes, TypeAdapter(_Notes))["categories"]
        noted = {int(row["id"]): row["name"] for row in categories if _is_class(row["id"])}
        if files and noted != names:
            key = min(key for key in noted | names if noted.get(key) != names.get(key))
            raise UsageError(
                f"{files[0]}, line {key + 1}: class {key} is {names.get(key)!r}, but {notes} "
                f"says {noted.get(key)!r}; delete the file that is wrong"
            )
        names = noted
    if not names:
        return None
    images = child(root, "images")
    splits: dict[str, list[list[Path]]] = {}
    for folder in _split_folders(images) or _split_folders(root):
        splits.setdefault(split_named(folder.name), []).append([folder])
    if len(splits) == 1 and _holds_unsplit(child(root, "labels")):
        splits = {}  # A folder such as `test_site` is named like a split by chance.
    return Layout(root, names, splits or {"all": [[images, root]]})


def _split_folders(folder: Path) -> list[Path]:
    return [below for below in subfolders(folder) if split_named(below.name) != "all"]


def _holds_unsplit(labels: Path) -> bool:
    """Whether there are label files outside the folders that are named after a split."""
    others = [below for below in subfolders(labels) if split_named(below.name) == "all"]
    files = chain(files_in(labels, [".txt"]), *(files_under(below, [".txt"]) for below in others))
    return any(not file.name.lower().endswith(NAME_FILES) for file in files)


def listed_names(file: Path) -> dict[int, str]:
    lines = list(read_lines(file))
    if not lines:
        raise UsageError(f"{file} names no class")
    for index, (number, _) in enumerate(lines, 1):
        if number != index:
            raise UsageError(
                f"{file}, line {index}: a blank line leaves the numbers of the classes after it "
                "in doubt; delete it, or name that class"
            )
    return {number - 1: name for number, name in lines}
