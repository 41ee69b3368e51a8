"""What a folder of reproductions was made from, and all that has been measured in it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError

from skysift.errors import UsageError
from skysift.files import write_json
from skysift.models.checkpoint import FILE_NAME as MODEL_FILE
from skysift.reproduction.work import Task

FILE_NAME = "reproduction.json"


class Ledger(BaseModel):
    """The content of `reproduction.json`."""

    format: Literal[1] = 1
    quick: bool
    tables: list[str] = []
    """All that were ever asked for here."""
    inputs: dict[str, str] = {}
    """A fingerprint of each dataset, model and recipe."""
    images: dict[str, int] = {}
    """In each dataset."""
    own_weights: list[str] = []
    """The released models that the user gave files for."""
    runs: dict[str, dict[str, dict[str, Any]]] = {}
    """Each run's measurements. A run is entered once it is trained."""
    predictions: dict[str, dict[str, Any]] = {}
    """The scores of quoted rows."""

    @classmethod
    def read(cls, folder: Path | None, quick: bool) -> Self:
        """That of `folder`, or a new one if the folder is empty."""
        if folder is None:
            return cls(quick=quick)
        if not (path := folder / FILE_NAME).is_file():
            if folder.is_file() or any(folder.glob("[!.]*")):
                raise UsageError(f"{folder} is not empty and holds no reproduction")
            return cls(quick=quick)
        try:
            ledger = cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise UsageError(f"{path} is damaged or needs a newer Skysift") from error
        if ledger.quick != quick:
            kind = "a quick trial" if ledger.quick else "real results"
            raise UsageError(f"{folder} holds {kind}, and the two never mix: choose another folder")
        return ledger

    def write(self, folder: Path) -> None:
        write_json(folder / FILE_NAME, self.model_dump())

    def admit(self, inputs: Mapping[str, str]) -> None:
        """Add fingerprints, unless one contradicts what the folder's figures came from."""
        if other := [name for name, own in inputs.items() if self.inputs.get(name, own) != own]:
            raise UsageError(
                f"the output folder was made with another {other[0]}: give the same one, or "
                "choose another folder"
            )
        self.inputs |= inputs

    def left_of(self, task: Task, folder: Path | None) -> Task | None:
        """What is still to do of `task`. It keeps its recipe only if it is still to be trained."""
        if folder is None or (done := self.runs.get(task.run.name)) is None:
            return task
        if not (left := tuple(each for each in task.measurements if each.name not in done)):
            return None
        if task.recipe and not (folder / task.run.name / MODEL_FILE).is_file():
            raise UsageError(
                f"the model in {folder / task.run.name} is gone, and is needed for its "
                f"{left[0].name}: put it back, or choose another folder"
            )
        return replace(task, recipe=None, measurements=left)
