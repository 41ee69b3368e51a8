"""`skysift train`."""

from pathlib import Path

from skysift.cli.terminal import is_first_process, training_progress


def train(
    recipe: str,
    /,
    *,
    data: Path,
    out: Path,
    model: str | None = None,
    val: Path | None = None,
    steps: int | None = None,
    minutes: float | None = None,
) -> None:
    """Train a whole network. Run the same command again to go on after an interruption.

    Parameters
    ----------
    recipe
        A shipped recipe, such as starter or aeropinworld, or a TOML file.
    data
        The dataset: a folder, YAML or JSON.
    out
        The run's folder, which is then a valid --model.
    model
        The model to start from, in place of the recipe's.
    val
        A dataset to validate on. By default the val split of --data, if it has one.
    steps
        Train for this many steps, in place of the recipe's budget.
    minutes
        Train for this long, in place of the recipe's budget.
    """
    from skysift.training.train import train as run_training

    with training_progress() as progress:
        trained = run_training(
            recipe, data, out, model=model, val=val, steps=steps, minutes=minutes, progress=progress
        )
    if is_first_process():
        score = "" if trained.best_ap is None else f", best AP {trained.best_ap:.3f}"
        print(
            f"{trained.steps} steps in {trained.seconds / 60:.1f} minutes{score}: {trained.folder}"
        )
