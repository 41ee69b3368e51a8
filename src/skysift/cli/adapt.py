"""`skysift adapt`."""

import time
from dataclasses import dataclass
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import Parameter

from skysift.cli.terminal import is_first_process, print_table, training_progress

if TYPE_CHECKING:
    from skysift.training.adapt_report import AdaptReport

_LEAVING = 2.0  # Seconds that Python takes to start, and to unload torch.


@Parameter(name="*", group="Method")
@dataclass
class Switches:
    """The commonest keys of a recipe's `[adapter]` table."""

    rank: int | None = None
    """The width of an adapter or of LoRA."""
    foreground: Literal["queries", "mean", "objseeker"] | None = None
    """What HyperAdapter pools with. mean is no foreground awareness."""
    background: str | None = None
    """A file of words, or all, streetscape, terrain, atmosphere, random-5, -10 or -20."""
    gate_form: Literal["log", "paper"] | None = None
    """paper is the paper's equation 11, which raises negative logits."""
    gates: Literal[1, 3] | None = None
    """1 leaves SemanticGate only its protection gate."""
    contrast: float | None = None
    """The weight of the token contrastive loss. 0 turns it off."""


def adapt(
    dataset: Path,
    /,
    *,
    out: Path,
    model: str | None = None,
    method: str | None = None,
    val: Path | None = None,
    retain: Path | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    recipe: str | None = None,
    no_score: bool = False,
    json: bool = False,
    switches: Switches | None = None,
) -> None:
    """Teach a model your own objects from a few labels. Run it again to go on after a stop.

    Parameters
    ----------
    dataset
        The labels: a folder, YAML or JSON.
    out
        A small folder with what was trained, which is then a valid --model.
    model
        The model to adapt, which is left untouched. By default starter.
    method
        dronefine (the default), hyperadapter, semanticgate, head, full, adapter, lora, norm,
        mona, vpt, coop, shine, mona+coop or adapter+objseeker.
    val
        A dataset to score on. By default the val split of DATASET, or some of its sequences.
    retain
        A dataset of what the model knew, to measure what it forgets.
    steps
        Train for this many steps.
    minutes
        The time for the whole command. With neither limit, 10 minutes.
    recipe
        A shipped recipe, such as dronefine, or a TOML file. By default the one for the model.
    no_score
        Train on every picture, and score nothing.
    json
        Print JSON.
    """
    started = time.monotonic() - _LEAVING
    from skysift.training.adapt import adapt as run_adaptation

    given = vars(switches or Switches())
    with training_progress() as progress:
        report = run_adaptation(
            dataset,
            out,
            model=model,
            method=method,
            val=val,
            retain=retain,
            steps=steps,
            minutes=minutes,
            recipe=recipe,
            options={name: value for name, value in given.items() if value is not None},
            score=not no_score,
            progress=progress,
            started=started,
        )
    if not is_first_process():
        return
    if json:
        print(dumps(report.to_json(), indent=2))
    else:
        _print(report)


def _print(report: "AdaptReport") -> None:
    print(
        f"Adapted {report.base} with {report.method}, {report.steps} steps in "
        f"{report.seconds / 60:.1f} minutes: {report.folder}\n"
        f"Trained {report.trained_parameters:,} parameters, {report.added_parameters:,} of them new"
    )
    scores = {
        "Before": report.before,
        "After": report.after,
        "Retained, before": report.retain_before,
        "Retained, after": report.retain_after,
    }
    rows = [
        (title, f"{own.ap:.3f}", f"{own.ap50:.3f}", own.images, ", ".join(own.unknown) or "-")
        for title, own in scores.items()
        if own
    ]
    if rows:
        print_table(("", "AP", "AP50", "Images", "No word for"), rows)
