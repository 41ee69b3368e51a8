"""Batches of pictures with their prompts and targets."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from skysift.datasets.dataset import Dataset
from skysift.models.family import Targets
from skysift.training.canvas import Canvas
from skysift.training.recipe import Recipe
from skysift.training.sampling import Sampler
from skysift.vocabulary import normalise


@dataclass(frozen=True)
class Batch:
    """The input of one forward pass."""

    pixels: Tensor
    """(batch, height, width, 3) uint8."""
    prompts: Tensor
    """(batch or 1, n) rows of `Batches.prompts`."""
    targets: Targets


def class_prompts(dataset: Dataset) -> list[str]:
    """The dataset's distinct prompts. Classes that share one are learned as one."""
    return list(dict.fromkeys(normalise(dataset.prompts[name]) for name in dataset.classes))


class Batches:
    """Numbered batches, so that a resumed run sees just what an unbroken one would."""

    def __init__(self, dataset: Dataset, recipe: Recipe, context: Sequence[str] = ()) -> None:
        self._recipe = recipe
        self._sampler = Sampler(dataset, recipe.augment, recipe.seed)
        classes = class_prompts(dataset)
        self._class_of = np.array(
            [classes.index(normalise(dataset.prompts[name])) for name in dataset.classes]
        )
        synonyms = {normalise(key): words for key, words in recipe.text.synonyms.items()}
        wordings = [[name, *map(normalise, synonyms.get(name, []))] for name in classes]
        padding = [prompt for prompt in context if prompt not in classes]
        self.prompts = list(dict.fromkeys([*classes, *padding, *(w for x in wordings for w in x)]))
        row = {prompt: index for index, prompt in enumerate(self.prompts)}
        self._wordings = [[row[word] for word in words] for words in wordings]
        self._padding = [row[prompt] for prompt in padding]
        self._shared = not synonyms and len(classes) <= recipe.text.per_picture

    def make(self, number: int, progress: float, workers: Executor) -> Batch:
        """Batch `number` of the run, of which the share `progress` is done."""
        size = self._recipe.optimiser.batch
        numbers = range(number * size, (number + 1) * size)
        canvases = list(workers.map(lambda n: self._sampler.draw(n, progress), numbers))
        classes = [self._class_of[canvas.classes] for canvas in canvases]
        prompts = [list(range(len(self.prompts)))]
        if not self._shared:
            prompts, classes = self._choose_text(classes, number)
        pixels = torch.from_numpy(np.stack([canvas.pixels for canvas in canvases]))
        return Batch(pixels, torch.tensor(prompts), _targets(canvases, classes))

    def _choose_text(
        self, classes: list[np.ndarray], number: int
    ) -> tuple[list[list[int]], list[np.ndarray]]:
        """Each picture's own classes and random others, shuffled, each in a random wording."""
        random = np.random.default_rng([self._recipe.seed, 2, number])
        total = len(self._wordings)
        count = max(min(total, self._recipe.text.per_picture), *(len(set(c)) for c in classes))
        prompts, columns = [], []
        for present in classes:
            priority = random.random(total)
            priority[present] -= 1
            chosen = random.permutation(priority.argsort()[:count])
            prompts.append([int(random.choice(self._wordings[c])) for c in chosen] + self._padding)
            columns.append((present[:, None] == chosen).argmax(1))
        return prompts, columns


def _targets(canvases: list[Canvas], classes: list[np.ndarray]) -> Targets:
    def joined(parts: list[np.ndarray]) -> tuple[Tensor, Tensor]:
        owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        return torch.from_numpy(np.concatenate(parts)).float(), torch.from_numpy(owners)

    boxes, pictures = joined([canvas.boxes for canvas in canvases])
    ignored = joined([canvas.ignored for canvas in canvases])
    return Targets(boxes, torch.from_numpy(np.concatenate(classes)), pictures, *ignored)
