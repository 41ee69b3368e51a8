"""What the work needs and roughly how long it takes, said before any of it is done."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from accelerate import Accelerator

from skysift.datasets.dataset import Dataset
from skysift.models.catalogue import CATALOGUE, is_on_disk
from skysift.reproduction.corpora import is_published, published_size, title_of
from skysift.reproduction.tables import papers
from skysift.reproduction.work import Part, Task

# GFLOPs of a forward pass for each million pixels. tests/reproduction/test_needs.py counts them.
_GFLOPS = {
    "yolo-world-v2-s": 80,
    "grounding-dino-t": 600,
    "grounding-dino-b": 1000,
    "grounding-dino-l": 2900,
}
_TRAINING_PASSES = 3  # The backward pass costs about two forward ones.
_GPU_RATE, _THREAD_RATE = 10_000, 100  # GFLOPs a second. Assumed, not measured.


def describe_work(tasks: Sequence[Task], finished: int) -> list[str]:
    trainings = sum(task.recipe is not None for task in tasks)
    measurements = sum(len(task.measurements) for task in tasks)
    return [f"Models to train: {trainings}. Measurements: {measurements}. Runs done: {finished}."]


def describe_needs(
    parts: Sequence[Part],
    datasets: Mapping[Part, Dataset],
    models: Sequence[str],
    given: Mapping[str, str | Path],
) -> list[str]:
    lines = []
    for part in parts:
        state = f"missing, give --{part.dataset} PATH"
        if part in datasets:
            images = len(datasets[part].samples)
            whole = is_published(part, images)
            state = f"{images:,} images" + ("" if whole else f", not {published_size(part):,}")
        lines.append(f"Needs {title_of(part)}: {state}")
    for name in models:
        entry = CATALOGUE[name]
        state = "on disk" if is_on_disk(name) else f"a download of about {entry.megabytes} MB"
        lines.append(f"Needs {name} ({entry.licence}): {given.get(name, state)}")
    return lines


def describe_time(
    tasks: Sequence[Task], datasets: Mapping[Part, Dataset], accelerator: Accelerator
) -> list[str]:
    work = sum(gigaflops(task, datasets) for task in tasks)
    if accelerator.device.type == "cpu":
        count = torch.get_num_threads() * accelerator.num_processes
        rate, device = _THREAD_RATE, "CPU thread"
    else:
        count, rate, device = accelerator.num_processes, _GPU_RATE, "GPU"
    here = f"{_duration(work / rate / count)} on {count} {device}{'s' * (count > 1)}"
    elsewhere = f", or {_duration(work / _GPU_RATE)} on one GPU" if rate != _GPU_RATE else ""
    return [
        f"Takes roughly {here}{elsewhere}.",
        f"That is arithmetic, not a measurement: {work / 1000:,.0f} TFLOP, at an assumed "
        f"{_GPU_RATE / 1000:g} TFLOP/s a GPU and {_THREAD_RATE / 1000:g} a CPU thread. "
        "A training that was interrupted is counted whole.",
    ]


def gigaflops(task: Task, datasets: Mapping[Part, Dataset]) -> float:
    """Of training and scoring. A dataset that is not at hand is taken at its published size."""

    def images(dataset: str, split: str) -> int:
        part = Part(dataset, split)
        return len(datasets[part].samples) if part in datasets else published_size(part)

    pixels = 0.0
    if (recipe := task.recipe) and (data := task.run.trained_on):
        passes = _TRAINING_PASSES * (recipe.budget.epochs or 0) * images(data, "train")
        pixels += (passes + recipe.validations * images(data, "val")) * recipe.augment.size**2
    for kind, on in task.measurements:
        width, height = papers()[task.run.paper].benchmarks[on].shape
        pixels += width * height * images(on, "val") * (kind == "score")
    return pixels / 1e6 * _GFLOPS[task.model]


def _duration(seconds: float) -> str:
    """To two digits at most, which is already more than is known."""
    units = ("years", 365 * 86_400), ("days", 86_400), ("hours", 3_600), ("minutes", 60)
    for unit, length in units:
        if seconds >= 2 * length:
            return f"{float(f'{round(seconds / length):.2g}'):.0f} {unit}"
    return "a minute or two"
