"""The recipe of an adaptation: a training recipe, and the method with its switches."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from skysift.adapters.options import METHODS, AdapterOptions
from skysift.adapters.words import clash, read_words
from skysift.datasets.dataset import Dataset
from skysift.errors import UsageError
from skysift.models.card import Card, Sight
from skysift.pipeline.settings import Settings
from skysift.pipeline.tiling import plan
from skysift.training.recipe import Augment, Recipe, explain, read_recipe
from skysift.vocabulary import normalise

_CROP_SIDES = 256, 640


# Depending on its cache, mypy does not see that frozen is inherited.
class AdaptRecipe(Recipe):  # type: ignore[misc, unused-ignore]
    """A whole adaptation. Its `budget.minutes` covers loading and scoring too."""

    adapter: AdapterOptions = AdapterOptions()


def read_adapt_recipe(source: str | Path) -> AdaptRecipe:
    recipe = read_recipe(source, AdaptRecipe)
    assert isinstance(recipe, AdaptRecipe)
    return recipe


def default_recipe(card: Card) -> AdaptRecipe:
    """Each family has one."""
    return read_adapt_recipe(f"adapt-{card.family.replace('_', '-')}")


def changed(recipe: AdaptRecipe, **tables: Mapping[str, Any]) -> AdaptRecipe:
    """`recipe` with other values for some keys of its tables."""
    content = recipe.model_dump(exclude_unset=True)
    content |= {name: {**content.get(name, {}), **keys} for name, keys in tables.items()}
    try:
        recipe = AdaptRecipe.model_validate(content)
    except ValidationError as error:
        raise UsageError(explain(error)) from error
    if (method := recipe.adapter.method) not in METHODS:
        raise UsageError(f"method must be one of {', '.join(METHODS)}, but is {method!r}")
    return recipe


def fitted(recipe: AdaptRecipe, dataset: Dataset, card: Card) -> AdaptRecipe:
    """`recipe` with all that depends on the data and the model spelled out."""
    options, words = recipe.adapter, []
    if METHODS[options.method].gate:
        words = [
            w for w in read_words(options.background) if not clash(w, dataset.prompts.values())
        ]
        if not words:
            raise UsageError("every background word is also one of the classes")
    hierarchy = {normalise(prompt): kin for prompt, kin in options.hierarchy.items()}
    adapter = {"background": words, "hierarchy": hierarchy}
    return changed(recipe, adapter=adapter, augment=_view(recipe.augment, dataset, card.sight))


def _view(augment: Augment, dataset: Dataset, sight: Sight) -> dict[str, Any]:
    """Crops at the scale that `detect` will use, and large enough for most of each class."""
    sized = "size" in augment.model_fields_set
    if sight.fixed and sized and augment.size != sight.tile:
        raise UsageError(f"augment.size must be {sight.tile} for this model, or left out")
    view: dict[str, Any] = {"size": sight.tile} if sight.fixed else {}
    if not augment.crops:
        return view
    samples = dataset.samples
    zoom = float(np.median([plan(s.width, s.height, sight, Settings())[0].scale for s in samples]))
    view["scale"] = tuple(round(zoom * end, 4) for end in augment.scale)
    if not sight.fixed and not sized:
        boxes = np.concatenate([s.boxes[~s.crowd] for s in samples])
        classes = np.concatenate([s.classes[~s.crowd] for s in samples])
        sides = zoom * (boxes[:, 2:] - boxes[:, :2]).max(1)
        largest = max(np.median(sides[classes == index]) for index in np.unique(classes))
        view["size"] = int(np.clip(math.ceil(largest / 32) * 32, *_CROP_SIDES))
    return view
