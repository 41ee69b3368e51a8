"""An orthophoto as a task: blocks are searched in any order, and stitched in theirs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from skysift.detections import Detections
from skysift.errors import InputError
from skysift.files import append, fingerprint, replacing
from skysift.jobs.lines import Line, encode, error_line, read_lines, result_line
from skysift.jobs.reading import ReadOptions
from skysift.jobs.work import Piece, Step, Task, ready
from skysift.media.bands import Stretch
from skysift.media.raster import open_map
from skysift.pipeline.blocks import Grid, Stitcher, working_scale
from skysift.pipeline.search import Search

_BLOCKS_IN_A_PIECE = 8


class MapTask(Task):
    """Each block's own boxes are kept in a file in `journals` until the map is done.

    A line of the output waits for the block's neighbours, so the output alone cannot say where to
    go on. After an interruption the journal is stitched again, which takes no model.
    """

    def __init__(
        self,
        name: str,
        path: Path,
        stamp: object,
        search: Search,
        options: ReadOptions,
        journals: Path,
    ) -> None:
        super().__init__(name, path)
        self._search, self._options = search, options
        settings = search.settings
        # A tile or a size is in the map's own pixels, and already says how much to zoom.
        as_it_is = not options.resolution and (settings.size or isinstance(settings.tile, int))
        with open_map(self.path, options.nodata, options.bands) as raster:
            own = None if as_it_is else raster.resolution()
            scale = working_scale(own, options.resolution, search.finest)
            self._grid = Grid.plan(raster.size, scale, raster.rows_at_once())
            self._striped = raster.striped
        # Blocks go by number, which means nothing in the grid of another version.
        self._journal = journals / f"{fingerprint(name, stamp, self._grid)}.jsonl"
        # The last block is always searched, since a task has to give a line.
        self._done = 0
        for line in read_lines(self._journal):
            if line["block"] == self._done < len(self._grid) - 1 and "unread" not in line:
                self._done += 1
        self.to_do = len(self._grid) - self._done

    def pieces(self, *, spread: bool) -> Iterable[Piece]:
        grid, options = self._grid, self._options
        with open_map(self.path, options.nodata, options.bands) as raster:
            blocks = _Blocks(self.name, self.path, grid, options, raster.stretch())
        length = len(grid.lefts) if self._striped else _BLOCKS_IN_A_PIECE
        return [
            partial(blocks.read, range(max(start, self._done), min(start + length, len(grid))))
            for start in range(self._done - self._done % length, len(grid), length)
        ]

    def finish(self, raw: Iterator[Line]) -> Iterator[Line]:
        grid, labels = self._grid, self._search.vocabulary.labels
        stitcher = Stitcher(grid, *self._search.overlap_rule())
        unread = []
        for line in self._journalled(raw):
            if "error" in line:
                yield line
                return
            index, window = line["block"], list(grid.window(line["block"]))
            unread += [f"{window}: {line['unread']}"] if "unread" in line else []
            found = stitcher.add(index, Detections.from_records(line.get("found", ()), labels))
            last = index == len(grid) - 1 and not unread
            if "found" in line or len(found) or last:
                more = {
                    key: value
                    for key, value in [("stretch", line["stretch"]), ("last", last)]
                    if value
                }
                yield result_line(self.name, grid.size, found, window=window, **more)
        if unread:
            count = f"{len(unread):,} of {len(grid):,} blocks"
            yield error_line(self.name, f"{count} could not be read, the first at {unread[0]}")
        else:
            self._journal.unlink()

    def _journalled(self, raw: Iterator[Line]) -> Iterator[Line]:
        """The blocks of earlier runs, and then the new ones as they are noted down."""
        with replacing(self._journal) as scratch, scratch.open("wb") as file:
            file.writelines(map(encode, islice(read_lines(self._journal), self._done)))
        yield from read_lines(self._journal)
        for line in raw:
            if "error" not in line:
                append(self._journal, encode(line))
            yield line


@dataclass(frozen=True)
class _Blocks:
    name: str
    path: Path
    grid: Grid
    options: ReadOptions
    stretch: Stretch | None

    def read(self, indices: range) -> Iterator[Step]:
        with open_map(self.path, self.options.nodata, self.options.bands) as raster:
            for index in indices:
                line: Line = {"source": self.name, "block": index, "stretch": self.stretch}
                try:
                    block = raster.read(self.grid.window(index), self.grid.shown, self.stretch)
                except InputError as error:  # One bad tile must not cost the rest of the map.
                    block, line["unread"] = None, str(error)
                yield partial(self._search, line, *block) if block else ready(line)

    def _search(self, line: Line, pixels: np.ndarray, valid: np.ndarray, search: Search) -> Line:
        found = search.run(pixels)
        if not valid.all():  # The edge of the margin can look like something.
            corners = np.hstack([np.floor(found.boxes[:, :2]), np.ceil(found.boxes[:, 2:])])
            seen = [valid[y1:y2, x1:x2].any() for x1, y1, x2, y2 in corners.astype(int)]
            found = found[np.array(seen, bool)]
        zoom = np.tile(np.divide(self.grid.block, self.grid.shown), 2)
        boxes = found.boxes * zoom + np.tile(self.grid.window(line["block"])[:2], 2)
        return {**line, "found": replace(found, boxes=boxes).to_records()}
