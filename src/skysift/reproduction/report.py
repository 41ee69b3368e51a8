"""The papers' figures beside ours, as JSON and as Markdown."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from skysift.files import write_json, write_text
from skysift.reproduction.corpora import is_published, published_size, title_of
from skysift.reproduction.ledger import Ledger
from skysift.reproduction.tables import Column, Row, Table, papers, source_of, sources
from skysift.reproduction.work import Part, row_name

FORMAT_VERSION = 1
NO_REPRODUCTION = (
    "NO REPRODUCTION: a quick trial, of tiny random models on drawn squares. "
    "It shows that the code runs, and our figures mean nothing."
)
_UNITS = {"parameters": 1e6, "added": 1e6, "trainable": 1e6, "flops": 1e9}
_SECOND_LINE = {"run": "ours", "predictions": "your file"}


@dataclass(frozen=True)
class RowResult:
    label: str
    source: Literal["quoted", "run", "predictions"]
    """Where `ours` comes from. A quoted row has only the paper's figures."""
    paper: dict[str, str]
    """By column, as printed."""
    ours: dict[str, float | None]
    """By column, in the paper's units. None where nothing was measured."""


@dataclass(frozen=True)
class TableResult:
    name: str
    title: str
    rows: list[RowResult]
    notes: list[str]


@dataclass(frozen=True)
class Reproduction:
    """The tables, as far as they have been measured."""

    quick: bool
    plan: list[str]
    """What there was to do when the call began."""
    warnings: list[str]
    """Why our figures do not compare with the papers'."""
    tables: list[TableResult]

    def to_json(self) -> dict[str, Any]:
        tables = [asdict(table) for table in self.tables]
        content = {"quick": self.quick, "warnings": self.warnings, "tables": tables}
        return {"format": FORMAT_VERSION, **content}

    def to_markdown(self) -> str:
        """With its columns padded, so that it reads as plain text too."""
        parts = []
        for table in self.tables:  # Each has the warnings, as one is often copied alone.
            parts += [f"## {table.title}", *self.warnings, _grid(table), *table.notes]
        return "\n\n".join(parts) + "\n"

    def write(self, folder: Path) -> None:
        write_json(folder / "results.json", self.to_json())
        write_text(folder / "results.md", self.to_markdown())


def report(tables: Sequence[Table], ledger: Ledger, plan: Sequence[str] = ()) -> Reproduction:
    results = [_table(table, ledger) for table in tables]
    return Reproduction(ledger.quick, list(plan), _warnings(ledger), results)


def _warnings(ledger: Ledger) -> list[str]:
    if ledger.quick:
        return [NO_REPRODUCTION]
    parts = {Part(*name.split()): images for name, images in ledger.images.items()}
    return [
        f"Not the paper's data: {title_of(part)} has {images:,} images, not "
        f"{published_size(part):,}."
        for part, images in parts.items()
        if not is_published(part, images)
    ] + [f"The weights for {name} were given, not downloaded." for name in ledger.own_weights]


def _table(table: Table, ledger: Ledger) -> TableResult:
    devices = {
        ledger.runs.get(run.name, {}).get(measurement.name, {}).get("device")
        for row in table.rows
        for run, measurement in sources(table, row)
    }
    notes = [table.note] if table.note else []
    if named := sorted(filter(None, devices)):
        notes.append(f"Ours were timed on: {', '.join(named)}.")
    title = f"{papers()[table.paper].title}, Table {table.number.split('-')[0]}: {table.title}"
    return TableResult(table.name, title, [_row(table, row, ledger) for row in table.rows], notes)


def _row(table: Table, row: Row, ledger: Ledger) -> RowResult:
    scored = ledger.predictions.get(row_name(table, row), {})

    def ours(column: Column, figure: str) -> float | None:
        figures = scored
        if source := source_of(table, row, column):
            figures = ledger.runs.get(source[0].name, {}).get(source[1].name, {})
        if (value := figures.get(figure)) is None:
            return None
        percent = figure.startswith("ap") and papers()[table.paper].percent
        return float(100 * value if percent else value / _UNITS.get(figure, 1))

    return RowResult(
        row.label,
        "run" if row.run else "predictions" if scored else "quoted",
        {column.title: cell for column, cell in zip(table.columns, row.paper, strict=True)},
        {column.title: ours(column, column.figure) for column in table.columns if column.figure},
    )


def _grid(table: TableResult) -> str:
    titles = list(table.rows[0].paper)
    lines = [["Method", "Source", *titles]]
    for row in table.rows:
        lines.append([row.label, "paper" if row.source == "run" else "quoted", *row.paper.values()])
        if row.source != "quoted":
            ours = (_cell(row, title, table) for title in titles)
            lines.append(["", _SECOND_LINE[row.source], *ours])
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _cell(row: RowResult, title: str, table: TableResult) -> str:
    """Our figure, written as the paper writes that column."""
    if (value := row.ours.get(title)) is None:
        return "-" if title in row.ours else ""
    printed = [other.paper[title] for other in table.rows]
    decimals = max(len(cell.removesuffix("M").partition(".")[2]) for cell in printed)
    return f"{value:.{decimals}f}" + "M" * any(cell.endswith("M") for cell in printed)
