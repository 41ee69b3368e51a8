"""SemanticGate (DroneFINE's Algorithm 1 and equations 9 to 12): background words lower scores."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from skysift.adapters.options import AdapterOptions
from skysift.models.anatomy import Scorer

_ALPHA = 2.0  # The largest adjustment of a logit.
_OPEN = 4.0  # The protection gate's first bias.
_TEMPERATURE = 0.1


class SemanticGate(nn.Module):
    """`background` has a vector for each background word, as the scorers take them."""

    background: Tensor

    def __init__(self, background: Tensor, options: AdapterOptions, selects: bool) -> None:
        super().__init__()
        self.form, self.selects = options.gate_form, selects
        self.background = nn.Buffer(background.detach().clone())
        self.offsets = nn.Parameter(torch.zeros_like(background))
        # One entry each for protection, inhibition and the candidate adjustment.
        self.on_background = nn.Parameter(torch.zeros(options.gates))
        self.on_foreground = nn.Parameter(torch.zeros(options.gates))
        self.bias = nn.Parameter(torch.tensor([_OPEN, 0, 0][: options.gates]))
        self._words = len(background)
        self.seen: list[tuple[Any, ...]] | None = None
        """While it is a list, it collects the text for the loss."""

    def attach(self, scorer: Scorer) -> None:
        """Have `scorer` score the background words too, and gate its logits by them."""
        scorer.module.register_forward_pre_hook(self._add_background)
        scorer.module.register_forward_hook(partial(self._gate_output, scorer.output))

    def _add_background(self, _: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        features, text, *rest = arguments
        if self.seen is not None:
            self.seen.append((text, *rest))
        return features, self._with_background(text), *rest

    def _with_background(self, text: Tensor) -> Tensor:
        words = (self.background + self.offsets).to(text.dtype)
        return torch.cat([words.expand(text.shape[0], -1, -1), text], 1)

    def _gate_output(self, place: int, _: nn.Module, __: Any, output: tuple[Any, ...]) -> Any:
        logits = output[place].float()
        gated = self(logits[:, :, self._words :], logits[:, :, : self._words])
        return *output[:place], gated, *output[place + 1 :]

    def forward(self, scores: Tensor, background: Tensor) -> Tensor:
        """Adjust `scores` (batch, places, text) by those of the `background` words."""
        # A final score is gated by itself alone, or asking for one word would change another's.
        own = scores.amax(2, keepdim=True) if self.selects else scores
        behind = background.amax(2, keepdim=True)
        protection, *others = (
            self.on_foreground[n] * own + (self.on_background[n] * behind + self.bias[n])
            for n in range(len(self.bias))
        )
        # Measured from where the gate starts, so that an untrained one changes no score.
        start = scores.new_tensor(_OPEN)
        if self.form == "log":
            kept = scores + (F.softplus(-start) - F.softplus(-protection))
        else:
            kept = scores * (protection.sigmoid() / (1 if self.selects else start.sigmoid()))
        if not others:
            return kept
        inhibition, candidate = others
        return kept + _ALPHA * candidate.tanh() * inhibition.sigmoid()

    def loss(self) -> Tensor:
        """Eq. 12, on the text of the last forward pass."""
        assert self.seen
        text, *rest = self.seen[0]
        owners = rest[0] if rest else None
        if owners is None:
            owners = torch.arange(text.shape[1], device=text.device)
        owners = owners.expand(len(text), -1)
        behind = owners.max() + 1 + torch.arange(self._words, device=text.device)
        owners = torch.cat([behind.expand(len(text), -1), owners], 1)
        return token_contrast(self._with_background(text.float()), owners)


def token_contrast(tokens: Tensor, owners: Tensor) -> Tensor:
    """InfoNCE that draws the tokens of one phrase together. An owner of -1 is no phrase."""
    with torch.autocast(tokens.device.type, enabled=False):
        unit, words = F.normalize(tokens, dim=2), owners >= 0
        likeness = (unit @ unit.transpose(1, 2) / _TEMPERATURE).masked_fill(~words[:, None], -1e4)
        same = owners[:, None] == owners[..., None]
        return -((likeness.log_softmax(2) * same).sum(2) / same.sum(2))[words].mean()
