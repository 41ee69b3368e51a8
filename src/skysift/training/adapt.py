"""Few-label adaptation, from a model and a dataset to a small model folder."""

import json
import logging
import shutil
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object

from skysift.datasets.dataset import Dataset
from skysift.datasets.split import hold_out
from skysift.errors import UsageError
from skysift.files import replacing, write_json
from skysift.models.adapted import Adaptation, Base
from skysift.models.catalogue import CATALOGUE, STARTER, open_model
from skysift.models.checkpoint import read_weights
from skysift.models.model import Model
from skysift.pipeline.settings import Settings
from skysift.shapes import damage_in
from skysift.training.adapt_recipe import (
    AdaptRecipe,
    changed,
    default_recipe,
    fitted,
    read_adapt_recipe,
)
from skysift.training.adapt_report import AdaptReport, Exam, Marks
from skysift.training.batches import Batches
from skysift.training.data import classes_in, read_labelled, read_splits
from skysift.training.pupil import Pupil
from skysift.training.run_folder import RunFolder
from skysift.training.start import trained_card
from skysift.training.train import digest, make_accelerator
from skysift.training.trainer import Lesson, Progress, Trainer
from skysift.vocabulary import normalise

_HELD_OUT = 0.15
_SPLITS_TRIED = 20
_SCORING = 0.12  # The share of the minutes for scoring before, and again after.
_SLACK = 0.02, 3.0  # The share and the seconds kept for saving, and for the last step.
_THRESHOLDS = 0.05, 0.6  # A few pictures can suggest any.

log = logging.getLogger(__name__)


def adapt(
    data: str | Path,
    out: str | Path,
    *,
    model: str | Path | None = None,
    method: str | None = None,
    val: str | Path | None = None,
    retain: str | Path | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    recipe: str | Path | AdaptRecipe | None = None,
    options: Mapping[str, Any] | None = None,
    score: bool = True,
    progress: Progress | None = None,
    started: float | None = None,
) -> AdaptReport:
    """Teach `model` the classes of `data`, or go on with the same run in `out`.

    `method` and `options` replace keys of the recipe's `[adapter]` table, and `steps` or `minutes`
    its budget. The minutes count from the call, or from the `time.monotonic()` in `started`.
    Without `val`, the dataset's own validation split is used, or else some sequences are held out.
    `retain` is a dataset to measure forgetting on. Without `score`, all pictures are trained on.
    """
    started = time.monotonic() if started is None else started
    if isinstance(recipe, str | Path):
        recipe = read_adapt_recipe(recipe)
    source = model or (recipe and recipe.model) or "auto"
    source = "starter" if source == "auto" else source
    base = open_model(source)
    if base.card.adaptation:
        raise UsageError(f"{base.name} is already adapted: adapt its base, on all the labels")
    tables = {"adapter": {**(options or {}), **({"method": method} if method else {})}}
    if steps is not None or minutes is not None:
        tables["budget"] = {"epochs": None, "steps": steps, "minutes": minutes}
    recipe = changed(recipe or default_recipe(base.card), **tables)
    if recipe.network.model_fields_set:
        raise UsageError("an adaptation keeps its base's network: leave [network] out")
    if not score and (val or retain):
        raise UsageError("val and retain are for scoring, which is turned off")

    dataset, tests = _read_data(data, val, retain, recipe, score)
    recipe = fitted(recipe, dataset, base.card)
    accelerator, folder = make_accelerator(), RunFolder(Path(out))
    identity = {
        "recipe": recipe.model_dump(exclude={"model"}, exclude_defaults=True),
        "base": base.checksum,
        "data": digest(dataset),
        "scored": sorted((name, digest(own)) for name, own in tests.items()),
        "processes": accelerator.num_processes,
    }
    # Scored as it is trained: on crops as `detect` tiles, or on whole pictures.
    view = Settings() if recipe.augment.crops else Settings(tile="off")
    view = replace(view, threshold=0.001, multi_label=True)
    exams = {name: Exam.of(own, view) for name, own in tests.items()}
    origin = Base.of(base, source, source in CATALOGUE, folder.path)
    with folder.claim(identity, accelerator.is_main_process):
        if source == "starter" and accelerator.is_main_process:
            # A later Skysift may ship other weights under this name.
            with replacing(folder.path / "base.safetensors") as copy:
                shutil.copyfile(STARTER, copy)
        run = _Run(base, origin, recipe, dataset, exams, folder, accelerator, started)
        return run.finish(progress)


def _read_data(
    data: str | Path,
    val: str | Path | None,
    retain: str | Path | None,
    recipe: AdaptRecipe,
    score: bool,
) -> tuple[Dataset, dict[str, Dataset]]:
    """What to train on, and what to score on by the prefix of its scores' names."""
    dataset, held_out = read_splits(data, val, recipe.text.prompts, own_val=score)
    tests = {"": held_out} if held_out else {}
    if score and not held_out:
        if parts := _spare(dataset):
            dataset, tests[""] = parts
        else:
            log.warning("Nothing is scored: no sequence can be spared. Name a validation set")
    if retain:
        tests["retain_"] = read_labelled(retain, "val", {})
    return dataset, tests


def _spare(dataset: Dataset) -> tuple[Dataset, Dataset] | None:
    """A split that leaves every class something to learn from, and has something to score."""
    several = len({sample.sequence for sample in dataset.samples}) > 1
    for seed in range(_SPLITS_TRIED if several else 0):
        kept, held = hold_out(dataset, _HELD_OUT, seed)
        if classes_in(kept) == classes_in(dataset) and classes_in(held):
            return kept, held
    return None


@dataclass
class _Run:
    base: Model
    origin: Base
    recipe: AdaptRecipe
    dataset: Dataset
    exams: dict[str, Exam]
    folder: RunFolder
    accelerator: Accelerator
    started: float

    def finish(self, progress: Progress | None) -> AdaptReport:
        folder, accelerator = self.folder, self.accelerator
        result, opening = folder.path / "report.json", folder.path / "before.json"
        if result.is_file() and folder.best.is_file():
            with damage_in(result):
                return AdaptReport.from_json(json.loads(result.read_bytes()), folder.path)
        pupil = self._pupil()
        batches = Batches(self.dataset, self.recipe, pupil.card.context)
        text = pupil.text(batches.prompts)
        if folder.load_state()[0].step and opening.is_file():
            with damage_in(opening, "the run cannot go on"):
                plan = json.loads(opening.read_bytes())
        else:
            plan = self._score_base(pupil)
            self._write(opening, plan)
        exams = {name: self.exams[name].first(x["images"]) for name, x in plan["marks"].items()}

        def validate(_: Accelerator) -> dict[str, float]:
            marks = self._mark(pupil, exams[""])
            return {"ap": marks.ap, "ap50": marks.ap50}

        save = partial(pupil.save, half=self.recipe.release.half)
        pictures = len(self.dataset.samples)
        lesson = Lesson(
            pupil.network, batches, text, pictures, save, validate if "" in exams else None
        )
        schedule = changed(self.recipe, budget={"minutes": plan["minutes"]})
        position = Trainer(lesson, schedule, folder, accelerator).run(progress)

        network, began = pupil.network, time.monotonic()
        network.load_state_dict(read_weights(folder.best), strict=False)
        network.eval()
        marks = {f"{name}before": Marks(**own) for name, own in plan["marks"].items()}
        marks |= {f"{name}after": self._mark(pupil, exam) for name, exam in exams.items()}
        fit = marks["after"].threshold if "after" in marks else None
        if (
            fit is not None
            and self.recipe.release.threshold is None
            and accelerator.is_main_process
        ):
            # Training shifts the scale of the scores, which the base's threshold was made for.
            pupil.card = replace(pupil.card, threshold=float(np.clip(fit, *_THRESHOLDS)))
            save(folder.best)
        report = AdaptReport(
            folder.path,
            self.recipe.adapter.method,
            self.base.name,
            self.base.checksum,
            network.added_parameters,
            sum(weight.numel() for weight in network.parameters() if weight.requires_grad),
            position.step,
            plan["seconds"] + position.seconds + time.monotonic() - began,
            pictures,
            **marks,
        )
        self._write(result, report.to_json())
        if accelerator.is_main_process:
            opening.unlink()
            folder.drop_state()
        return report

    def _pupil(self) -> Pupil:
        base, recipe, dataset = self.base, self.recipe, self.dataset
        adaptation = Adaptation(
            base=self.origin, options=recipe.adapter, window=recipe.augment.size
        )
        card = trained_card(base.card, recipe, dataset)
        sight = replace(base.card.sight, finest=card.sight.finest)
        card = replace(card, sight=sight, adaptation=adaptation.model_dump())
        network = base.load_network()
        torch.manual_seed(recipe.seed)
        pupil = Pupil(base, network, card)
        pupil.network.to(self.accelerator.device)
        return pupil

    def _score_base(self, pupil: Pupil) -> dict[str, Any]:
        """The base's marks on as many pictures as there is time for, and the minutes left."""
        minutes, accelerator = self.recipe.budget.minutes, self.accelerator
        network = self.base.load_network().to(accelerator.device) if self.exams else None
        marks, again = {}, 0.0
        for name, exam in self.exams.items():
            assert network is not None
            total, expected = len(exam.dataset.samples), 0.0
            if minutes:
                # Timed on the pupil: a base that knows none of the classes is not even run.
                pace = exam.pace(pupil.model(_prompts(exam)), pupil.network, accelerator)
                exam = exam.first(max(int(60 * minutes * _SCORING / len(self.exams) / pace), 1))
                expected = pace * len(exam.dataset.samples)
            if (count := len(exam.dataset.samples)) < total:
                log.info(
                    "There is time to score %d of %d images of %s", count, total, exam.dataset.title
                )
            exam.check()
            began = time.monotonic()
            marks[name] = asdict(exam.mark(self.base, network, accelerator))
            again += max(expected, time.monotonic() - began)
        spent, again = max(gather_object([(time.monotonic() - self.started, again)]))
        left = minutes and minutes * (1 - _SLACK[0]) - (spent + 1.2 * again + _SLACK[1]) / 60
        if left is not None and left <= 0:
            log.warning("Loading and scoring take all %g minutes, so one step is trained", minutes)
            left = 1e-6
        return {"marks": marks, "seconds": spent, "minutes": left}

    def _mark(self, pupil: Pupil, exam: Exam) -> Marks:
        return exam.mark(pupil.model(_prompts(exam)), pupil.network, self.accelerator)

    def _write(self, path: Path, content: dict[str, Any]) -> None:
        if self.accelerator.is_main_process:
            write_json(path, content)


def _prompts(exam: Exam) -> list[str]:
    return [normalise(prompt) for prompt in exam.dataset.prompts.values()]
