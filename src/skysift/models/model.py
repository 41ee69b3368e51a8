"""A model that has been found on disk, but whose weights are loaded only when needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from skysift.errors import UsageError
from skysift.files import remembered_sha256
from skysift.models import checkpoint
from skysift.models.card import Card
from skysift.models.embeddings import embed_prompts

if TYPE_CHECKING:
    from skysift.models.family import Network


@dataclass(frozen=True, eq=False)
class Model:
    """A card, the identity of the weights, and the way to load them."""

    name: str
    card: Card
    checksum: str
    load_network: Callable[[], "Network"]
    """Gives a new copy on the CPU, in evaluation mode."""
    stored: dict[str, np.ndarray] = field(default_factory=dict)
    """The embedding of each of the card's classes."""
    file: Path | None = None
    """Its checkpoint, if it is one of Skysift's own."""
    graphs: dict[str, Path] = field(default_factory=dict)
    """For a bundle, which has no network: its graph in each precision, `float` and `int8`."""
    plain_text: ClassVar[bool] = True
    """A prompt goes through the card's template and text encoder, and nothing else."""

    def embed(self, prompts: Sequence[str]) -> np.ndarray:
        """(prompts, width). The text encoder is loaded only for a prompt never seen before."""
        new = [prompt for prompt in prompts if prompt not in self.stored]
        fresh = dict(zip(new, self._encode(new), strict=True))
        return np.stack([fresh[p] if p in fresh else self.stored[p] for p in prompts])

    def _encode(self, prompts: Sequence[str]) -> list[np.ndarray]:
        sentences = [self.card.template.format(prompt) for prompt in prompts]
        return embed_prompts(self.card.text_encoder, sentences)


def open_checkpoint(path: Path, name: str) -> Model:
    """The model in one of Skysift's own checkpoints."""
    card = checkpoint.read_card(path)
    checksum = remembered_sha256(path)

    def load_network() -> "Network":
        from skysift.models.family import build_network

        network, weights = build_network(card), checkpoint.read_weights(path)
        # Otherwise a run that is still training could get new weights cached under the old name.
        if remembered_sha256(path) != checksum:
            raise UsageError(f"{path} changed after it was opened: load it again")
        try:
            network.load_state_dict(weights)
        except RuntimeError as error:
            raise UsageError(f"the weights in {path} do not fit its card: {error}") from error
        return network.eval()

    stored = dict(zip(card.classes, checkpoint.read_embeddings(path), strict=True))
    return Model(name, card, checksum, load_network, stored, path)
