"""What runs a network, and the choice of one for a device."""

import ctypes
import logging
import platform
import re
import sys
from importlib.util import find_spec
from typing import Literal, Protocol, TypeAlias, get_args

import numpy as np

from skysift.errors import UsageError
from skysift.models.model import Model

Precision: TypeAlias = Literal["auto", "float", "int8"]
Scored: TypeAlias = tuple[np.ndarray, np.ndarray]  # Boxes (..., n, 4), logits (..., n, prompts).

log = logging.getLogger(__name__)


class Engine(Protocol):
    """Scores tiles. Safe to call from several threads."""

    name: str

    def batch_size(self, shape: tuple[int, int]) -> int:
        """How many tiles of this width and height to pass at once."""

    def run(self, tiles: np.ndarray, text: np.ndarray, floor: float = -np.inf) -> Scored:
        """Score uint8 `tiles` (batch, height, width, 3) against `text` (prompts, width).

        Rows whose logits are all below `floor` may be left out.
        """


def check_options(device: str, precision: str) -> None:
    """Refuse what `open_engine` could not honour."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
        raise UsageError(f"device must be auto, cpu, cuda, cuda:N or mps, but is {device!r}")
    if precision not in get_args(Precision):
        raise UsageError(f"precision must be auto, float or int8, but is {precision!r}")


def open_engine(model: Model, device: str, precision: Precision) -> Engine:
    """PyTorch on a GPU, and a compiled graph on a CPU."""
    if precision == "int8" and not (model.card.ranges or "int8" in model.graphs):
        raise UsageError(
            f"{model.name} is not calibrated for int8: make it so with "
            "skysift export --int8 --calibrate DATASET"
        )
    cpu_only = precision == "int8" or bool(model.graphs)
    if cpu_only and device not in ("auto", "cpu"):
        raise UsageError(f"bundles and int8 run on the CPU, not on {device}")
    if not cpu_only and device != "cpu" and (device != "auto" or _may_have_gpu()):
        from skysift.runtime.eager import find_gpu
        from skysift.runtime.gpu import GpuEngine

        if gpu := find_gpu(device):
            return GpuEngine(model.load_network(), gpu, half=precision == "auto")
        log.warning("This PyTorch cannot use the GPU. To skip looking for it, pass --device cpu.")
    from skysift.runtime.compiled import CompiledEngine

    int8 = precision == "int8" or (precision == "auto" and model.card.int8_by_default)
    return CompiledEngine(model, int8, half=precision == "auto" and not int8)


def _may_have_gpu() -> bool:
    """Asks the driver, because asking torch takes seconds."""
    if find_spec("torch") is None:
        return False
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuInit(0) == 0)
