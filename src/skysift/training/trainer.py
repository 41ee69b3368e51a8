"""The training loop, for every family, on one process or many."""

import math
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from pydantic import ValidationError
from torch import Tensor, nn

from skysift.errors import SkysiftError, UsageError
from skysift.models.family import Network, Targets, as_input
from skysift.training.average import Average
from skysift.training.batches import Batch, Batches
from skysift.training.curves import draw_curves
from skysift.training.interrupt import holding_interrupt
from skysift.training.optimiser import build_optimiser, follow_schedule
from skysift.training.recipe import Recipe, explain
from skysift.training.run_folder import Position, RunFolder

SAVE_EVERY = 120.0  # Seconds of work that a kill can cost.
_LOG_EVERY = 10  # Steps.

Progress = Callable[[float, dict[str, Any]], None]  # The share done, and the latest metrics.


@dataclass(frozen=True)
class Lesson:
    """What is trained, on what, and how the result is judged and kept."""

    network: Network
    """Its parameters that require a gradient are trained."""
    batches: Batches
    text: Tensor
    """The embeddings of `batches.prompts`."""
    pictures: int
    """The size of an epoch."""
    save: Callable[[Path], None]
    """Writes the network, as it is at that moment, as a model."""
    validate: Callable[[Accelerator], dict[str, float]] | None
    """Scores the network as it is at that moment. The result holds `ap`."""


class _Objective(nn.Module):
    """Puts the loss behind `forward`, the only method that distributed training wraps."""

    def __init__(self, network: Network, options: dict[str, Any]) -> None:
        super().__init__()
        self.network, self.options = network, options

    def forward(self, pixels: Tensor, text: Tensor, targets: Targets) -> dict[str, Tensor]:
        try:
            return self.network.loss(as_input(pixels), text, targets, self.options)
        except ValidationError as error:
            raise UsageError(f"recipe: {explain(error, ('loss',))}") from error


class Trainer:
    """Runs a recipe in a folder, going on from where an earlier process stopped."""

    def __init__(
        self, lesson: Lesson, recipe: Recipe, folder: RunFolder, accelerator: Accelerator
    ) -> None:
        self.lesson, self.recipe, self.folder = lesson, recipe, folder
        self.accelerator = accelerator
        settings, device = recipe.optimiser, accelerator.device
        self.half = _half_precision(device) if settings.precision == "auto" else None
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.half == torch.float16)
        network = lesson.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.objective = accelerator.prepare_model(_Objective(network, recipe.loss))
        self.optimiser = build_optimiser(network, settings, self.half == torch.bfloat16)
        self.average = Average(network, settings.average, settings.average_ramp)
        self.text = lesson.text.to(device)
        # Processes share a step's passes, so that a recipe keeps its meaning on more of them.
        self.passes = math.ceil(settings.accumulate / accelerator.num_processes)
        self.batches_per_step = self.passes * accelerator.num_processes
        self.steps = self._step_limit()
        self.position = self._resume()

    def run(self, report: Progress | None = None) -> Position:
        """Train until the budget is spent. Ctrl-C finishes the step and saves before it ends it."""
        position = self.position
        started, saved = time.monotonic() - position.seconds, position.seconds
        with (
            holding_interrupt() as interrupted,
            ThreadPoolExecutor(1) as ahead,
            ThreadPoolExecutor(os.cpu_count()) as workers,
        ):
            coming = ahead.submit(self._load, position.step, workers)
            while not position.finished:
                began = time.monotonic()
                batches = coming.result()
                waited = time.monotonic() - began
                coming = ahead.submit(self._load, position.step + 1, workers)
                try:
                    record = self._step(batches)
                except torch.OutOfMemoryError as error:
                    raise SkysiftError(
                        "the GPU is out of memory: lower optimiser.batch, and raise "
                        "optimiser.accumulate to match"
                    ) from error
                record["waiting"] = waited / (time.monotonic() - began)
                position.step += 1
                position.seconds = self._agree(time.monotonic() - started)
                done = self._done(position.step)
                position.finished = done >= 1

                due = math.floor(done * self.recipe.validations) > position.validations
                if validating := bool(due and self.lesson.validate):
                    position.validations = math.floor(done * self.recipe.validations)
                    record |= self._validate()
                record = {"step": position.step, "seconds": position.seconds, **record}
                stopping = self._agree(float(interrupted.is_set())) > 0
                saving = validating or position.finished or position.seconds - saved > SAVE_EVERY
                if self.accelerator.is_main_process:
                    if validating or position.finished or position.step % _LOG_EVERY == 0:
                        self.folder.log(record)
                    if saving or stopping:
                        self._save(record.get("ap"))
                    if report:
                        report(done, record)
                saved = position.seconds if saving else saved
                if stopping:
                    self.accelerator.wait_for_everyone()
                    raise KeyboardInterrupt
        self.accelerator.wait_for_everyone()
        return position

    def _load(self, step: int, workers: ThreadPoolExecutor) -> list[Batch]:
        """This process's batches for a step."""
        first = step * self.batches_per_step + self.accelerator.process_index * self.passes
        done = self._done(step)
        return [self.lesson.batches.make(first + n, done, workers) for n in range(self.passes)]

    def _step(self, batches: list[Batch]) -> dict[str, Any]:
        settings, device, step = self.recipe.optimiser, self.accelerator.device, self.position.step
        # Dropout then depends on the step alone, and there is no random state to store.
        torch.manual_seed(hash((self.recipe.seed, step, self.accelerator.process_index)))
        rate = follow_schedule(self.optimiser, settings, min(self._done(step + 0.5), 1))
        self.objective.train()
        losses: dict[str, Any] = {}
        for batch in batches:
            last = batch is batches[-1]
            with nullcontext() if last else self.accelerator.no_sync(self.objective):
                with torch.autocast(device.type, self.half, enabled=self.half is not None):
                    text = self.text[batch.prompts.to(device)]
                    terms = self.objective(batch.pixels.to(device), text, batch.targets.to(device))
                # The sum over all pictures of the step, which is what SGD recipes assume.
                loss = sum(terms.values()) * settings.batch * self.accelerator.num_processes
                self.scaler.scale(loss).backward()
            for name, term in terms.items():
                losses[name] = losses.get(name, 0) + term.detach() / len(batches)
        self.scaler.unscale_(self.optimiser)
        norm = nn.utils.clip_grad_norm_(self.objective.parameters(), settings.clip)
        losses = {name: self._agree(value) for name, value in losses.items()}
        total = sum(losses.values())
        # With a loss scaler, an overflowing gradient is routine and only skips the step.
        if not math.isfinite(total) or not (self.scaler.is_enabled() or norm.isfinite()):
            raise SkysiftError(
                f"the loss or its gradient is not a number at step {step + 1} ({losses}): lower "
                f"optimiser.rate. What was saved in {self.folder.path} is unchanged"
            )
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        self.average.update(step + 1)
        return {"rate": rate, "loss": total, **losses}

    def _agree(self, value: float | Tensor) -> float:
        """The mean over processes, so that all of them decide alike."""
        value = torch.as_tensor(value, device=self.accelerator.device)
        return float(self.accelerator.reduce(value, "mean"))

    def _done(self, step: float) -> float:
        minutes = self.recipe.budget.minutes or math.inf
        return min(max(step / self.steps, self.position.seconds / 60 / minutes), 1)

    def _step_limit(self) -> float:
        budget = self.recipe.budget
        if not (budget.epochs or budget.steps or budget.minutes):
            raise UsageError("the run needs a budget: epochs, steps or minutes")
        per_epoch = self.lesson.pictures / (self.recipe.optimiser.batch * self.batches_per_step)
        by_epochs = math.ceil(budget.epochs * per_epoch) if budget.epochs else math.inf
        return min(by_epochs, budget.steps or math.inf)

    def _validate(self) -> dict[str, float]:
        assert self.lesson.validate
        self.objective.eval()
        with self.average.applied():
            return self.lesson.validate(self.accelerator)

    def _save(self, ap: float | None) -> None:
        """The models first and the state last: a kill in between only repeats some steps."""
        position = self.position
        improved = ap is not None and (position.best_ap is None or ap >= position.best_ap)
        position.best_ap = ap if improved else position.best_ap
        with self.average.applied():
            self.lesson.save(self.folder.last)
            if improved or position.best_ap is None:
                self.lesson.save(self.folder.best)
        draw_curves(self.folder.metrics(), self.folder.curves)
        position.scaler = self.scaler.state_dict()
        state = {f"live/{name}": value for name, value in self.average.live.items()}
        state |= {f"average/{name}": value for name, value in self.average.tensors.items()}
        for index, slots in self.optimiser.state_dict()["state"].items():
            state |= {f"optimiser/{index}/{slot}": value for slot, value in slots.items()}
        self.folder.save_state(position, state)

    def _resume(self) -> Position:
        position, state = self.folder.load_state()
        if self.accelerator.is_main_process:
            self.folder.forget_after(position.step)
        if not state:
            return position
        self.average.load({name: state[f"live/{name}"] for name in self.average.live})
        for name, value in self.average.tensors.items():
            value.copy_(state[f"average/{name}"])
        weights = [weight for group in self.optimiser.param_groups for weight in group["params"]]
        slots: dict[int, dict[str, Tensor]] = {}
        for key, value in state.items():
            if key.startswith("optimiser/"):
                _, index, slot = key.split("/")
                # Fused optimisers need each slot laid out in memory as its weight is.
                laid_out = torch.empty_like(weights[int(index)]) if value.ndim else value.clone()
                slots.setdefault(int(index), {})[slot] = laid_out.copy_(value)
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": slots})
        if position.scaler:
            self.scaler.load_state_dict(position.scaler)
        return position


def _half_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that this hardware computes natively, if any."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else None
