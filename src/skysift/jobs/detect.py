"""The `detect` job: search sources, and write an output folder."""

import logging
import os
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, TypeAlias

from skysift.errors import UsageError
from skysift.files import append
from skysift.geo.options import FORMATS as MAP_FORMATS
from skysift.geo.options import LocateOptions
from skysift.jobs.folder import DRAWN, JOURNAL, LOG, Earlier, claim
from skysift.jobs.lines import Line, Log, encode, read_lines
from skysift.jobs.locate import check_locate_options, locate_held
from skysift.jobs.plan import Source, drawn_paths, find_sources, plan_tasks
from skysift.jobs.reading import ReadOptions
from skysift.jobs.summary import Summary, summarise
from skysift.jobs.work import Task, pieces_of, run_pieces
from skysift.pipeline.detector import Detector, load
from skysift.pipeline.search import Search
from skysift.pipeline.settings import Settings
from skysift.runtime.engine import Precision
from skysift.vocabulary import Find, Vocabulary

Progress: TypeAlias = Callable[[str, int, int | None], None]

_LABEL_FORMATS = {"coco": "coco.json", "yolo": "yolo", "visdrone": "visdrone"}

log = logging.getLogger(__name__)


def detect_files(
    sources: Source | Iterable[Source],
    find: Find,
    out: Source,
    *,
    model: str | Path | Detector = "auto",
    negative: str | Iterable[str] = (),
    settings: Settings | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    reading: ReadOptions | None = None,
    locate: LocateOptions | None = None,
    formats: str | Iterable[str] = (),
    draw: bool = False,
    overwrite: bool = False,
    ray: str | None = None,
    workers: int | None = None,
    progress: Progress = lambda stage, done, total: None,
) -> Summary:
    """Search photos, folders, videos, maps or one stream, and write the folder `out`.

    The same call again goes on where it stopped, and takes in sources that are new. A source that
    cannot be read gets an error line and a place in the summary's `failures`.

    `formats` are further files to write: coco, yolo, visdrone, kml, csv, gpkg. `ray` is a
    cluster's address, or `local`. `progress` is told the stage, and how many of how many are done.
    """
    out, reading, locate = Path(out), reading or ReadOptions(), locate or LocateOptions()
    given = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    stamps, stream = find_sources(given, out)
    vocabulary = Vocabulary.parse(find, negative)
    label_formats, map_formats = _check_formats(formats, vocabulary.labels)
    check_locate_options(locate, map_formats)
    _check_cluster(ray, workers, stream)
    prepare = partial(_prepare, model, device, precision, vocabulary, settings)
    search, labels = prepare(), vocabulary.labels

    job = {**search.describe(), "reading": reading.describe()}
    with claim(out, job, stamps, overwrite=overwrite) as earlier:
        if stream:
            from skysift.jobs.live import watch

            seen = (line for line in read_lines(out / LOG) if "frame" in line)
            lines = watch(stream, search, reading, seen, out / DRAWN if draw else None)
            with suppress(KeyboardInterrupt):  # The usual way to end a stream.
                _write(out / LOG, _reported(lines, "Watching", None, progress))
        else:
            tasks = plan_tasks(out, earlier, search, reading, draw=draw)
            if earlier.finished or earlier.begun:
                log.info("Going on: %d of %d sources are done.", len(earlier.finished), len(stamps))
            pieces = pieces_of(tasks, spread=bool(ray))
            if ray:
                from skysift.jobs.cluster import run_on_ray

                if not isinstance(model, Detector) and Path(model).exists():
                    model = Path(model).absolute()
                prepare = partial(_prepare, model, device, precision, vocabulary, settings)
                raw = run_on_ray(ray, workers, prepare, search, pieces, use_gpus=device != "cpu")
            else:
                raw = run_pieces(search, pieces)
            total = sum(task.to_do for task in tasks)
            _write(out / LOG, _finished(tasks, _reported(raw, "Searching", total, progress)))
            with suppress(OSError):  # It stays while a map is unfinished.
                (out / JOURNAL).rmdir()
            if draw:
                _draw_missing(out, earlier, labels, reading, progress)
        located = locate_held(out, locate, map_formats, progress)
        _convert(out, label_formats)
        return summarise(out, read_lines(out / LOG), labels, located)


def _prepare(
    model: str | Path | Detector,
    device: str,
    precision: Precision,
    vocabulary: Vocabulary,
    settings: Settings | None,
) -> Search:
    if not isinstance(model, Detector):
        model = load(model, device=device, precision=precision)
    return model.search(vocabulary.prompts, negative=vocabulary.negatives, settings=settings)


def _check_formats(formats: str | Iterable[str], labels: Sequence[str]) -> tuple[list, list]:
    """The formats of labels and of maps, from names that may be joined by commas."""
    text = formats if isinstance(formats, str) else ",".join(formats)
    names = set(text.lower().replace(",", " ").split())
    if unknown := names - {*_LABEL_FORMATS, *MAP_FORMATS, "jsonl"}:
        known = ", ".join([*_LABEL_FORMATS, *MAP_FORMATS])
        raise UsageError(f"there is no format {min(unknown)!r}: choose from {known}")
    label_formats: list[Any] = sorted(names.intersection(_LABEL_FORMATS))
    for name in label_formats:
        from skysift.outputs.convert import check_format

        check_format(name, labels)
    return label_formats, sorted(names.intersection(MAP_FORMATS))


def _check_cluster(ray: str | None, workers: int | None, stream: str | None) -> None:
    if ray and stream:
        raise UsageError("a stream is watched on one machine: leave out ray")
    if ray:
        from skysift.jobs.cluster import check_ray

        check_ray(workers)
    elif workers is not None:
        raise UsageError("workers are those of a cluster: give ray too")


def _reported(
    lines: Generator[Line], stage: str, total: int | None, progress: Progress
) -> Generator[Line]:
    with closing(lines):
        progress(stage, 0, total)
        for done, line in enumerate(lines, 1):
            yield line
            progress(stage, done, total and max(total, done))


def _finished(tasks: Sequence[Task], raw: Generator[Line]) -> Generator[Line]:
    by_name = {task.name: task for task in tasks}
    with closing(raw):
        for name, lines in groupby(raw, lambda line: line["source"]):
            yield from by_name[name].finish(lines)


def _write(path: Path, lines: Generator[Line]) -> None:
    path.touch()
    with closing(lines):
        for line in lines:
            append(path, encode(line))
            if "error" in line:
                log.warning("%s: %s", line["source"], line["error"])


def _draw_missing(
    out: Path, earlier: Earlier, labels: Sequence[str], reading: ReadOptions, progress: Progress
) -> None:
    """Videos, maps, and the photos that were not drawn as they were searched."""
    paths = drawn_paths(out, earlier.sources)
    missing = {name: path for name, path in paths.items() if not path.exists()}
    if missing:
        from skysift.jobs.drawing import draw_source

        written = Log(out / LOG)
        for done, (name, path) in enumerate(missing.items()):
            progress("Drawing", done, len(missing))
            draw_source(earlier.directory / name, path, written.results(name), labels, reading)


def _convert(out: Path, formats: list[Any]) -> None:
    """Labels that were not asked for stay as they are, since they may have been corrected."""
    for name, file in _LABEL_FORMATS.items():
        if name not in formats and (out / file).exists():
            log.warning("%s is left as it was: --format %s writes it afresh.", out / file, name)
    for name in formats:
        from skysift.outputs.convert import convert_output

        convert_output(out, name)
