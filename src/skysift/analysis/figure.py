"""Drawing a figure, and storing it with its numbers."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from skysift.errors import UsageError
from skysift.files import replacing, write_json

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
_LONGEST_LABEL = 40
_STYLE = {
    "text.parse_math": False,  # Users' names may hold dollar signs.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Analysis:
    """A figure that has been written."""

    picture: Path
    numbers: dict[str, Any]
    """What the JSON file beside the picture holds."""
    summary: list[str]


class Output:
    """`NAME.png` and `NAME.json` in a folder. They replace only an earlier figure of that name."""

    def __init__(self, folder: str | Path, name: str) -> None:
        self._name, folder = name, Path(folder).expanduser()
        self._picture, self._numbers = folder / f"{name}.png", folder / f"{name}.json"
        if any(place.is_file() for place in (folder, *folder.parents)):
            raise UsageError(f"{folder} cannot be a folder, since a file is in its way")
        present = [path for path in (self._numbers, self._picture) if path.exists()]
        if present and not self._is_ours():
            raise UsageError(f"{present[0]} was not written by analyze: choose another folder")

    def _is_ours(self) -> bool:
        with suppress(OSError, ValueError, TypeError, KeyError):
            return json.loads(self._numbers.read_bytes())["analysis"] == self._name
        return False

    def save(self, figure: "Figure", numbers: dict[str, Any], summary: list[str]) -> Analysis:
        numbers = {"analysis": self._name, "format": FORMAT_VERSION, **numbers}
        with replacing(self._picture) as scratch:
            figure.savefig(scratch)
            write_json(self._numbers, numbers)
        return Analysis(self._picture, numbers, summary)


@contextmanager
def drawing(width: float, height: float) -> Iterator["Figure"]:
    """An empty figure of this many inches. Save it inside the block, where the style holds."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]):
        yield Figure((width, height), dpi=120, layout="constrained")


def label(name: str) -> str:
    """A user's text on one short line. The end is kept, which is where paths differ."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= _LONGEST_LABEL else "..." + name[3 - _LONGEST_LABEL :]


def legend(figure: "Figure", handles: Iterable[Any], names: Iterable[str]) -> None:
    """Below the panels, where it hides nothing."""
    figure.legend(list(handles), list(map(label, names)), loc="outside lower center", ncols=4)


def log_x(axes: "Axes") -> None:
    """A logarithmic axis with plain numbers, since the usual ones are written as mathematics."""
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")


def show(axes: "Axes", pixels: np.ndarray, title: str = "") -> None:
    """A picture in the coordinates of its boxes. Only as many pixels are kept as can be seen."""
    import cv2

    height, width = pixels.shape[:2]
    if (scale := 1000 / max(width, height)) < 1:
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    axes.imshow(pixels, extent=(0, width, height, 0))
    axes.set_title(title, fontsize=10)
    axes.set_axis_off()


def outline(axes: "Axes", boxes: np.ndarray, colour: Any, width: float = 0.8, **style: Any) -> None:
    from matplotlib.collections import PolyCollection

    corners = list(boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2))
    shapes = PolyCollection(corners, facecolor="none", edgecolor=colour, linewidth=width, **style)
    axes.add_collection(shapes, autolim=False)
