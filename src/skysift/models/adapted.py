"""Adapted models: checkpoints that hold only what was trained, and name their base by checksum."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel, PositiveInt, ValidationError, field_validator

from skysift.adapters.options import METHODS, AdapterOptions
from skysift.errors import UsageError
from skysift.files import remembered_sha256
from skysift.models import checkpoint
from skysift.models.embeddings import embed_prompts
from skysift.models.model import Model

if TYPE_CHECKING:
    from skysift.models.family import Network

FORMAT_VERSION = 1


class Base(BaseModel, frozen=True):
    """The model that was adapted. Only the checksum counts: the rest says where to look."""

    checksum: str
    source: str
    """A model's name, a hub id or an absolute path."""
    relative: str | None = None
    """For a path, the way to it from the adapted model's folder."""

    @classmethod
    def of(cls, model: Model, source: str | Path, named: bool, folder: Path) -> "Base":
        """`named` says that `source` is one of the catalogue's."""
        path = Path(source).expanduser().resolve()
        if named or not path.exists():
            return cls(checksum=model.checksum, source=str(source))
        same_drive = path.anchor == folder.resolve().anchor
        relative = Path(os.path.relpath(path, folder.resolve())).as_posix() if same_drive else None
        return cls(checksum=model.checksum, source=str(path), relative=relative)

    def places(self, folder: Path) -> Iterator[str | Path]:
        """Where it may be, nearest first."""
        yield from sorted([*folder.glob("base"), *folder.glob("base.*")])
        if self.relative is not None:
            name = Path(self.relative).name
            paths = folder / self.relative, folder / name, folder.parent / name
            yield from (path for path in paths if path.exists())
        yield self.source


class Adaptation(BaseModel, frozen=True):
    """The `adaptation` of a card."""

    format: int = FORMAT_VERSION
    base: Base
    options: AdapterOptions
    window: PositiveInt
    """The side of the pictures that it was trained on, which HyperAdapter pools over."""

    @field_validator("options")
    @classmethod
    def _known(cls, options: AdapterOptions) -> AdapterOptions:
        if options.method not in METHODS:
            raise ValueError(f"unknown method {options.method}")
        return options


@dataclass(frozen=True, eq=False)
class _Prompted(Model):
    """A model whose prompts are encoded behind a learned context."""

    plain_text = False

    def _encode(self, prompts: Sequence[str]) -> list[np.ndarray]:
        def encode(_: str, missing: Sequence[str]) -> np.ndarray:
            from skysift.adapters.prompting import Prompter

            context, options = _weights(self)["context"], _adaptation(self).options
            return Prompter(self.card, options, missing, len(context))(context).numpy()

        return embed_prompts(self.card.text_encoder, prompts, encode, self.checksum)


def join_base(stored: Model, open_base: Callable[[str | Path], Model]) -> Model:
    """The whole model, of which the checkpoint `stored` is the trained part."""
    adaptation = _adaptation(stored)
    base = _find_base(stored, adaptation.base, open_base)

    def load_network() -> "Network":
        from skysift.adapters.network import Adapted

        weights = _weights(stored)
        extras = weights.get("gate.background"), weights.get("context")
        network = Adapted(base.load_network(), adaptation.options, adaptation.window, *extras)
        for name, value in network.trained_state().items():
            if name not in weights or weights[name].shape != value.shape:
                raise UsageError(f"{stored.name} does not fit its base {base.name} at {name}")
        if unknown := network.load_state_dict(weights, strict=False).unexpected_keys:
            raise UsageError(f"{stored.name} does not fit its base {base.name} at {unknown[0]}")
        return network.eval()

    # The base's text encoder may be a folder, which has moved with it.
    card = replace(stored.card, text_encoder=base.card.text_encoder)
    fields: dict[str, Any] = vars(stored) | {"card": card, "load_network": load_network}
    return (_Prompted if METHODS[adaptation.options.method].text else Model)(**fields)


def _adaptation(stored: Model) -> Adaptation:
    try:
        adaptation = Adaptation.model_validate(stored.card.adaptation)
    except ValidationError as error:
        raise UsageError(f"{stored.name} is damaged or needs a newer Skysift: {error}") from error
    if adaptation.format > FORMAT_VERSION:
        raise UsageError(f"{stored.name} has format {adaptation.format}: it needs a newer Skysift")
    return adaptation


def _weights(stored: Model) -> dict[str, Any]:
    assert stored.file
    weights = checkpoint.read_weights(stored.file)
    if remembered_sha256(stored.file) != stored.checksum:
        raise UsageError(f"{stored.file} changed after it was opened: load it again")
    return weights


def _find_base(stored: Model, base: Base, open_base: Callable[[str | Path], Model]) -> Model:
    assert stored.file
    faults = []
    for place in base.places(stored.file.parent):
        try:
            model = open_base(place)
        except UsageError as error:
            faults.append(str(error))
            continue
        if model.checksum == base.checksum:
            return model
        faults.append(f"{place} has checksum {model.checksum[:12]}")
    raise UsageError(
        f"{stored.name} was adapted from {base.source} with checksum {base.checksum[:12]}, and "
        f"fits no other weights ({faults[-1]}). Put that model, or a link to it, at "
        f"{stored.file.parent / 'base'}, or adapt again"
    )
