"""A photo as a task."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from skysift.jobs.lines import Line, result_line
from skysift.jobs.work import Piece, Task
from skysift.media.headers import photo_size
from skysift.media.photos import read_photo
from skysift.pipeline.search import Search


class PhotoTask(Task):
    """`drawn` is where to save it with its boxes while its pixels are at hand."""

    def __init__(self, name: str, path: Path, drawn: Path | None) -> None:
        super().__init__(name, path)
        self._drawn = drawn

    def pieces(self, *, spread: bool) -> Iterable[Piece]:
        # Decoding is part of the step, so that several photos are decoded at once.
        step = partial(_search, self.name, self.path, None if spread else self._drawn)
        return [partial(list, [step])]


def _search(name: str, path: Path, drawn: Path | None, search: Search) -> Line:
    found, photo = search.run_photo(path)
    size = photo_size(path)
    if drawn:
        from skysift.outputs.draw import draw, save_picture

        whole = photo if photo.pixels.shape[1::-1] == size else read_photo(path)
        save_picture(drawn, draw(whole.pixels, found))
    more = {"stretch": list(photo.stretch)} if photo.stretch else {}
    return result_line(name, size, found, **more)
