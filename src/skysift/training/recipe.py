"""Recipes: every choice of a training run, as a TOML file."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from skysift.errors import UsageError
from skysift.files import check_size

SHIPPED = Path(__file__).with_name("recipes")
_MEGABYTES = 10

Share = Annotated[float, Field(ge=0, le=1)]


class Table(BaseModel):
    """A table of a recipe. A key that it does not have is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Design(Table):
    """`[network]`: the YOLO-World to build, or the PConv layers to give the starting model."""

    scale: str | None = None
    pinwheel: str | list[str] | None = None
    pinwheel_start: Literal["fitted", "random"] = "fitted"
    """How a PConv starts when it replaces a trained layer."""
    text_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"


class Budget(Table):
    """`[budget]`: training ends at the first of these limits."""

    epochs: PositiveFloat | None = None
    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None


class Optimiser(Table):
    """`[optimiser]`."""

    name: Literal["sgd", "adamw", "muon"] = "adamw"
    batch: PositiveInt = 16
    """Pictures in one forward pass of one process."""
    accumulate: PositiveInt = 1
    """Forward passes in one step, shared among the processes. Each makes at least one."""
    rate: PositiveFloat = 1e-3
    momentum: Share = 0.9
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat = 10.0
    warm_up: Share = 0.03
    """The share of the run over which the rate rises from 0."""
    warm_up_momentum: Share | None = None
    warm_up_bias_rate: NonNegativeFloat = 0.0
    hold: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The share of the run before the rate starts to fall, in a straight line."""
    final_rate: Share = 0.01
    """As a share of `rate`."""
    average: Annotated[float, Field(ge=0, lt=1)] = 0.9999
    """The decay of the moving average of the weights, which is what gets saved."""
    average_ramp: PositiveFloat = 2000
    precision: Literal["auto", "float"] = "auto"
    """`auto` is mixed precision wherever the hardware has it."""


class Augment(Table):
    """`[augment]`."""

    size: Annotated[int, Field(ge=64, multiple_of=32)] = 640
    crops: bool = False
    """Cut around objects at the pictures' own resolution, rather than fit pictures whole."""
    scale: tuple[PositiveFloat, PositiveFloat] = (0.5, 1.5)
    translate: Share = 0.1
    mosaic: Share = 1.0
    mosaic_until: Share = 1.0
    """The share of the run after which pictures come singly."""
    flip: Share = 0.5
    turn: Share = 0.0
    """The chance of one, two or three quarter turns."""
    hsv: tuple[Share, Share, Share] = (0.015, 0.7, 0.4)
    filters: Share = 0.01
    """The chance of each of blur, median, grey and CLAHE."""
    visible: Share = 0.1
    """An object with less than this share in view is ignored."""
    balance: Share = 0.5
    """For crops: 0 picks all objects alike, 1 picks all classes alike."""
    background: Share = 0.1
    """For crops: the share cut anywhere, not around an object."""
    close_ups: Share = 0.0
    """For crops: the share enlarged by up to three times more."""


class Text(Table):
    """`[text]`."""

    prompts: dict[str, str] = {}
    """Replaces the dataset's prompt for a class."""
    synonyms: dict[str, list[str]] = {}
    """For a prompt, others that stand in for it at random."""
    per_picture: PositiveInt = 80
    """With more classes than this, a picture gets its own and a random choice of the rest."""


class Release(Table):
    """`[release]`: what the trained model says of itself."""

    licence: str | None = None
    threshold: Share | None = None
    nms_iou: Share | None = None
    aliases: dict[str, list[str]] = {}
    """Other words for one or several prompts."""
    finest: PositiveFloat | None = None
    """Metres a pixel that cars need, and twice what other classes do. Finer photos are halved."""
    half: bool = False
    """Store the weights in half precision."""


class Recipe(Table):
    """A whole run."""

    model: str | None = None
    """The model to start from. Without one, `[network]` starts from random weights."""
    seed: NonNegativeInt = 0
    validations: NonNegativeInt = 10
    """How many times the model is scored, evenly spread and ending with the run."""
    network: Design = Design()
    budget: Budget = Budget()
    optimiser: Optimiser = Optimiser()
    augment: Augment = Augment()
    loss: dict[str, Any] = {}
    """The options of the model family's loss."""
    text: Text = Text()
    release: Release = Release()


def read_recipe(source: str | Path, kind: type[Recipe] = Recipe) -> Recipe:
    """A shipped recipe by name, or a TOML file. Its `extends` key names a recipe to build on."""
    try:
        return kind.model_validate(_read_tables(str(source), Path(), ()))
    except ValidationError as error:
        raise UsageError(f"recipe {source}: {explain(error)}") from error


def explain(error: ValidationError, table: tuple[str, ...] = ()) -> str:
    """Pydantic's complaints in one line, by key."""
    return "; ".join(
        f"{'.'.join(map(str, table + fault['loc']))}: "
        + ("unknown key" if fault["type"] == "extra_forbidden" else fault["msg"].lower())
        for fault in error.errors()
    )


def _read_tables(source: str, beside: Path, visited: tuple[Path, ...]) -> dict[str, Any]:
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.toml"))}
    path = shipped.get(source, beside / source)
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on an overlong name)
        asker = f"recipe {visited[-1]}: " if visited else ""
        raise UsageError(
            f"{asker}{source} is neither a file nor one of the recipes {', '.join(shipped)}"
        )
    path = path.resolve()
    check_size(path, _MEGABYTES)
    if path in visited:
        raise UsageError(f"recipe {path} extends itself")
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"recipe {path} is not TOML in UTF-8: {error}") from error
    if "extends" not in tables:
        return tables
    merged = _read_tables(str(tables.pop("extends")), path.parent, (*visited, path))
    for key, value in tables.items():
        # A budget is replaced whole: an inherited limit would end the run early.
        merge = key != "budget" and isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = {**merged[key], **value} if merge else value
    return merged
