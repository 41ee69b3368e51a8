"""All that a quick trial changes: stand-ins for the inputs, smaller pictures, and one step."""

import math
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

from skysift.files import cache_folder, fingerprint, sha256
from skysift.models.text import quiet_transformers
from skysift.models.yolo_world.design import describe
from skysift.reproduction import tiny
from skysift.reproduction.corpora import CORPORA
from skysift.reproduction.tables import Benchmark
from skysift.training.adapt_recipe import AdaptRecipe, changed

_SHRINK = 21  # Brings the papers' 1,344 pixels to 64, the least that a model is fed.
_PICTURES = 2


def stand_ins() -> tuple[dict[str, Path], dict[str, Path]]:
    """The datasets and the models by name. They are made once, and kept in the cache."""
    makers = [sha256(Path(file)) for file in (__file__, tiny.__file__)]
    home = cache_folder().resolve() / "stand-ins" / fingerprint(makers, CORPORA)
    models = {
        "yolo-world-v2-s": home / "yolo-world",
        "grounding-dino-t": home / "four-levels",
        "grounding-dino-b": home / "four-levels",
        "grounding-dino-l": home / "five-levels",
    }
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / ".lock"):
        if not (home / "whole").exists():
            _make(home)
            (home / "whole").touch()
    return {name: home / name for name in CORPORA}, models


def small_recipe(recipe: AdaptRecipe) -> AdaptRecipe:
    return changed(
        recipe,
        budget={"epochs": None, "steps": 1},
        optimiser={"batch": _PICTURES, "accumulate": 1, "precision": "float"},
        augment={"size": _small(recipe.augment.size)},
    )


def small_benchmark(benchmark: Benchmark) -> Benchmark:
    sizes = {"size": _small(benchmark.size), "shape": tuple(map(_small, benchmark.shape))}
    return benchmark.model_copy(update=sizes)


def _small(side: int) -> int:
    return 32 * max(math.ceil(side / _SHRINK / 32), 2)


def _make(home: Path) -> None:
    random = np.random.default_rng(0)
    for name, corpus in CORPORA.items():
        colours = {prompt: random.integers(256, size=3).tolist() for prompt in corpus.prompts}
        for seed, split in enumerate(corpus.images):
            folder = home / name / f"drawn-{name}-{split}"
            tiny.squares(folder, colours, _PICTURES, unlabelled=0, seed=seed)
    with quiet_transformers(home):
        encoder = tiny.text_encoder(home / "text")
        tiny.grounding_dino(home / "four-levels")
        tiny.grounding_dino(home / "five-levels", stages=(1, 2, 3, 4))
    card = describe("n", text_encoder=str(encoder), text_width=tiny.TOWER["hidden_size"])
    tiny.yolo_world(home / "yolo-world", card, torch.rand(4, 3, 96, 96))
