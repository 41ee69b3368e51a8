"""Pascal VOC: one XML file per photo."""

import re
from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import accumulate
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import ElementTree

from skysift.datasets.build import enclose, make_sample, measure
from skysift.datasets.dataset import Dataset, Flaws, Sample
from skysift.datasets.folders import (
    PhotoFinder,
    Splits,
    child,
    files_in,
    files_under,
    fold,
    parts_of,
    split_named,
    splits_from,
    subfolders,
)
from skysift.datasets.text import read_lines
from skysift.errors import UsageError
from skysift.files import check_size
from skysift.media.photos import PHOTO_SUFFIXES
from skysift.shapes import LARGEST

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_LISTS = ("train", "trainval", "val", "valid", "validation", "test")
_MEGABYTES = 100


def find(path: Path) -> Splits:
    if not _label_files(path):
        homes = [x for x in subfolders(path) if split_named(x.name) != "all" and _label_files(x)]
        places = ((split_named(home.name), home) for home in homes)
        return splits_from(places, partial(_read, path, homes))
    splits: Splits = {"all": partial(_read, path, [path], path)}
    lists = [child(child(child(path, "ImageSets"), "Main"), f"{name}.txt") for name in _LISTS]
    # Reversed, so that `train` wins over `trainval`, which holds `val` too.
    for file in filter(Path.is_file, reversed(lists)):
        splits[split_named(file.stem)] = partial(_read, path, [path], path, file)
    return splits


def _label_files(home: Path) -> list[Path]:
    files = list(files_under(child(home, "Annotations"), [".xml"])) or files_in(home, [".xml"])
    return [file for file in files if not file.name.lower().endswith(".aux.xml")]  # GDAL's own.


def _read(root: Path, homes: list[Path], home: Path, listing: Path | None = None) -> Dataset:
    flaws = Flaws()
    everything = [file for folder in homes for file in _label_files(folder)]
    classes = _classes(root, everything)
    base = child(home, "Annotations")
    files = {
        (file.relative_to(base) if file.is_relative_to(base) else Path(file.name))
        .with_suffix("")
        .as_posix(): file
        for file in _label_files(home)
    }
    if listing:
        wanted = {fold("/".join(parts_of(line))): number for number, line in read_lines(listing)}
        files = {stem: file for stem, file in files.items() if wanted.pop(fold(stem), None)}
        flaws.missing_labels += [f"{listing}, line {line}: {stem}" for stem, line in wanted.items()]
    finder = PhotoFinder([child(home, "JPEGImages"), child(home, "images"), home])
    samples = [_sample(file, stem, finder, classes, flaws) for stem, file in files.items()]
    if not listing:
        used = {sample.path for sample in samples if sample}
        photos = (photo for folder in finder.folders for photo in files_in(folder, PHOTO_SUFFIXES))
        flaws.missing_labels += [str(photo) for photo in photos if photo not in used]
    name = root.resolve().name
    return Dataset(name, classes, {}, list(filter(None, samples)), "voc", flaws=flaws)


def _classes(root: Path, files: Iterable[Path]) -> tuple[str, ...]:
    """From every split, so that all of them number their classes alike."""
    names = {_text(entry, "name") for file in files for entry in _parse(file).findall("object")}
    labelmap = child(root, "labelmap.txt")  # CVAT's, which also has the classes never drawn.
    if labelmap.is_file():
        listed = {line.partition(":")[0] for _, line in read_lines(labelmap) if line[0] != "#"}
        names |= listed - {"background"}
    return tuple(sorted(names - {""}))


def _parse(file: Path) -> Element:
    try:
        check_size(file, _MEGABYTES)
        root = ElementTree.parse(file).getroot()
    except UsageError:
        raise
    except ParseError as error:
        cause = str(error).partition(":")[0]
        raise UsageError(f"{file}, line {error.position[0]}: not valid XML: {cause}") from error
    except (OSError, ValueError, LookupError) as error:
        raise UsageError(f"{file}: cannot be read as XML: {error}") from error
    if root is None or root.tag != "annotation":
        raise UsageError(f"{file}: not Pascal VOC, whose outer element is <annotation>")
    return root


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _number(element: Element, path: str, default: str = "") -> float:
    text = _text(element, path) or default
    if re.fullmatch(r"[-+]?(\d+(\.\d*)?|\.\d+|\d+,(\d\d?|\d{4,}))([eE][-+]?\d+)?", text):
        value = float(text.replace(",", "."))
        if abs(value) < LARGEST:
            return value
    tag = path.rpartition("/")[2]
    raise ValueError(f"<{tag}> must be a number such as 12.5, but is {text!r}")


def _places(file: Path) -> Callable[[int], str]:
    """Gives the line of an object, which the parser does not keep."""

    @cache
    def lines() -> list[int]:
        content = re.sub(
            b"<!--.*?-->", lambda m: b"\n" * m[0].count(b"\n"), file.read_bytes(), flags=re.S
        )
        before = re.split(rb"<object(?=[\s>])", content)[:-1]
        return [1 + count for count in accumulate(part.count(b"\n") for part in before)]

    def place(index: int) -> str:
        known = index < len(lines())
        return f"{file}, line {lines()[index]}" if known else f"{file}, object {index + 1}"

    return place


def _row(entry: Element, classes: tuple[str, ...]) -> list[float]:
    """Corners, class, whether it is difficult, and rotation."""
    if not _text(entry, "name"):
        raise ValueError("the object has no <name>")
    left, top, right, bottom = (_number(entry, f"bndbox/{tag}") for tag in _CORNERS)
    if right < left or bottom < top:
        raise ValueError("<xmax> or <ymax> is smaller than <xmin> or <ymin>")
    # Corners count from 1 and are inclusive, but many writers count from 0.
    box = [max(left - 1, min(left, 0)), max(top - 1, min(top, 0)), right, bottom]
    difficult = _text(entry, "difficult").lower() in ("1", "1.0", "true")
    rotation = _number(entry, "attributes/attribute[name='rotation']/value", "0")
    return [*box, classes.index(_text(entry, "name")), difficult, rotation]


def _sample(
    file: Path, stem: str, finder: PhotoFinder, classes: tuple[str, ...], flaws: Flaws
) -> Sample | None:
    root, rows = _parse(file), []
    for index, entry in enumerate(root.findall("object")):
        try:
            rows.append(_row(entry, classes))
        except ValueError as error:
            raise UsageError(f"{_places(file)(index)}: {error}") from error
    try:
        size = round(_number(root, "size/width", "0")), round(_number(root, "size/height", "0"))
    except ValueError as error:
        raise UsageError(f"{file}: {error}") from error
    # The file's own name comes first: <filename> goes stale when a pair is renamed.
    written = _text(root, "filename")
    ending = Path(written).suffix or ".jpg"
    photo = finder.find(stem + ending) or finder.find_stem(stem) or finder.find(written)
    if photo is None:
        flaws.missing_photos.append(finder.failure(stem + ending))
        if min(size) <= 0:
            return None
    table = np.array(rows).reshape(-1, 7)
    return make_sample(
        photo or file.with_suffix(ending),
        measure(photo, size) if photo else size,
        enclose(table[:, :4], table[:, 6]),
        table[:, 4],
        crowd=table[:, 5] > 0,
        flaws=flaws,
        place=_places(file),
        has_photo=photo is not None,
    )
