"""`skysift analyze`: one subcommand for each figure."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import App, Parameter

import skysift
from skysift.cli.options import ModelOptions
from skysift.cli.terminal import progress

if TYPE_CHECKING:
    from skysift.analysis.figure import Analysis

Split = Literal["train", "val", "test", "all"]
_OUT = Path("analysis")

analyze = App(
    name="analyze",
    help="Draw the papers' figures, and count parameters and FLOPs.\n\n"
    "Each subcommand writes NAME.png and NAME.json to the folder --out.",
)


@Parameter(name="*", group="Model")
@dataclass
class ViewOptions:
    """The one tile of each picture that the network is shown."""

    tile: str = "auto"
    """auto, off, or the side of a tile in pixels of the picture. The fullest tile is taken."""
    size: int | None = None
    """The long side that the tile, or the untiled picture, is resized to for the model."""
    device: str = "auto"
    """auto, cpu, cuda, cuda:N or mps."""


def _report(result: "Analysis") -> None:
    print(*result.summary, f"Wrote {result.picture} and its JSON", sep="\n")


def _run(figure: Any, *given: Any, options: ViewOptions | ModelOptions, **named: Any) -> None:
    if isinstance(options, ModelOptions):
        named |= {"settings": options.settings(), "precision": options.precision}
    else:
        named |= {"settings": ModelOptions(tile=options.tile, size=options.size).settings()}
    with progress("Looking") as update:
        result = figure(*given, **named, device=options.device, progress=update)
    _report(result)


@analyze.command(sort_key=0)
def datasets(*datasets: Path, out: Path = _OUT, split: Split = "val", images: int = 5000) -> None:
    """Object size and foreground share of one dataset against another.

    Parameters
    ----------
    datasets
        Each a folder, YAML or JSON.
    images
        The most to take from each.
    """
    _report(skysift.analyze_datasets(datasets, out, split=split, images=images))


@analyze.command(sort_key=1)
def rank(
    model: str,
    /,
    *,
    out: Path = _OUT,
    base: str | None = None,
    part: Literal["backbone", "head"] = "backbone",
    layers: str = "",
    of: Literal["update", "weight"] = "update",
) -> None:
    """Rank against energy of the weight updates.

    Parameters
    ----------
    model
        The output of adapt --method full or lora, or of train.
    base
        What it was trained from. An adaptation knows its own.
    layers
        Only the layers with this in their name, such as mlp.
    of
        weight takes the weights themselves, and needs no base.
    """
    _report(skysift.analyze_rank(model, out, base=base, part=part, layers=layers, of=of))


@analyze.command(sort_key=2)
def similarity(
    dataset: Path,
    /,
    *,
    model: list[str],
    reference: str,
    out: Path = _OUT,
    split: Split = "val",
    images: int = 32,
    options: ViewOptions | None = None,
) -> None:
    """Feature similarity to full fine-tuning, layer by layer.

    Parameters
    ----------
    model
        Repeat it to compare.
    reference
        What they are compared with, such as the output of adapt --method full.
    images
        The most to look at.
    """
    named = {"reference": reference, "split": split, "images": images}
    _run(skysift.analyze_similarity, dataset, model, out, options=options or ViewOptions(), **named)


@analyze.command(sort_key=3)
def attention(
    dataset: Path,
    /,
    *,
    model: str,
    out: Path = _OUT,
    split: Split = "val",
    images: int = 32,
    shown: int = 4,
    options: ViewOptions | None = None,
) -> None:
    """HyperAdapter's foreground attention.

    Parameters
    ----------
    model
        The output of adapt --method dronefine or hyperadapter.
    images
        The most to measure.
    shown
        How many of them to draw.
    """
    named = {"split": split, "images": images, "shown": shown}
    _run(skysift.analyze_attention, dataset, model, out, options=options or ViewOptions(), **named)


@analyze.command(sort_key=4)
def coverage(
    dataset: Path,
    /,
    *,
    model: str,
    out: Path = _OUT,
    top: int = 20,
    split: Split = "val",
    images: int = 100,
    options: ViewOptions | None = None,
) -> None:
    """The change in query coverage from SemanticGate.

    Parameters
    ----------
    model
        The output of adapt --method dronefine or semanticgate.
    top
        How many of the best queries are judged.
    images
        The most to look at.
    """
    named = {"top": top, "split": split, "images": images}
    _run(skysift.analyze_coverage, dataset, model, out, options=options or ViewOptions(), **named)


@analyze.command(sort_key=5)
def shift(
    dataset: Path,
    /,
    *,
    model: list[str],
    out: Path = _OUT,
    find: str | None = None,
    split: Split = "val",
    images: int = 25,
    options: ModelOptions | None = None,
) -> None:
    """Sensitivity to a one-pixel shift, of objects that score --threshold (0.25) or more.

    Parameters
    ----------
    model
        Repeat it to compare.
    find
        What to look for. By default, the dataset's classes.
    images
        The most to look at.
    """
    named = {"find": find, "split": split, "images": images}
    _run(skysift.analyze_shift, dataset, model, out, options=options or ModelOptions(), **named)


@analyze.command(sort_key=6)
def detections(
    dataset: Path,
    /,
    *,
    model: list[str],
    out: Path = _OUT,
    split: Split = "val",
    images: int = 3,
    name: list[str] | None = None,
    options: ModelOptions | None = None,
) -> None:
    """Models side by side against the truth.

    Parameters
    ----------
    model
        Repeat it to compare.
    images
        How many to draw.
    name
        The file name of an image to draw in their place. It can be repeated.
    """
    named = {"split": split, "images": images, "names": name or ()}
    _run(
        skysift.analyze_detections, dataset, model, out, options=options or ModelOptions(), **named
    )


@analyze.command(sort_key=7)
def cost(
    *models: str, out: Path = _OUT, size: tuple[int, int] | None = None, prompts: int = 10
) -> None:
    """Parameters and FLOPs, without the text encoder.

    Parameters
    ----------
    models
        Names, hub ids, checkpoint files or folders.
    size
        The width and height of the picture. By default, each model's own untiled square.
    prompts
        How many things are looked for.
    """
    _report(skysift.analyze_cost(models, out, size=size, prompts=prompts))
