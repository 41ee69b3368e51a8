"""Running the papers' tables: check, say what it takes, train, measure and report."""

import gc
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from accelerate import Accelerator

from skysift.datasets.dataset import Dataset
from skysift.errors import UsageError
from skysift.evaluation.run import evaluate
from skysift.files import fingerprint, holding
from skysift.models.catalogue import open_model
from skysift.reproduction.corpora import CORPORA, read_part, title_of
from skysift.reproduction.ledger import Ledger
from skysift.reproduction.measure import Bench
from skysift.reproduction.needs import describe_needs, describe_time, describe_work
from skysift.reproduction.quick import small_benchmark, small_recipe, stand_ins
from skysift.reproduction.report import NO_REPRODUCTION, Reproduction, report
from skysift.reproduction.tables import Measurement, choose_tables, papers
from skysift.reproduction.work import Part, Submission, Task, submissions_for, tasks_for
from skysift.training.adapt import adapt
from skysift.training.adapt_recipe import AdaptRecipe
from skysift.training.run_folder import RunFolder
from skysift.training.train import digest, make_accelerator, train

Paths: TypeAlias = Mapping[str, str | Path]
Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with a stage's name, how much of it is done, and its total."""

_TIMED_PASSES = 50

log = logging.getLogger(__name__)


def reproduce(
    table: str,
    out: str | Path | None = None,
    *,
    datasets: Paths | None = None,
    models: Paths | None = None,
    predictions: Paths | None = None,
    rows: Iterable[str] = (),
    quick: bool = False,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> Reproduction:
    """Run a table, a paper or `all`, or go on with it in `out`.

    `datasets` has the paths of `coco`, `visdrone` and `uavdt`, and `models` those of released
    models that should not be downloaded. `predictions` has a file for each quoted row that is to
    be scored, by its label. With `rows`, only the rows with those labels are run. A `dry_run`
    stops at the result's `plan`, and needs neither `out` nor the datasets.
    """
    tables, folder = choose_tables(table), None if out is None else Path(out)
    tasks, submissions = tasks_for(tables, rows), submissions_for(tables, predictions or {})
    paths, weights = datasets or {}, models or {}
    if folder is None and not dry_run:
        raise UsageError("give --out, the folder for the models and results")
    _check_names(paths, weights, quick)
    ledger = Ledger.read(folder, quick)
    left = [rest for task in tasks if (rest := ledger.left_of(task, folder))]
    if quick:
        paths, weights = stand_ins()

    # What is given is read even if its runs are done, to refuse it if they came from other data.
    data = {
        part: read_part(part, paths[part.dataset])
        for part in _parts(tasks, submissions)
        if part.dataset in paths
    }
    needed, bases = _parts(left, submissions), sorted({task.model for task in left})
    accelerator = make_accelerator()
    plan = describe_work(left, len(tasks) - len(left))
    if quick:
        plan += [NO_REPRODUCTION, "It needs nothing, and takes a minute or two at most."]
    elif needed or left:
        plan += describe_needs(needed, data, bases, weights) + describe_time(
            left, data, accelerator
        )
    inputs = {f"dataset {title_of(part)}": digest(own) for part, own in data.items()}
    inputs |= {f"recipe for {task.run.name}": _method(task) for task in tasks}
    ledger.admit(inputs)
    if dry_run or folder is None:
        return report(tables, ledger, plan)

    if accelerator.is_main_process:
        log.info("%s", "\n".join(plan))
    if missing := sorted({f"--{part.dataset}" for part in needed if part not in data}):
        raise UsageError(f"{table} needs datasets: give {', '.join(missing)}, or try --quick")
    for name in sorted({*bases, *(task.model for task in tasks if task.model in weights)}):
        model = open_model(weights.get(name, name))
        model.embed(["car"])  # The text encoder may be a download of its own.
        inputs[f"model for {name}"] = model.checksum
    scores = {each.name: _score_file(each, data[each.part]) for each in submissions}

    with holding(folder) if accelerator.is_main_process else nullcontext():
        ledger = Ledger.read(folder, quick)  # Another job may have held the folder until now.
        ledger.admit(inputs)
        ledger.tables = sorted({*ledger.tables, *(each.name for each in tables)})
        ledger.images |= {str(part): len(own.samples) for part, own in data.items()}
        ledger.own_weights = sorted({*ledger.own_weights, *(weights.keys() & bases)})
        ledger.predictions |= scores
        accelerator.wait_for_everyone()  # All have read the ledger before it changes.
        runner = _Runner(folder, ledger, paths, data, weights, accelerator, progress)
        runner.run([rest for task in left if (rest := ledger.left_of(task, folder))])
    return report(tables, ledger, plan)


def _check_names(paths: Paths, weights: Paths, quick: bool) -> None:
    if quick and (paths or weights):
        raise UsageError("--quick makes its own datasets and models: give none")
    bases = {task.model for task in tasks_for(choose_tables())} if weights else set()
    for kind, given, known in (("dataset", paths, set(CORPORA)), ("model", weights, bases)):
        if unknown := given.keys() - known:
            names = ", ".join(sorted(known))
            raise UsageError(f"the papers use no {kind} {min(unknown)!r}, only {names}")


def _parts(tasks: Sequence[Task], submissions: Sequence[Submission]) -> list[Part]:
    return sorted({each.part for each in submissions}.union(*(task.parts() for task in tasks)))


def _method(task: Task) -> str:
    """Changes if a later Skysift would train or measure this run otherwise."""
    benchmarks = {
        name: own.model_dump() for name, own in papers()[task.run.paper].benchmarks.items()
    }
    return fingerprint(task.recipe and task.recipe.model_dump(exclude_defaults=True), benchmarks)


def _score_file(submission: Submission, dataset: Dataset) -> dict[str, Any]:
    evaluation = evaluate(dataset, predictions=submission.path)
    for warning in evaluation.warnings:
        log.warning("%s: %s", submission.path, warning)
    described = {"file": str(submission.path), "warnings": evaluation.warnings}
    return evaluation.score.to_json() | described


@dataclass
class _Runner:
    """Under `torchrun` every process takes every step, and the first one writes."""

    folder: Path
    ledger: Ledger
    paths: Paths
    data: Mapping[Part, Dataset]
    weights: Paths
    accelerator: Accelerator
    progress: Progress | None

    def run(self, tasks: Sequence[Task]) -> None:
        self._save()
        for number, task in enumerate(tasks, 1):
            if self.accelerator.is_main_process:
                log.info("Run %d of %d: %s", number, len(tasks), task.run.name)
            base, own = self.weights.get(task.model, task.model), self.folder / task.run.name
            if task.recipe:
                self._train(task, task.recipe, base, own)
            done = self.ledger.runs.setdefault(task.run.name, {})
            self._save()
            if self.accelerator.is_main_process:
                RunFolder(own).drop_state()  # The ledger now says that it is trained.
            bench = Bench(open_model(own if task.run.trained_on else base), self.accelerator)
            for measurement in task.measurements:
                done[measurement.name] = self._measure(task, measurement, bench)
                self._save()
            del bench
            if not self.ledger.quick:
                gc.collect()  # Hooks can tie a network into cycles, which keep it on the GPU.

    def _train(self, task: Task, recipe: AdaptRecipe, base: str | Path, out: Path) -> None:
        def progress(done: float, record: dict[str, Any]) -> None:
            self._tell(f"Training {task.run.name}", record["step"], round(record["step"] / done))

        assert task.run.trained_on
        data = self.paths[task.run.trained_on]
        recipe = small_recipe(recipe) if self.ledger.quick else recipe
        if papers()[task.run.paper].command == "train":
            train(recipe, data, out, model=base, progress=progress)
        else:
            adapt(data, out, model=base, recipe=recipe, score=False, progress=progress)
        self.accelerator.wait_for_everyone()

    def _measure(self, task: Task, measurement: Measurement, bench: Bench) -> dict[str, Any]:
        (kind, on), quick = measurement, self.ledger.quick
        benchmark, prompts = papers()[task.run.paper].benchmarks[on], list(CORPORA[on].prompts)
        benchmark = small_benchmark(benchmark) if quick else benchmark
        if kind == "score":
            progress = partial(self._tell, f"Scoring {task.run.name} on {on}")
            return bench.score(benchmark, self.data[Part(on, "val")], progress)
        if kind == "cost":
            return bench.cost(benchmark, len(prompts))
        if kind == "speed":
            return bench.speed(benchmark, prompts, 1 if quick else _TIMED_PASSES)
        return bench.adapter

    def _tell(self, stage: str, done: int, total: int) -> None:
        if self.progress and self.accelerator.is_main_process:
            self.progress(stage, done, total)

    def _save(self) -> None:
        if self.accelerator.is_main_process:
            self.ledger.write(self.folder)
            asked = [table for table in choose_tables() if table.name in self.ledger.tables]
            report(asked, self.ledger).write(self.folder)
