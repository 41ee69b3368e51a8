"""Finding a dataset's files, whatever their case and whichever machine wrote their paths."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeAlias
from urllib.parse import unquote

from skysift.datasets.dataset import Dataset
from skysift.errors import UsageError
from skysift.media.photos import PHOTO_SUFFIXES

Splits: TypeAlias = dict[str, Callable[[], Dataset]]
"""The splits that a path holds, each with the call that reads it."""

_SPLIT_WORDS = {"train": "train", "training": "train", "trainval": "train", "test": "test"}
_SPLIT_WORDS |= {"val": "val", "valid": "val", "validation": "val", "testing": "test"}
_UPLOAD_PREFIX = re.compile("^[0-9a-f]{8}(-|__)")  # Label Studio's.
LONGEST_PATH = 4096


def split_named(name: str) -> str:
    """The split that a name such as `instances_val2017` speaks of; "all" if none."""
    words = re.findall("[a-z]+", name.lower())
    return next((_SPLIT_WORDS[word] for word in reversed(words) if word in _SPLIT_WORDS), "all")


def splits_from(places: Iterable[tuple[str, Path]], read: Callable[[Path], Dataset]) -> Splits:
    """Splits from (split, place) pairs. Two places for one split are refused if it is read."""
    grouped = defaultdict(list)
    for split, place in places:
        grouped[split].append(place)

    def read_one(rivals: list[Path]) -> Dataset:
        if len(rivals) > 1:
            raise UsageError(f"name one of these datasets: {', '.join(map(str, rivals))}")
        return read(rivals[0])

    return {split: partial(read_one, rivals) for split, rivals in grouped.items()}


def fold(name: str) -> str:
    """A file name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def parts_of(written: str) -> list[str]:
    """The parts of a path that was written on any system."""
    return [part for part in written.replace("\\", "/").split("/") if part not in ("", ".")]


def entries(folder: Path) -> list[os.DirEntry[str]]:
    """A folder's content by name, without the hidden files that macOS and editors leave."""
    try:
        found = [entry for entry in os.scandir(folder) if not entry.name.startswith((".", "__MAC"))]
    except (FileNotFoundError, NotADirectoryError, ValueError):  # The last is for a NUL.
        return []
    except OSError as error:
        raise UsageError(f"{folder}: {error.strerror}") from error
    return sorted(found, key=lambda entry: entry.name)


def subfolders(folder: Path) -> list[Path]:
    return [Path(entry) for entry in entries(folder) if entry.is_dir()]


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    endings = tuple(suffixes)
    names = (entry.name for entry in entries(folder))
    return [folder / name for name in names if name.lower().endswith(endings)]


def files_under(folder: Path, suffixes: Collection[str]) -> Iterator[Path]:
    yield from files_in(folder, suffixes)
    for below in subfolders(folder):
        if not folder.resolve().is_relative_to(below.resolve()):  # A link back up is a loop.
            yield from files_under(below, suffixes)


def child(folder: Path, name: str) -> Path:
    """`folder / name`, spelt as it is on disk."""
    if os.path.lexists(folder / name):
        return folder / name
    same = (entry.name for entry in entries(folder) if fold(entry.name) == fold(name))
    return folder / next(same, name)


def by_stem(files: Iterable[Path]) -> dict[str, Path]:
    """Files by their name without its extension, which is what pairs a photo with its labels."""
    found: dict[str, Path] = {}
    for file in files:
        if found.setdefault(fold(file.stem), file) != file:
            raise UsageError(f"{found[fold(file.stem)]} and {file} share a name; rename one")
    return found


class PhotoFinder:
    """Finds the photo behind a path that an exporter wrote, by its longest ending that exists."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self.folders = [folder for folder in dict.fromkeys(folders) if folder.is_dir()]
        self._listings: dict[Path, dict[str, str]] = {}

    def find(self, written: str) -> Path | None:
        parts = parts_of(written)
        if not parts or len(written) > LONGEST_PATH:
            return None
        plain = parts_of(unquote(written).replace("?d=", "/"))
        endings = [parts[start:] for start in range(len(parts))]
        endings += [plain[-1:], [_UPLOAD_PREFIX.sub("", "".join(plain[-1:]))]]
        if Path(written).is_absolute() and os.path.isfile(written):  # noqa: PTH113
            return Path(written)
        for ending in endings:
            for folder in self.folders:
                if photo := self._below(folder, ending):
                    return photo
        return None

    def find_stem(self, stem: str) -> Path | None:
        return next(filter(None, (self.find(stem + end) for end in sorted(PHOTO_SUFFIXES))), None)

    def failure(self, written: str) -> str:
        return f"{written} is not in {' or '.join(map(str, self.folders))}"

    def _below(self, place: Path, parts: list[str]) -> Path | None:
        for part in parts:
            if place not in self._listings:
                names = [entry.name for entry in entries(place)] + [".."]
                self._listings[place] = {fold(n): n for n in names} | {n: n for n in names}
            listing = self._listings[place]
            if not (name := listing.get(part) or listing.get(fold(part))):
                return None
            place /= name
        return place if place.is_file() else None
