"""Tables on standard output, and progress bars on standard error."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table


def is_first_process() -> bool:
    """Under `torchrun` every process runs the command, and only the first prints its result."""
    return os.environ.get("RANK", "0") == "0"


def print_table(headings: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    """Print rows in columns. Users' text is never read as markup."""
    table = Table(*headings or (), box=None, show_header=bool(headings), pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    for column in table.columns:
        column.overflow = "fold"
    Console(markup=False, emoji=False, highlight=False).print(table)


@contextmanager
def _bar(title: str) -> Iterator[Callable[[float, float | None, str], None]]:
    console = Console(stderr=True)
    status = TextColumn("{task.fields[status]}", markup=False)
    columns = TextColumn(title, markup=False), BarColumn(), TimeRemainingColumn(), status
    with Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(title, total=None, status="")
        yield lambda done, total, text: bar.update(task, completed=done, total=total, status=text)


@contextmanager
def progress(title: str) -> Iterator[Callable[[int, int | None], None]]:
    """A bar, and the function that tells it how many of how many are done."""
    with _bar(title) as update:
        yield lambda done, total: update(done, total, f"{done}/{total or '?'}")


@contextmanager
def stages() -> Iterator[Callable[[str, int, int | None], None]]:
    """A bar for each stage, in the place of the last one's."""
    with ExitStack() as stack:
        bars: dict[str, Callable[[int, int | None], None]] = {}

        def report(stage: str, done: int, total: int | None) -> None:
            if stage not in bars:
                stack.close()
                bars.clear()
                bars[stage] = stack.enter_context(progress(stage))
            bars[stage](done, total)

        yield report


@contextmanager
def training_progress() -> Iterator[Callable[[float, dict[str, Any]], None]]:
    """A bar with the latest loss, and a lasting line for each validation."""
    with _bar("Training") as update:

        def report(done: float, record: dict[str, Any]) -> None:
            status = f"step {record['step']}, loss {record['loss']:.2f}"
            update(done, 1, status)
            if "ap" in record:
                scores = f"AP {record['ap']:.3f}, AP50 {record['ap50']:.3f}"
                Console(stderr=True, highlight=False).print(f"{status}, {scores}")

        yield report
