"""The folder of a training run: what it is, how far it got, and how it went."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from skysift.errors import UsageError
from skysift.files import append, holding, write_json, write_text
from skysift.models.checkpoint import FILE_NAME, write_tensors
from skysift.shapes import MALFORMED, check_shape, damage_in

FORMAT_VERSION = 1


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    validations: int = 0
    best_ap: float | None = None
    finished: bool = False
    scaler: dict[str, Any] | None = None
    """The state of the loss scaler, in half precision on older GPUs."""


class RunFolder:
    """The files of one run. All but the metrics are replaced whole or not at all."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.best = path / FILE_NAME
        self.last = path / "last.safetensors"
        self.curves = path / "curves.svg"
        self._identity = path / "training.json"
        self._state = path / "resume.safetensors"
        self._metrics = path / "metrics.jsonl"

    @contextmanager
    def claim(self, identity: dict[str, Any], writer: bool) -> Iterator[None]:
        """Take an empty folder, or one that holds this very run. One process is its `writer`."""
        identity = json.loads(json.dumps({"format": FORMAT_VERSION, **identity}))
        self._check(identity)
        with holding(self.path) if writer else nullcontext():
            if writer:
                write_json(self._identity, identity)
            yield

    def _check(self, identity: dict[str, Any]) -> None:
        others = self.path.is_file() or any(self.path.glob("[!.]*"))  # Before the writer adds any.
        if self._identity.is_file():
            with damage_in(self._identity, "the run cannot go on"):
                changed = _differences(json.loads(self._identity.read_bytes()), identity)
            if changed and any(path.exists() for path in (self._state, self.best, self.last)):
                raise UsageError(
                    f"{self.path} holds a different run ({', '.join(changed)} changed): "
                    "choose another folder"
                )
        elif others:
            raise UsageError(f"{self.path} is not empty and holds no training run")

    def save_state(self, position: Position, tensors: dict[str, Tensor]) -> None:
        """Store all that is needed to go on from here."""
        header = {"format": str(FORMAT_VERSION), "position": json.dumps(asdict(position))}
        write_tensors(self._state, tensors, header)

    def load_state(self) -> tuple[Position, dict[str, Tensor]]:
        """What `save_state` stored last; for a new run, the start and no tensors."""
        if not self._state.is_file():
            return Position(), {}
        try:
            with safe_open(self._state, "pt") as file, damage_in(self._state):
                stored = json.loads(file.metadata()["position"])
                check_shape(stored, Position)
                position = Position(**stored)
                if min(position.step, position.seconds) < 0:
                    raise ValueError("it is before the start")
            return position, load_file(self._state)
        except SafetensorError as error:
            raise UsageError(f"{self._state} is damaged, so the run cannot go on") from error

    def drop_state(self) -> None:
        """Delete what only an unfinished run needs."""
        self._state.unlink(missing_ok=True)
        self.last.unlink(missing_ok=True)

    def log(self, record: dict[str, Any]) -> None:
        """Add a line of metrics."""
        append(self._metrics, json.dumps(record).encode() + b"\n")

    def metrics(self) -> list[dict[str, Any]]:
        """Every whole line of metrics. They are only a record, so damage to one costs no more."""
        records = []
        for line in self._metrics.read_bytes().splitlines() if self._metrics.is_file() else ():
            with suppress(*MALFORMED):
                if type((record := json.loads(line))["step"]) is int:
                    records.append(record)
        return records

    def forget_after(self, step: int) -> None:
        """Drop the metrics of steps that were lost with a killed process."""
        kept = (record for record in self.metrics() if record["step"] <= step)
        write_text(self._metrics, "".join(json.dumps(record) + "\n" for record in kept))


def _differences(first: dict[str, Any], second: dict[str, Any]) -> list[str]:
    """The dotted keys whose values differ."""
    keys = []
    for key in first | second:
        one, other = first.get(key), second.get(key)
        if isinstance(one, dict) and isinstance(other, dict):
            keys += [f"{key}.{inner}" for inner in _differences(one, other)]
        elif one != other:
            keys.append(key)
    return keys
