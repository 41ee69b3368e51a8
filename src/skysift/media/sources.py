"""From the paths that a user names to the list of files to read."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from skysift.errors import UsageError
from skysift.media.photos import PHOTO_SUFFIXES

# Not .lrf or .lrv: those are small copies that cameras save beside the real video.
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg"}
    | {".flv", ".wmv", ".mxf", ".3gp", ".h264", ".h265", ".hevc"}
)
SUFFIXES = PHOTO_SUFFIXES | VIDEO_SUFFIXES
# Thumbnail caches and waste bins that cameras, systems and file servers leave on a card or share.
_SYSTEM_FOLDERS = {
    *("__macosx", "@eadir", "@recycle", "#recycle", "$recycle.bin", "lost+found", "thmbnl"),
    "system volume information",
}


def list_sources(
    paths: Iterable[str | os.PathLike[str]], *, exclude: Path | None = None
) -> list[Path]:
    """Each file once, in the order given, with folders searched in depth and sorted by name.

    A search passes over hidden files, files of other kinds, the folder `exclude` and the output
    of earlier runs. A file named outright is kept, and so is a folder that cannot be listed, so
    that reading it can say what is wrong.
    """
    given = [Path(path) for path in paths]
    visited = {exclude.resolve()} if exclude else set()
    found: dict[Path, Path] = {}
    for path in given:
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on an overlong name)
            raise UsageError(f"there is no file or folder named {path}")
        if exclude and path.resolve() == exclude.resolve():
            raise UsageError(
                f"{path} is both a source and the output folder: choose another output"
            )
        for file in _search(path, visited) if path.is_dir() else [path]:
            found.setdefault(file.resolve(), file)
    if not found:
        places = ", ".join(map(str, given)) or "an empty list of sources"
        raise UsageError(f"nothing to read in {places}: looked for {' '.join(sorted(SUFFIXES))}")
    return list(found.values())


def _search(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if folder.resolve() in visited:  # also ends a loop of links
        return
    visited.add(folder.resolve())
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: (entry.name.casefold(), entry.name))
    except OSError:
        yield folder
        return
    if {"run.json", "detections.jsonl"} <= {entry.name for entry in entries}:
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_FOLDERS:
            continue
        path = folder / entry.name
        if entry.is_dir():
            yield from _search(path, visited)
        elif path.suffix.lower() in SUFFIXES:
            yield path
