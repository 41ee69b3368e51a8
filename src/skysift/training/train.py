"""Whole-network training, from a recipe and a dataset to a model folder."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from pydantic import ValidationError

from skysift.datasets.dataset import Dataset
from skysift.errors import UsageError
from skysift.files import fingerprint
from skysift.models.checkpoint import write_checkpoint
from skysift.pipeline.settings import Settings
from skysift.training.batches import Batches, class_prompts
from skysift.training.data import read_splits
from skysift.training.recipe import Budget, Recipe, explain, read_recipe
from skysift.training.run_folder import RunFolder
from skysift.training.start import starting_model, starting_network, trained_card
from skysift.training.trainer import Lesson, Progress, Trainer
from skysift.training.validation import prepare_search, validate


@dataclass(frozen=True)
class Trained:
    """How a run ended."""

    folder: Path
    """A valid model: the weights that validated best, or the last where nothing was validated."""
    steps: int
    seconds: float
    best_ap: float | None


def train(
    recipe: str | Path | Recipe,
    data: str | Path,
    out: str | Path,
    *,
    model: str | Path | None = None,
    val: str | Path | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    progress: Progress | None = None,
) -> Trained:
    """Train, or go on with the same run in `out`.

    `model` replaces the recipe's starting model, and `steps` or `minutes` its whole budget.
    Without `val`, the dataset's own validation split is used if it has one.
    """
    recipe = _overridden(recipe, model, steps, minutes)
    dataset, held_out = read_splits(data, val, recipe.text.prompts)

    classes = class_prompts(dataset)
    start = starting_model(recipe, classes)
    card = trained_card(start.card, recipe, dataset)
    if card.sight.fixed:
        augment = recipe.augment.model_copy(update={"size": card.sight.tile})
        recipe = recipe.model_copy(update={"augment": augment})
    batches = Batches(dataset, recipe, card.context)
    text = torch.from_numpy(start.embed(batches.prompts))
    embeddings = start.embed(classes)
    pupil = replace(start, card=card, stored=dict(zip(classes, embeddings, strict=True)))

    accelerator, folder = make_accelerator(), RunFolder(Path(out))
    identity = {
        "recipe": recipe.model_dump(exclude={"model"}, exclude_defaults=True),
        "start": start.checksum,
        "data": digest(dataset),
        "validation": held_out and digest(held_out),
        "processes": accelerator.num_processes,
    }
    network = starting_network(start, card, recipe, batches, text)

    def save(path: Path) -> None:
        write_checkpoint(path, card, network.state_dict(), embeddings, half=recipe.release.half)

    # Scored as it was trained: on crops at full resolution, or on whole pictures.
    view = Settings() if recipe.augment.crops else Settings(tile="off", size=recipe.augment.size)
    scoring = replace(view, threshold=0.001, multi_label=True)
    score = None
    if held_out:
        prepare_search(pupil, network, held_out, scoring)  # Fails now, not hours into the run.
        score = partial(validate, pupil, network, held_out, scoring)
    lesson = Lesson(network, batches, text, len(dataset.samples), save, score)
    with folder.claim(identity, accelerator.is_main_process):
        position = Trainer(lesson, recipe, folder, accelerator).run(progress)
    return Trained(folder.path, position.step, position.seconds, position.best_ap)


def make_accelerator() -> Accelerator:
    """One for this process's device, joined to the others under `torchrun`."""
    # Without a GPU, accelerate would let each process train alone unless told to use the CPU.
    cpu = not (torch.cuda.is_available() or torch.backends.mps.is_available())
    wrapping = DistributedDataParallelKwargs(find_unused_parameters=True)
    return Accelerator(cpu=cpu, mixed_precision="no", kwargs_handlers=[wrapping])


def digest(dataset: Dataset) -> str:
    """Changes with the labels, but not when the dataset is moved."""
    samples = dataset.samples
    rows = [fingerprint(s.path.name, s.boxes.tolist(), s.classes.tolist()) for s in samples]
    return fingerprint(dataset.prompts, rows)


def _overridden(
    source: str | Path | Recipe, model: str | Path | None, steps: int | None, minutes: float | None
) -> Recipe:
    recipe = source if isinstance(source, Recipe) else read_recipe(source)
    if model is not None:
        recipe = recipe.model_copy(update={"model": str(model)})
    if steps is None and minutes is None:
        return recipe
    try:
        return recipe.model_copy(update={"budget": Budget(steps=steps, minutes=minutes)})
    except ValidationError as error:
        raise UsageError(explain(error)) from error
