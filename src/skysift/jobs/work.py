"""How a job is cut up, so that threads and a cluster do the very same work.

A source is a `Task`, made of pieces that can be sent to another machine. A piece reads its part of
the source in order, and gives steps that can run side by side. Each step gives one raw line, and
the task turns all of those, in order, into the lines of `detections.jsonl`.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeAlias

from skysift.errors import InputError
from skysift.jobs.lines import Line, error_line
from skysift.pipeline.ahead import map_ahead
from skysift.pipeline.search import Search

Step: TypeAlias = Callable[[Search], Line]
Piece: TypeAlias = Callable[[], Iterable[Step]]

_THREADS = 3  # One in the model, one preparing the next picture, one finishing the last.


class Task:
    """One source. Its pieces give at least one line between them."""

    to_do = 1
    """About how many raw lines are to come."""

    def __init__(self, name: str, path: Path) -> None:
        self.name, self.path = name, path

    def pieces(self, *, spread: bool) -> Iterable[Piece]:
        """With `spread`, pieces that are short enough to share among machines."""
        raise NotImplementedError

    def finish(self, raw: Iterator[Line]) -> Iterator[Line]:
        return raw


class Unreadable(Task):
    def __init__(self, name: str, path: Path, cause: InputError) -> None:
        super().__init__(name, path)
        self._line = error_line(name, cause)

    def pieces(self, *, spread: bool) -> Iterable[Piece]:
        return [partial(list, [ready(self._line)])]


def run_pieces(search: Search, pieces: Iterable[tuple[str, Piece]]) -> Generator[Line]:
    """The raw lines of pieces, each with its source's name. A bad input gives an error line."""

    def steps() -> Iterator[tuple[str, Step]]:
        for name, piece in pieces:
            try:
                yield from ((name, step) for step in piece())
            except InputError as error:
                yield name, ready(error_line(name, error))

    def run(named: tuple[str, Step]) -> Line:
        name, step = named
        try:
            return step(search)
        except InputError as error:
            return error_line(name, error)

    return map_ahead(run, steps(), _THREADS)


def pieces_of(tasks: Iterable[Task], *, spread: bool) -> Iterator[tuple[str, Piece]]:
    """Every task's pieces, each with its source's name."""
    for task in tasks:
        try:
            yield from ((task.name, piece) for piece in task.pieces(spread=spread))
        except InputError as error:
            yield from pieces_of([Unreadable(task.name, task.path, error)], spread=spread)


def ready(line: Line) -> Step:
    """A step that has nothing to search."""
    return lambda search: line
