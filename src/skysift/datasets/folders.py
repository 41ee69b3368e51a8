"""Finding files the way Windows would: whatever their case."""

import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TypeAlias

from skysift.datasets.dataset import Dataset
from skysift.errors import UsageError

Splits: TypeAlias = dict[str, Callable[[], Dataset]]
"""The splits that a path holds, each with the call that reads it."""

_SPLIT_WORDS = {"train": "train", "training": "train", "trainval": "train", "test": "test"}
_SPLIT_WORDS |= {"val": "val", "valid": "val", "validation": "val", "testing": "test"}


def split_named(name: str) -> str:
    """The split that a name such as `instances_val2017` speaks of; "all" if none."""
    words = re.findall("[a-z]+", name.lower())
    return next((_SPLIT_WORDS[word] for word in reversed(words) if word in _SPLIT_WORDS), "all")


def entries(folder: Path) -> list[os.DirEntry[str]]:
    """A folder's content by name, without the hidden files that macOS and editors leave."""
    try:
        found = [entry for entry in os.scandir(folder) if not entry.name.startswith((".", "__MAC"))]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(found, key=lambda entry: entry.name)


def subfolders(folder: Path) -> list[Path]:
    return [Path(entry) for entry in entries(folder) if entry.is_dir()]


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    endings = tuple(suffixes)
    return [
        folder / entry.name for entry in entries(folder) if entry.name.lower().endswith(endings)
    ]


def child(folder: Path, name: str) -> Path:
    """`folder / name`, spelt as it is on disk."""
    if (folder / name).exists():
        return folder / name
    same = (entry.name for entry in entries(folder) if entry.name.lower() == name.lower())
    return folder / next(same, name)


def by_stem(files: list[Path]) -> dict[str, Path]:
    """Files by their name without its extension, which is what pairs a photo with its labels."""
    found: dict[str, Path] = {}
    for file in files:
        if found.setdefault(file.stem, file) != file:
            raise UsageError(f"{found[file.stem]} and {file} share a name; remove or rename one")
    return found
