"""`skysift detect`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from skysift.cli.options import ModelOptions
from skysift.cli.terminal import print_table, stages
from skysift.geo.options import LocateOptions
from skysift.jobs.reading import ReadOptions
from skysift.vocabulary import Vocabulary

if TYPE_CHECKING:
    from skysift.jobs.summary import Summary

_READING = Parameter(name="*", group="Video, streams and maps")
_POSITIONS = Parameter(name="*", group="Ground positions", negative=None)


def detect(
    *sources: str,
    find: str,
    out: Path,
    model: str = "auto",
    negative: str = "",
    format: list[str] | None = None,
    draw: bool = False,
    overwrite: bool = False,
    ray: str | None = None,
    workers: int | None = None,
    options: ModelOptions | None = None,
    reading: Annotated[ReadOptions | None, _READING] = None,
    locate: Annotated[LocateOptions | None, _POSITIONS] = None,
) -> int:
    """Find what you name. Run the same command again to go on after an interruption.

    Parameters
    ----------
    sources
        Photos, folders, videos, orthophotos, or the address of one stream.
    find
        What to look for, such as "car, person" or "boat=ship|ferry".
    out
        The folder for the results.
    model
        A model's name, hub id, checkpoint file or folder.
    negative
        Look-alikes to leave out, separated by commas.
    format
        Also write these, separated by commas: coco, yolo, visdrone, kml, csv, gpkg.
    draw
        Save each source with its boxes drawn, in OUT/drawn.
    overwrite
        Replace the results that are in OUT.
    ray
        Run on the Ray cluster at this address, or on a new one here with local.
    workers
        How many workers the cluster runs. By default one for each GPU, or else each machine.
    """
    from skysift.jobs.detect import detect_files

    options = options or ModelOptions()
    # Ray reports on standard output, which is for results.
    with stages() as report, redirect_stdout(sys.stderr):
        summary = detect_files(
            sources,
            find,
            out,
            model=model,
            negative=negative,
            settings=options.settings(Vocabulary.parse(find).labels),
            device=options.device,
            precision=options.precision,
            reading=reading,
            locate=locate,
            formats=format or (),
            draw=draw,
            overwrite=overwrite,
            ray=ray,
            workers=workers,
            progress=report,
        )
    _print_summary(summary)
    return 1 if summary.failures else 0


def _print_summary(summary: "Summary") -> None:
    located = summary.located
    columns = [("detections", summary.counts)]
    columns += [("tracks", summary.tracks)] if summary.tracks else []
    columns += [("objects", located.counts)] if located.located else []
    columns += [(f"in {name}", counts) for name, counts in located.areas.items()]
    rows = ([label, *(counts.get(label, 0) for _, counts in columns)] for label in summary.counts)
    print_table(["label", *(heading for heading, _ in columns)], rows)

    notes = list(located.notes)
    if located.located and located.unlocated:
        notes.append(f"{located.unlocated:,} detections have no position, and are in no object.")
    if summary.dropped:
        notes.append(
            f"Searched {summary.frames:,} frames, and dropped {summary.dropped:,} to keep up."
        )
    if summary.failures:
        notes.append(f"Sources that could not be read in full: {len(summary.failures):,}.")
    for note in notes:
        print(note, file=sys.stderr)
