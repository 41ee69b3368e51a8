"""From the sources that a user names to the tasks that are left to do."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from skysift.datasets.folders import fold
from skysift.errors import InputError, UsageError
from skysift.files import fingerprint
from skysift.jobs.folder import DRAWN, JOURNAL, LOG, Earlier
from skysift.jobs.lines import Log
from skysift.jobs.photo import PhotoTask
from skysift.jobs.reading import ReadOptions
from skysift.jobs.work import Task, Unreadable
from skysift.media.addresses import public_name, stream_address
from skysift.media.sources import VIDEO_SUFFIXES, list_sources
from skysift.pipeline.search import Search

Source: TypeAlias = str | os.PathLike[str]


def find_sources(given: Sequence[Source], out: Path) -> tuple[dict[str, Any], str | None]:
    """Each source's name with what shows that it changed, and the address if it is a stream."""
    addresses = [address for source in given if (address := stream_address(source))]
    if not addresses:
        return {str(path): _stamp(path) for path in list_sources(given, exclude=out)}, None
    if len(given) > 1:
        name = public_name(addresses[0])
        raise UsageError(f"a stream cannot wait for other sources: give {name} a job of its own")
    return {public_name(addresses[0]): None}, addresses[0]


def drawn_paths(out: Path, names: Iterable[str]) -> dict[str, Path]:
    """A file for each source. The first of a name keeps it, so that adding sources renames none."""
    paths, taken = {}, set()
    for name in names:
        stem = os.fsdecode(os.fsencode(Path(name).stem)[:200]).lstrip(".")
        suffix = ".mp4" if _is_video(name) else ".jpg"
        if not stem or fold(stem + suffix) in taken:
            stem += f"_{fingerprint(name)[:12]}"
        taken.add(fold(stem + suffix))
        paths[name] = out / DRAWN / (stem + suffix)
    return paths


def plan_tasks(
    out: Path,
    earlier: Earlier,
    search: Search,
    options: ReadOptions,
    *,
    draw: bool,
) -> list[Task]:
    """PyAV and rasterio are imported only for a source that needs them."""
    written, drawn = Log(out / LOG) if earlier.begun else None, drawn_paths(out, earlier.sources)

    def plan(name: str) -> Task:
        drawn[name].unlink(missing_ok=True)  # It would show results that are about to change.
        path = earlier.directory / name
        if _is_video(name):
            from skysift.jobs.video import VideoTask

            latest = earlier.begun.get(name)
            lines = written.results(name) if written and latest else ()
            return VideoTask(name, path, search.vocabulary.labels, options.stride, lines, latest)
        if path.suffix.lower() in (".tif", ".tiff"):
            from skysift.jobs.mosaic import MapTask
            from skysift.media.raster import is_map

            if is_map(path):
                stamp = earlier.sources[name]
                try:
                    return MapTask(name, path, stamp, search, options, out / JOURNAL)
                except InputError as error:
                    return Unreadable(name, path, error)
        return PhotoTask(name, path, drawn[name] if draw else None)

    return [plan(name) for name in earlier.sources if name not in earlier.finished]


def _is_video(name: str) -> bool:
    return Path(name).suffix.lower() in VIDEO_SUFFIXES


def _stamp(path: Path) -> list[int] | None:
    try:
        status = path.stat()
    except OSError:  # Reading it will say what is wrong.
        return None
    return [status.st_size, status.st_mtime_ns]
