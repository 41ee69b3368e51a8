"""A model while it is being adapted: its network, its prompts, and its checkpoint."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from skysift.adapters.network import Adapted
from skysift.adapters.options import METHODS
from skysift.adapters.prompting import Prompter, first_context
from skysift.models.adapted import Adaptation
from skysift.models.card import Card
from skysift.models.checkpoint import write_checkpoint
from skysift.models.family import Network
from skysift.models.model import Model


class Pupil:
    """Adds a method to `network`, which is `base`'s. `card` has the adaptation and the classes."""

    def __init__(self, base: Model, network: Network, card: Card) -> None:
        self._base, self.card = base, card
        adaptation = Adaptation.model_validate(card.adaptation)
        options, background, context = adaptation.options, None, None
        if METHODS[options.method].gate:
            with torch.no_grad():
                rows = torch.from_numpy(base.embed(options.background))
                background = network.anatomy().words(rows.to(next(network.parameters()).device))
        if METHODS[options.method].text:
            context = first_context(card, options)
        self.network = Adapted(network, options, adaptation.window, background, context).eval()

    def text(self, prompts: list[str]) -> Tensor:
        """What the network's loss takes for `prompts`."""
        if self.network.context is None:
            return torch.from_numpy(self._base.embed(prompts))
        self.network.prompter = self._prompter(prompts)
        return torch.arange(len(prompts))

    def _prompter(self, prompts: list[str]) -> Prompter:
        assert self.network.context is not None
        return Prompter(self.card, self.network.options, prompts, len(self.network.context))

    @torch.no_grad()
    def model(self, prompts: list[str]) -> Model:
        """The model as it is now, with the embeddings of `prompts` and of its own."""
        prompts = list(dict.fromkeys([*self.card.classes, *self.card.context, *prompts]))
        if self.network.context is None:
            rows = self._base.embed(prompts)
        else:
            rows = self._prompter(prompts)(self.network.context).cpu().numpy()
        return replace(self._base, card=self.card, stored=dict(zip(prompts, rows, strict=True)))

    def save(self, path: Path, half: bool = False) -> None:
        embeddings = self.model([]).embed(self.card.classes)
        write_checkpoint(path, self.card, self.network.trained_state(), embeddings, half=half)
