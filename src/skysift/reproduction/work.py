"""From the tables and rows that were asked for to the work that they take."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from skysift.errors import UsageError
from skysift.reproduction.tables import FIGURES, Measurement, Row, Run, Table, papers, sources
from skysift.training.adapt_recipe import AdaptRecipe, changed, read_adapt_recipe


class Part(NamedTuple):
    """The half of a dataset that is trained on, or the half that is scored on."""

    dataset: str
    split: str

    def __str__(self) -> str:
        return f"{self.dataset} {self.split}"


@dataclass(frozen=True)
class Task:
    """A run, and what to measure of it."""

    run: Run
    model: str
    """The released model that it starts from."""
    recipe: AdaptRecipe | None
    """None if there is nothing to train. `train` takes this kind of recipe too."""
    measurements: tuple[Measurement, ...]

    def parts(self) -> set[Part]:
        parts = {Part(each.on, "val") for each in self.measurements if each.kind == "score"}
        if self.recipe and self.run.trained_on:
            parts.add(Part(self.run.trained_on, "train"))
            if self.recipe.validations:
                parts.add(Part(self.run.trained_on, "val"))
        return parts


class Submission(NamedTuple):
    """Another detector's predictions, to be scored in a quoted row."""

    name: str
    part: Part
    path: Path


def tasks_for(tables: Sequence[Table], labels: Iterable[str] = ()) -> list[Task]:
    """One for each run of the rows with these labels, or of all rows."""
    rows = [(table, row) for table in tables for row in table.rows]
    if labels := list(labels):
        rows = [pair for label in labels for pair in _labelled(rows, label, "row")]
    wanted: dict[Run, list[Measurement]] = {}
    for table, row in rows:
        for run, measurement in sources(table, row):
            wanted.setdefault(run, []).append(measurement)
    return [_task(run, tuple(dict.fromkeys(own))) for run, own in wanted.items()]


def submissions_for(tables: Sequence[Table], files: Mapping[str, str | Path]) -> list[Submission]:
    """A file's key is a quoted row's label, with `TABLE:` before it if several tables have it."""
    quoted = [(table, row) for table in tables for row in table.rows if row.run is None]
    submissions = []
    for label, path in files.items():
        (table, row), *others = fitting = _labelled(quoted, label, "quoted row")
        if others:
            names = " or ".join(repr(row_name(*pair)) for pair in fitting)
            raise UsageError(f"{label!r} is in several tables: write {names}")
        on = next(c.on for c in table.columns if c.figure and FIGURES[c.figure] == "score")
        assert on
        submissions.append(Submission(row_name(table, row), Part(on, "val"), Path(path)))
    return submissions


def row_name(table: Table, row: Row) -> str:
    return f"{table.name}:{row.label}"


def _labelled(rows: list[tuple[Table, Row]], label: str, kind: str) -> list[tuple[Table, Row]]:
    wanted = label.strip().lower()
    found = [(t, row) for t, row in rows if wanted in (row.label.lower(), row_name(t, row).lower())]
    if not found:
        known = "; ".join(dict.fromkeys(row.label for _, row in rows)) or "none"
        raise UsageError(f"there is no {kind} {label!r} in what was chosen, which has: {known}")
    return found


def _task(run: Run, measurements: tuple[Measurement, ...]) -> Task:
    variant, recipe = papers()[run.paper].runs[run.variant], None
    if variant.recipe:
        recipe = read_adapt_recipe(variant.recipe)
        recipe = changed(recipe, loss=variant.loss, adapter=variant.adapter)
    model = variant.model or (recipe and recipe.model)
    assert model
    return Task(run, model, recipe, measurements)
