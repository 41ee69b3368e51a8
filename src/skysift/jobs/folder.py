"""An output folder: whose it is, and how far its job got."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skysift import __version__
from skysift.errors import UsageError
from skysift.files import holding, replacing, write_json
from skysift.jobs.lines import Line, encode, read_lines

FORMAT_VERSION = 1
LOG, DRAWN, JOURNAL = "detections.jsonl", "drawn", ".blocks"
# All that a job writes, and so all that `overwrite` may delete. `run.json` goes last.
_OUTPUTS = (
    *(LOG, DRAWN, JOURNAL, "crops", "coco.json", "yolo", "visdrone", "positions.json"),
    *("poses.json", "objects.geojson", "objects.kml", "objects.csv", "objects.gpkg", "run.json"),
)


@dataclass
class Earlier:
    """What earlier runs of the same job have done."""

    sources: list[str] = field(default_factory=list)
    """All sources of the job, those of earlier runs first."""
    finished: set[str] = field(default_factory=set)
    begun: dict[str, Line] = field(default_factory=dict)
    """For each video or stream that is to go on, the line of its latest frame."""


@contextmanager
def claim(
    folder: Path, job: dict[str, Any], sources: Mapping[str, Any], *, overwrite: bool
) -> Iterator[Earlier]:
    """Hold `folder` for this job, with only the lines that it can go on from.

    `job` is all that decides the results. `sources` maps names to what shows that one changed.
    """
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"the output {folder} is a file, not a folder")
    _check_inputs_are_elsewhere(folder, sources)
    with holding(folder):
        if overwrite and (folder / LOG).exists():
            _clear(folder)
        job = json.loads(json.dumps({"format_version": FORMAT_VERSION, **job}))
        stamps = _recorded_sources(folder, job)
        earlier = _take_stock(folder, stamps, sources)
        if (folder / LOG).exists():  # First, so that old lines never stand beside new stamps.
            _tidy(folder, earlier)
        now = {name: sources[name] for name in earlier.sources}
        record = {**job, "skysift": __version__, "directory": str(Path.cwd()), "sources": now}
        write_json(folder / "run.json", record)
        yield earlier


def _check_inputs_are_elsewhere(folder: Path, sources: Mapping[str, Any]) -> None:
    outputs = {folder.resolve() / name for name in _OUTPUTS}
    for name in sources:
        if not outputs.isdisjoint(Path(name).resolve().parents):
            raise UsageError(f"{name} lies where the job writes its results: choose another output")


def _clear(folder: Path) -> None:
    for path in (folder / name for name in _OUTPUTS):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _taken(folder: Path, reason: str) -> UsageError:
    return UsageError(
        f"{folder} holds a different job: {reason}. Choose another output folder, "
        "or pass --overwrite to replace the results"
    )


def _foreign(folder: Path, name: str) -> UsageError:
    return UsageError(f"{folder / name} is not from a detect job: choose another output folder")


def _recorded_sources(folder: Path, job: dict[str, Any]) -> dict[str, Any]:
    """The sources of the job that is in `folder`, which must be this one."""
    if not (folder / "run.json").exists():
        if found := [name for name in _OUTPUTS if (folder / name).exists()]:
            raise _foreign(folder, found[0])
        return {}
    try:
        recorded = json.loads((folder / "run.json").read_bytes())
        stamps = dict(recorded["sources"])
    except (ValueError, TypeError, KeyError):
        raise _foreign(folder, "run.json") from None
    if changed := [key for key in job if recorded.get(key) != job[key]]:
        if (folder / DRAWN).exists() or any("error" not in row for row in read_lines(folder / LOG)):
            raise _taken(folder, f"its run.json has other {' and '.join(changed)}")
        shutil.rmtree(folder / JOURNAL, ignore_errors=True)  # It failed before its first result.
        return {}
    return stamps


def _take_stock(folder: Path, stamps: dict[str, Any], sources: Mapping[str, Any]) -> Earlier:
    latest: dict[str, Line] = {}
    failed = set()
    for line in read_lines(folder / LOG):
        if "error" in line:
            failed.add(line["source"])
        else:
            latest[line["source"]] = {**line, "detections": []}
    earlier = Earlier([name for name in {**stamps, **sources} if name in sources])
    for name, line in latest.items():
        if name not in sources:
            raise _taken(folder, f"it has results for {name}, which is not among these sources")
        if sources[name] != stamps.get(name):
            if name not in failed:  # A broken file that was mended simply starts again.
                raise _taken(folder, f"it has results for {name}, which has changed since")
        elif line.get("last") or not {"frame", "window"} & line.keys():
            earlier.finished.add(name)
        elif "frame" in line:
            earlier.begun[name] = line
    return earlier


def _tidy(folder: Path, earlier: Earlier) -> None:
    """Drop a torn last line, errors, and the lines of what starts again."""
    kept = earlier.finished | earlier.begun.keys()
    with replacing(folder / LOG) as scratch, scratch.open("wb") as file:
        for line in read_lines(folder / LOG):
            if line["source"] in kept and "error" not in line:
                file.write(encode(line))
