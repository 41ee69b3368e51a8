"""Reading tensors from a PyTorch pickle without running any code that it names."""

import pickle
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from skysift.errors import UsageError
from skysift.files import check_size

_MOST_NAMES, _MOST_MODULES, _MEGABYTES = 200, 100_000, 8000
_REFUSED_NAME = re.compile(r"GLOBAL (\S+) was not an allowed global")


class Inert:
    """Stands in for any class or function. It keeps its attributes, and does nothing."""

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            vars(self).update(state)


def read_pickle(path: Path) -> Any:
    """The stored structure, with an `Inert` wherever it names something other than plain data."""
    check_size(path, _MEGABYTES)
    path.open("rb").close()  # From here on, an OSError is a seek to a place that is not there.
    try:
        if zipped := zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > _MEGABYTES * 10**6:
                    raise UsageError(f"{path} unpacks to more than the limit of {_MEGABYTES:,} MB")
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipped else []
        for _ in range(_MOST_NAMES):
            stand_ins = [(type(name.rpartition(".")[2], (Inert,), {}), name) for name in names]
            try:
                with (
                    warnings.catch_warnings(action="ignore"),
                    torch.serialization.safe_globals(list(stand_ins)),
                ):
                    return torch.load(path, "cpu", weights_only=True)
            except pickle.UnpicklingError as error:
                # The old format cannot be scanned, so its names turn up one refusal at a time.
                refused = _REFUSED_NAME.search(str(error))
                if not refused or refused[1] in names:
                    raise
                names.append(refused[1])
    except UsageError:
        raise
    except Exception as error:  # Damaged pickles fail in too many ways to list.
        raise UsageError(f"{path} is damaged, or holds more than a model's weights") from error
    raise UsageError(f"{path} names over {_MOST_NAMES} classes, which no checkpoint does")


def module_tensors(root: Any) -> dict[str, Tensor]:
    """The state of a pickled `nn.Module`, as `state_dict` would give it."""
    tensors: dict[str, Tensor] = {}
    modules = [("", root)]
    for prefix, module in modules:
        if len(modules) > _MOST_MODULES or len(prefix) > 1000:
            raise ValueError("its modules hold each other")
        fields = vars(module)
        own = {**fields.get("_parameters", {}), **fields.get("_buffers", {})}
        tensors |= {
            prefix + name: value for name, value in own.items() if isinstance(value, Tensor)
        }
        children = fields.get("_modules", {}).items()
        modules += [(f"{prefix}{name}.", child) for name, child in children if child is not None]
    return tensors
