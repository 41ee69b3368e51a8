"""An output folder: whose it is, and how far its job got."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skysift import __version__
from skysift.errors import UsageError
from skysift.files import holding, replacing, write_json
from skysift.jobs.lines import Line, checked_lines, encode, read_lines
from skysift.outputs.run import read_run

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

    directory: Path
    """What relative names are relative to."""
    sources: dict[str, Any]
    """All sources of the job with their stamps, those of earlier runs first."""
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
        job = json.loads(json.dumps({"format_version": FORMAT_VERSION, **job}))
        recorded = _read_record(folder)
        if not overwrite and _in_float(recorded) == _in_float(job) != []:
            job["models"] = recorded["models"]  # Review decisions know the job by these.
        if recorded and (overwrite or _can_replace(folder, recorded, job)):
            _clear(folder, _OUTPUTS if overwrite else [JOURNAL])
            recorded = {}
        stamps = recorded.get("sources", {})
        directory, sources = _as_recorded(sources, stamps, Path(recorded.get("directory", "")))
        earlier = _take_stock(folder, directory, stamps, sources, job.get("labels"))
        if (folder / LOG).exists():  # First, so that old lines never stand beside new stamps.
            _tidy(folder, earlier)
        where = {"directory": str(directory), "sources": earlier.sources}
        write_json(folder / "run.json", {**job, "skysift": __version__, **where})
        yield earlier


def _check_inputs_are_elsewhere(folder: Path, sources: Mapping[str, Any]) -> None:
    outputs = {folder.resolve() / name for name in _OUTPUTS}
    for name in sources:
        if not outputs.isdisjoint(Path(name).resolve().parents):
            raise UsageError(f"{name} lies where the job writes its results: choose another output")


def _clear(folder: Path, names: Iterable[str]) -> None:
    for path in (folder / name for name in names):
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
    return UsageError(
        f"{folder / name} is damaged, or not from a detect job: choose another output folder"
    )


def _read_record(folder: Path) -> dict[str, Any]:
    """The folder's `run.json`, if it has one. Only that shows the other files to be a job's."""
    if not (folder / "run.json").exists():
        if found := [name for name in _OUTPUTS if (folder / name).exists()]:
            raise _foreign(folder, found[0])
        return {}
    try:
        return read_run(folder, "format_version", "sources")
    except UsageError:
        raise _foreign(folder, "run.json") from None


def _in_float(job: dict[str, Any]) -> list[dict[str, Any]]:
    """Its models, but for bfloat16, which one processor has and the next does not."""
    return [
        model | {"engine": str(model.get("engine")).replace("bfloat16", "float32")}
        for model in job.get("models", ())
    ]


def _can_replace(folder: Path, recorded: dict[str, Any], job: dict[str, Any]) -> bool:
    """Whether `folder` holds another job that never gave a result. One that did is refused."""
    changed = [key for key in job if recorded.get(key) != job[key]]
    if changed and (
        (folder / DRAWN).exists() or any("error" not in row for row in read_lines(folder / LOG))
    ):
        raise _taken(folder, f"its run.json has other {' and '.join(changed)}")
    return bool(changed)


def _as_recorded(
    sources: Mapping[str, Any], stamps: Mapping[str, Any], directory: Path
) -> tuple[Path, Mapping[str, Any]]:
    """The sources under the names that earlier runs gave them, and where those start from."""
    if stamps.keys() <= sources.keys():  # Also where the sources have moved with the output.
        return Path.cwd(), sources
    known = {(directory / name).resolve(): name for name in stamps}
    names = {name: known.get(Path(name).resolve()) for name in sources}
    if all(Path(name).is_absolute() for name in names.values() if name):
        directory = Path.cwd()

    def new(name: str) -> str:
        if directory == Path.cwd() or Path(name).is_absolute():
            return name
        path = Path(name).absolute()
        return str(path.relative_to(directory) if path.is_relative_to(directory) else path)

    return directory, {names[name] or new(name): stamp for name, stamp in sources.items()}


def _take_stock(
    folder: Path,
    directory: Path,
    stamps: dict[str, Any],
    sources: Mapping[str, Any],
    labels: list[str] | None,
) -> Earlier:
    latest: dict[str, Line] = {}
    failed, holed, after_hole = set(), set(), False
    for line in (
        checked_lines(folder / LOG, labels and set(labels)) if (folder / LOG).exists() else ()
    ):
        if line and "error" in line:
            failed.add(line["source"])
        elif line:
            latest[line["source"]] = {**line, "detections": []}
            if after_hole and {"frame", "window"} & line.keys():
                holed.add(line["source"])
        after_hole = line is None
    in_order = {name: sources[name] for name in {**stamps, **sources} if name in sources}
    earlier = Earlier(directory, in_order)
    for name, line in latest.items():
        if name not in sources:
            raise _taken(folder, f"it has results for {name}, which is not among these sources")
        if sources[name] != stamps.get(name):
            if name not in failed:  # A broken file that was mended simply starts again.
                raise _taken(folder, f"it has results for {name}, which has changed since")
        elif name in holed and sources[name] is not None:
            continue  # It lost lines in its middle, and starts again. A stream cannot.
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
