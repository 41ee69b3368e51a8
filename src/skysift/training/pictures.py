"""Decoded training pictures, kept in memory as far as they fit."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from skysift.datasets.dataset import Sample
from skysift.media.photos import as_pixels

_SHARE_OF_FREE_MEMORY = 0.4
_LEFT_FOR_OTHERS = 0.3  # Of all memory. Another run may have started since this one.


class Pictures:
    """Decoding a drone photo costs many times more than cutting a crop from it."""

    def __init__(self) -> None:
        processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        self._room = _free_memory() * _SHARE_OF_FREE_MEMORY / processes
        self._kept: dict[Sample, np.ndarray] = {}

    def __getitem__(self, sample: Sample) -> np.ndarray:
        if (pixels := self._kept.get(sample)) is not None:
            return pixels
        pixels = as_pixels(sample.path)
        memory = psutil.virtual_memory()
        if pixels.nbytes <= self._room and memory.available > _LEFT_FOR_OTHERS * memory.total:
            self._room -= pixels.nbytes
            self._kept[sample] = pixels
        return pixels


def _free_memory() -> int:
    """The machine's, or the limit of a container or batch job if that is less."""
    limits = [psutil.virtual_memory().available]
    with suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip())
        files = (Path("/sys/fs/cgroup", part, "memory.max") for part in (group, *group.parents))
        texts = (file.read_text().strip() for file in files if file.is_file())
        limits += [int(text) for text in texts if text.isdecimal()]
    return min(limits)
