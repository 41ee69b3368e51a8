"""Writing what a review has corrected into `DIR/reviewed`, beside the job's own files."""

import threading
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

from skysift.errors import UsageError
from skysift.review.run import Run
from skysift.review.state import Filter, Review
from skysift.review.store import Store

if TYPE_CHECKING:
    from skysift.review.ground import Ground

Format: TypeAlias = Literal["geojson", "kml", "csv", "gpkg", "report", "dataset"]
Progress: TypeAlias = Callable[[str, int, int | None], None]

_NAMES = {name: f"objects.{name}" for name in ("geojson", "kml", "csv", "gpkg")}
_NAMES |= {"report": "report.html", "dataset": "dataset"}


@dataclass(frozen=True)
class Exported:
    path: Path
    summary: str
    """What it holds and what was left out, for a person to read."""


def export_review(
    folder: str | Path,
    format: Format,
    *,
    threshold: float = 0.0,
    hide: Iterable[str] = (),
    sources: str | Path | None = None,
    progress: Progress = lambda stage, done, total: None,
) -> Exported:
    """Write the corrected objects, the report or the dataset into `folder/reviewed`.

    Undecided boxes below `threshold`, and the labels in `hide`, are left out. `sources` is the
    folder that the job's files have moved to.
    """
    from skysift.review.ground import Ground

    if format not in _NAMES:
        raise UsageError(f"there is no format {format!r}: choose from {', '.join(_NAMES)}")
    if not 0 <= threshold <= 1:
        raise UsageError(f"threshold must be between 0 and 1, but is {threshold}")
    run = Run(Path(folder), Path(sources) if sources else None)
    view = Filter(threshold, [hide] if isinstance(hide, str) else list(hide))
    with closing(Store(run.folder)) as store:
        review = Review(run, store, threading.RLock())
        if unknown := set(view.hidden).difference(run.labels):
            raise UsageError(f"there is no label {min(unknown)!r} to hide")
        return export(review, Ground(review), format, view, progress)


def export_path(run: Run, format: Format) -> Path:
    return run.folder / "reviewed" / _NAMES[format]


def export(
    review: Review, ground: "Ground", format: Format, view: Filter, progress: Progress
) -> Exported:
    from skysift.outputs.objects import write_objects
    from skysift.review.dataset import write_dataset
    from skysift.review.report import write_report

    path = export_path(review.run, format)
    if format == "dataset":
        summary = write_dataset(path, review, view, lambda *at: progress("Copying pictures", *at))
        return Exported(path, summary)
    progress("Placing objects", 0, None)
    survey = ground.survey()
    if format == "report":
        summary = write_report(
            path, review, survey, ground.footprints or [], view, lambda *at: progress("Crops", *at)
        )
        return Exported(path, summary)
    objects, unplaced = survey.in_view(view), survey.unplaced(review.run, view)
    if not objects and (unplaced or not ground.footprints):  # An empty map says "none here".
        cause = f" ({survey.remarks[0]})" if survey.remarks else ""
        raise UsageError(f"no box has a position{cause}. The report needs none")
    write_objects(path, objects)
    left_out = f" Boxes that have no position or no track: {unplaced:,}." if unplaced else ""
    return Exported(path, f"Objects: {len(objects):,}.{left_out}")
