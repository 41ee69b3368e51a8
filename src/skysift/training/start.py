"""The network that a whole-network run starts from, and the card of what it becomes."""

import logging
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import torch

from skysift.datasets.dataset import Dataset
from skysift.datasets.prompts import default_prompt
from skysift.errors import UsageError
from skysift.models.card import Card, Sight
from skysift.models.catalogue import open_model
from skysift.models.embeddings import embed_prompts
from skysift.models.family import Network, as_input, build_network
from skysift.models.model import Model
from skysift.models.yolo_world.conversion import fit_pinwheels
from skysift.models.yolo_world.design import describe, pinwheel_layers
from skysift.models.yolo_world.network import YoloWorld
from skysift.training.batches import Batches, class_prompts
from skysift.training.recipe import Recipe
from skysift.vocabulary import normalise

# A model trained on crops sees pictures at their own resolution, and nothing larger than a crop.
_CROP_SIGHT = Sight(size=1024, tile=2112, overlap=96)
_FITTING_PIXELS = 16_000_000  # Enough cells at stride 32 to fit the widest PConv.
_MOST_BATCHES = 16

log = logging.getLogger(__name__)


def starting_model(recipe: Recipe, prompts: list[str]) -> Model:
    """The recipe's `model`, or else its `[network]` with seeded random weights."""
    design = recipe.network
    if recipe.model is not None:
        model = open_model(recipe.model)
        if model.card.adaptation:
            base = model.card.adaptation["base"]["source"]
            raise UsageError(f"{model.name} is an adaptation: train its base, {base}, instead")
        return model
    if design.scale is None:
        raise UsageError("the recipe needs a model to start from, or network.scale")
    width = len(embed_prompts(design.text_encoder, prompts)[0])
    card = describe(
        design.scale, design.pinwheel or (), text_encoder=design.text_encoder, text_width=width
    )
    # From random weights, it learns nothing of any word outside its classes.
    card = replace(card, closed=True, threshold=0.25)

    def load_network() -> Network:
        torch.manual_seed(recipe.seed)
        return build_network(card).eval()

    return Model("random weights", card, "", load_network)


def starting_network(
    start: Model, card: Card, recipe: Recipe, batches: Batches, text: torch.Tensor
) -> Network:
    """The network of `card` with the weights of `start`, and new PConv layers fitted to them."""
    plain = start.load_network()
    if card.config == start.card.config:
        return plain
    torch.manual_seed(recipe.seed)
    network = build_network(card).eval()
    network.load_state_dict(plain.state_dict(), strict=False)
    if recipe.network.pinwheel_start == "fitted":
        assert isinstance(network, YoloWorld) and isinstance(plain, YoloWorld)
        count = math.ceil(_FITTING_PIXELS / recipe.optimiser.batch / recipe.augment.size**2)
        with ThreadPoolExecutor() as workers:
            drawn = [
                batches.make(number, 0, workers) for number in range(min(count, _MOST_BATCHES))
            ]
        fit_pinwheels(network, plain, [(as_input(b.pixels), text[b.prompts]) for b in drawn])
    return network


def trained_card(card: Card, recipe: Recipe, dataset: Dataset) -> Card:
    """`card` after training on `dataset`."""
    release, classes = recipe.release, class_prompts(dataset)
    inherited = {word: terms for word, terms in card.aliases.items() if set(terms) <= set(classes)}
    given = {normalise(word): list(map(normalise, row)) for word, row in release.aliases.items()}
    # A shipped recipe may be run on data with other classes than its aliases name.
    aliases = inherited | {
        word: terms for word, terms in given.items() if set(terms) <= set(classes)
    }
    # A class is also asked for as the labels spell it, which its prompt may not.
    aliases |= {
        spelling: [normalise(prompt)]
        for name, prompt in dataset.prompts.items()
        for spelling in (normalise(name), default_prompt(name))
        if spelling not in classes
    }
    synonyms = {normalise(prompt) for prompt in recipe.text.synonyms}
    if unused := sorted(given.keys() - aliases.keys() | synonyms - set(classes)):
        log.warning("The recipe's words for %s fit no class of this dataset.", ", ".join(unused))
    chosen = release.model_dump(include={"licence", "threshold", "nms_iou"}, exclude_none=True)
    sight = _CROP_SIGHT if recipe.augment.crops and not card.sight.fixed else card.sight
    fits_in_one_pass = len(classes) <= recipe.text.per_picture
    return replace(
        card,
        config=_config(card, recipe),
        classes=classes,
        ranges=None,  # They were measured on other weights.
        int8_by_default=False,
        aliases=aliases,
        # With all its classes always in view, one word's result never depends on the others.
        context=(classes if fits_in_one_pass else []) if card.closed else card.context,
        sight=replace(sight, finest=release.finest),
        **chosen,
    )


def _config(card: Card, recipe: Recipe) -> dict[str, Any]:
    """The starting network's description, with the recipe's PConv layers."""
    if recipe.network.pinwheel is None:
        return card.config
    if card.family != "yolo_world":
        raise UsageError(f"network.pinwheel needs a YOLO-World model, but this is {card.family}")
    layers = pinwheel_layers(recipe.network.pinwheel)
    if lost := [name for name in card.config["pinwheel"] if name not in layers]:
        raise UsageError(f"the model has PConv at {', '.join(lost)}, which the recipe leaves out")
    return {**card.config, "pinwheel": layers}
