"""Decoded training pictures, kept in memory as far as they fit."""

import os

import numpy as np
import psutil

from skysift.datasets.dataset import Sample
from skysift.errors import InputError
from skysift.media.photos import read_photo

_SHARE_OF_FREE_MEMORY = 0.4


class Pictures:
    """Decoding a drone photo costs many times more than cutting a crop from it."""

    def __init__(self) -> None:
        processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        self._room = psutil.virtual_memory().available * _SHARE_OF_FREE_MEMORY / processes
        self._kept: dict[Sample, np.ndarray] = {}

    def __getitem__(self, sample: Sample) -> np.ndarray:
        if (pixels := self._kept.get(sample)) is not None:
            return pixels
        try:
            pixels = read_photo(sample.path).pixels
        except InputError as error:
            raise InputError(f"{sample.path}: {error}") from error
        if pixels.nbytes <= self._room:
            self._room -= pixels.nbytes
            self._kept[sample] = pixels
        return pixels
