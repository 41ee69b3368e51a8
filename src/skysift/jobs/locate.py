"""The last pass over a finished `detect` folder: ground positions, and one point per object."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from skysift.errors import InputError, UsageError
from skysift.files import holding, replacing, write_json
from skysift.geo.earth import to_lat_lon
from skysift.geo.objects import GroundObject
from skysift.geo.options import FORMATS, LocateOptions
from skysift.geo.placing import Placer, kind_of
from skysift.geo.terrain import Terrain
from skysift.geo.tracks import Track, extend_tracks
from skysift.jobs.folder import LOG
from skysift.jobs.lines import Line, checked_lines, encode
from skysift.jobs.poses import write_poses
from skysift.media.headers import open_raster
from skysift.outputs.objects import write_objects
from skysift.outputs.run import read_run

_ADDED = ("lat", "lon", "error_m", "object")


@dataclass(frozen=True)
class LocateSummary:
    objects: list[GroundObject] = field(repr=False)
    located: int
    """The detections that have a position."""
    unlocated: int
    areas: dict[str, dict[str, int]]
    """For each of the user's polygons, the number of objects of each label in it."""
    remarks: dict[str, list[str]]
    """What was missing, doubtful or corrected, and the sources of which it is true."""
    files: list[Path]

    @property
    def counts(self) -> dict[str, int]:
        """The number of objects of each label."""
        return dict(Counter(found.label for found in self.objects))

    @property
    def notes(self) -> list[str]:
        """The remarks, each as one line for a person to read."""
        return [
            ", ".join(sources[:3])
            + (f" and {len(sources) - 3:,} more" if sources[3:] else "")
            + f": {remark}"
            for remark, sources in self.remarks.items()
        ]


def check_locate_options(options: LocateOptions, formats: Iterable[str] = ()) -> None:
    """Raise now, before hours of detection, any `UsageError` that `locate_run` would raise."""
    with ExitStack() as stack:
        open_inputs(options, formats, stack)


def locate_run(
    folder: str | Path,
    options: LocateOptions | None = None,
    formats: Iterable[str] = ("geojson",),
    progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
) -> LocateSummary:
    """Add positions to `detections.jsonl`, and write `objects.geojson` and the other `formats`.

    It can be run again, with other options, and replaces all that it wrote before. If things were
    found but none can be placed, there is no objects file: an empty one would read as "none here".
    """
    folder = Path(folder)
    read_run(folder)  # Before the lock, which would make the folder.
    with holding(folder):  # A running job would go on adding lines to the file that this replaces.
        return locate_held(folder, options or LocateOptions(), formats, progress)


def locate_held(
    folder: Path,
    options: LocateOptions,
    formats: Iterable[str],
    progress: Callable[[str, int, int], None],
) -> LocateSummary:
    """`locate_run` for a caller that holds the folder already."""
    record, formats = read_run(folder), {"geojson", *formats}
    path, directory = folder / LOG, Path(record.get("directory", ""))
    with ExitStack() as stack:
        areas, terrain = open_inputs(options, formats, stack)
        kinds, boxes, placed_before = _index(path)
        if gone := [source for source in placed_before if not (directory / source).exists()]:
            raise InputError(
                f"cannot find {directory / gone[0]}, so the positions are left as they were"
            )
        placer = Placer(directory, options, terrain)
        photos = {source: boxes[source] > 0 for source in kinds if kinds[source] == "photo"}
        placer.prepare_photos(photos, partial(progress, "Matching photos"))
        known = {
            source for source in kinds if boxes[source] and placer.can_place(source, kinds[source])
        }
        lines = ((number, line) for number, _, line in _lines(path))
        objects, owners, located = find_objects(lines, placer, known) if known else ([], {}, 0)
        if known or placed_before:
            _annotate(path, placer, known, owners)
        write_poses(folder, placer)

    inside: dict[str, Counter[str]] = {name: Counter() for name in areas}
    if objects and areas:
        from skysift.geo.areas import mark_areas

        mark_areas(objects, areas)
        for found in objects:
            for name in found.areas:
                inside[name][found.label] += 1
    if objects or placed_before:
        from skysift.outputs.crops import remove_old_crops, write_crops

        if options.crops:
            saving = partial(progress, "Saving crops")
            write_crops(folder, objects, directory, kinds, record.get("reading", {}), saving)
        remove_old_crops(folder, objects)

    remarks = defaultdict(list)
    for source in kinds:
        for remark in placer.remarks.get(source, ()):
            remarks[remark].append(source)
    unlocated = boxes.total() - located
    mappable = bool(located) or not unlocated
    summary = LocateSummary(
        objects,
        located,
        unlocated,
        {name: dict(counts) for name, counts in inside.items()} if mappable else {},
        dict(remarks),
        _write_formats(folder, objects if mappable else None, formats),
    )
    report = {
        name: getattr(summary, name)
        for name in ("counts", "located", "unlocated", "areas", "remarks")
    }
    write_json(folder / "positions.json", {"format": 1, **report})
    return summary


def open_inputs(
    options: LocateOptions, formats: Iterable[str], stack: ExitStack
) -> tuple[dict[str, Any], Terrain | None]:
    if unknown := set(formats).difference(FORMATS):
        raise UsageError(
            f"there is no map format {min(unknown)!r}; choose from {', '.join(FORMATS)}"
        )
    areas, terrain = {}, None
    if options.area:
        from skysift.geo.areas import read_areas

        areas = read_areas(options.area)
    if options.elevation:
        try:
            terrain = Terrain(stack.enter_context(open_raster(options.elevation)))
        except OSError as error:
            raise UsageError(f"cannot read the elevation model: {error}") from error
    return areas, terrain


def _lines(path: Path) -> Iterator[tuple[int, bytes, dict[str, Any]]]:
    with path.open("rb") as file:
        for number, text in enumerate(file, 1):
            yield number, text, json.loads(text) if text.strip() else {}


def _index(path: Path) -> tuple[dict[str, str], Counter[str], set[str]]:
    """Each source's kind and number of boxes, and those that an earlier pass has placed."""
    kinds, boxes, placed = {}, Counter[str](), set()
    for number, line in enumerate(checked_lines(path, None), 1):
        if line is None:
            raise InputError(f"{path}, line {number}, is not JSON: finish the job first")
        if "detections" in line:
            kinds[line["source"]] = kind_of(line)
            boxes[line["source"]] += len(line["detections"])
            if "aircraft" in line or any("lat" in found for found in line["detections"]):
                placed.add(line["source"])
    return kinds, boxes, placed


def sighting_key(line: Mapping[str, Any], number: int, index: int) -> tuple[Any, ...] | None:
    """What names the sighting that a detection is part of; None for a passing box in a video."""
    if kind_of(line) != "video":
        return number, index
    track = line["detections"][index].get("track")
    return None if track is None else (line["source"], track)


def find_objects(
    lines: Iterable[tuple[int, Line]], placer: Placer, known: set[str]
) -> tuple[list[GroundObject], dict[Any, int], int]:
    """The objects of numbered lines, their ids by `sighting_key`, and the count of placed boxes."""
    sources: dict[str, int] = {}
    labels: dict[str, int] = {}
    tracks: dict[Any, Track] = {}
    keys: list[Any] = []
    tables, located = [], 0
    for number, line in lines:
        found = line.get("detections")
        if not found or line["source"] not in known or (table := placer.place(line)) is None:
            continue
        table["source"] = sources.setdefault(line["source"], len(sources))
        table["label"] = [labels.setdefault(box["label"], len(labels)) for box in found]
        table["time"] = line.get("time", np.nan)
        for name in ("score", "box", "id"):
            table[name] = [box[name] for box in found]
        rows = np.flatnonzero(np.isfinite(table["error"])).tolist()
        located += len(rows)
        named = {row: key for row in rows if (key := sighting_key(line, number, row))}
        if kind_of(line) == "video":
            extend_tracks(tracks, list(named.values()), table[list(named)], line["frame"])
        else:
            tables.append(table[rows])
            keys += named.values()
    keys += tracks
    if not keys:
        return [], {}, located
    from skysift.geo.describe import describe
    from skysift.geo.merging import merge

    sightings = np.concatenate(tables + [track.sighting() for track in tracks.values()])
    owners = merge(sightings)
    objects = describe(sightings, owners, list(labels), list(sources))
    return objects, dict(zip(keys, (owners + 1).tolist(), strict=True)), located


def _annotate(path: Path, placer: Placer, known: set[str], owners: Mapping[Any, int]) -> None:
    """Rewrite the file. Places are worked out again, so that a long video's are never all held."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        for number, text, line in _lines(path):
            if not line.get("detections"):
                file.write(text)
                continue
            line.pop("aircraft", None)
            for found in line["detections"]:
                for name in _ADDED:
                    found.pop(name, None)
            if line["source"] in known:
                _add_positions(line, number, placer, owners)
            file.write(encode(line))


def _add_positions(
    line: dict[str, Any], number: int, placer: Placer, owners: Mapping[Any, int]
) -> None:
    if (table := placer.place(line)) is not None:
        places = np.column_stack(
            [*np.round(to_lat_lon(table["point"]), 8), table["error"].astype(float).round(2)]
        )
        for index in np.flatnonzero(np.isfinite(table["error"])).tolist():
            found = line["detections"][index]
            found["lat"], found["lon"], found["error_m"] = places[index].tolist()
            if owner := owners.get(sighting_key(line, number, index)):
                found["object"] = owner
    if not all("lat" in found for found in line["detections"]) and (
        aircraft := placer.aircraft(line)
    ):
        line["aircraft"] = aircraft


def _write_formats(
    folder: Path, objects: list[GroundObject] | None, formats: set[str]
) -> list[Path]:
    """Formats from an earlier pass are written again too, so that no two files disagree."""
    written = []
    for path in (folder / f"objects.{name}" for name in FORMATS):
        if objects is None:
            path.unlink(missing_ok=True)
        elif path.suffix[1:] in formats or path.exists():
            write_objects(path, objects)
            written.append(path)
    return written
