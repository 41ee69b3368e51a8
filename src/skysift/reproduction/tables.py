"""The papers' tables, and the run and measurement behind each figure. Needs no torch."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field, field_validator

from skysift.errors import UsageError
from skysift.training.recipe import Table as _Entry

PAPERS = Path(__file__).with_name("papers")

# The measurement that gives each figure.
FIGURES = {
    **dict.fromkeys(("ap", "ap50", "ap75", "ap_small"), "score"),
    **dict.fromkeys(("parameters", "flops"), "cost"),
    **dict.fromkeys(("added", "trainable", "words"), "adapter"),
    **dict.fromkeys(("latency", "fps"), "speed"),
}


class Benchmark(_Entry):
    """How a paper runs a model on one dataset."""

    size: int
    """The long side that a whole picture is resized to."""
    shape: tuple[int, int]
    """The width and height at which FLOPs are counted and speed is timed."""
    threshold: float
    nms_iou: float
    keep: int
    """The most detections in one picture."""


class Variant(_Entry):
    """A shipped recipe and what is changed in it. Without a recipe, `model` is used as it is."""

    recipe: str | None = None
    model: str | None = None
    loss: dict[str, Any] = Field(default_factory=dict)
    adapter: dict[str, Any] = Field(default_factory=dict)


class Column(_Entry):
    title: str
    figure: str | None = None
    """One of `FIGURES`. A column without one is only text."""
    on: str | None = None
    trained_on: str | None = None
    """By default the paper's, or else `on`."""


class Row(_Entry):
    label: str
    run: str | None = None
    """None for another detector, which is only quoted."""
    on: str | None = None
    """Where the columns do not say."""
    paper: tuple[str, ...]
    """As printed."""

    @field_validator("paper", mode="before")
    @classmethod
    def _cells(cls, line: str) -> list[str]:
        return line.split(" | ")


class Table(_Entry):
    paper: str
    number: str
    title: str
    note: str = ""
    columns: tuple[Column, ...]
    rows: tuple[Row, ...]

    @property
    def name(self) -> str:
        return f"{self.paper}-{self.number}"


class Paper(_Entry):
    title: str
    command: Literal["train", "adapt"]
    trained_on: str | None = None
    percent: bool
    benchmarks: dict[str, Benchmark]
    runs: dict[str, Variant]
    tables: tuple[Table, ...]


class Run(NamedTuple):
    """One model. Tables that name the same run share it."""

    paper: str
    variant: str
    trained_on: str | None

    @property
    def name(self) -> str:
        """Its folder within the output."""
        return f"{self.paper}/{self.variant}" + (f"-{self.trained_on}" if self.trained_on else "")


class Measurement(NamedTuple):
    kind: str
    on: str

    @property
    def name(self) -> str:
        return f"{self.kind} on {self.on}"


@cache
def papers() -> dict[str, Paper]:
    def read(path: Path) -> Paper:
        content = tomllib.loads(path.read_text(encoding="utf-8"))
        tables = [{"paper": path.stem, **table} for table in content["tables"]]
        return Paper.model_validate({**content, "tables": tables})

    return {path.stem: read(path) for path in sorted(PAPERS.glob("*.toml"))}


def choose_tables(name: str = "all") -> list[Table]:
    """`all`, a paper's tables, or those of a number, with or without the paper before it."""
    tables = [table for paper in papers().values() for table in paper.tables]
    wanted = re.compile(re.escape(name.lower()) + r"(-.+|(?<=\d)[a-z])?")
    chosen = [
        table
        for table in tables
        if name.lower() == "all" or wanted.fullmatch(table.name) or wanted.fullmatch(table.number)
    ]
    if not chosen:
        names = ", ".join([*papers(), *(table.name for table in tables)])
        raise UsageError(f"there is no table {name!r}: choose all, or one of {names}")
    return chosen


def source_of(table: Table, row: Row, column: Column) -> tuple[Run, Measurement] | None:
    """Where our figure for a cell comes from. None for a quoted row and for text."""
    if row.run is None or column.figure is None:
        return None
    paper, on = papers()[table.paper], column.on or row.on
    assert on
    trained_on = (
        (column.trained_on or paper.trained_on or on) if paper.runs[row.run].recipe else None
    )
    return Run(table.paper, row.run, trained_on), Measurement(FIGURES[column.figure], on)


def sources(table: Table, row: Row) -> Iterator[tuple[Run, Measurement]]:
    """All that a row needs."""
    return filter(None, (source_of(table, row, column) for column in table.columns))
