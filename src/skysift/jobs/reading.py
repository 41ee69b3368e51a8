"""How video, streams and maps are read."""

from dataclasses import dataclass
from typing import Any

from skysift.errors import UsageError

_RANGES = {
    "stride": (1, 1_000_000),
    "resolution": (0.001, 1000),
    "reconnects": (0, 1_000_000),
    "timeout": (0.1, 3600),
    "duration": (0.001, float("inf")),
}


@dataclass(frozen=True)
class ReadOptions:
    stride: int = 1
    """Search only one frame in this many."""
    resolution: float | None = None
    """The metres a pixel at which a map is searched. By default its own, brought to 0.04-0.10."""
    nodata: float | None = None
    """The value that fills a map's margins, where the file does not say."""
    bands: tuple[int, int, int] | None = None
    """The bands of a map to show as red, green and blue, counting from 1."""
    reconnects: int = 5
    """How often in a row to try again when a stream breaks off."""
    timeout: float = 10
    """The seconds of silence after which a stream counts as broken off."""
    duration: float | None = None
    """Stop a stream after this many seconds. By default it runs until it ends or Ctrl-C."""

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise UsageError(f"{name} must be between {low:,} and {high:,}, not {value}")
        if self.bands is not None and (len(self.bands) != 3 or min(self.bands) < 1):
            raise UsageError(f"bands are three numbers from 1, not {self.bands}")

    def describe(self) -> dict[str, Any]:
        """The options that decide the results, as they are recorded in `run.json`."""
        return {name: getattr(self, name) for name in ("stride", "resolution", "nodata", "bands")}
