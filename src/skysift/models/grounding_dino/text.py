"""Grounding DINO's text: BERT's features for each phrase, and the caption that they make.

No phrase attends to another in BERT, so each is encoded alone and cached like any embedding.
Its row has `SLOTS` tokens, each with its role in the last channel: the caption's opening, the
name's tokens, its full stop, the caption's closing, and padding.
"""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from skysift.errors import UsageError

SLOTS = 32
_WORD, _STOP, _OPENING, _CLOSING = 1, 2, 3, 4


class PhraseEncoder(nn.Module):
    """From the tokens of "[CLS] name . [SEP]" to a row."""

    most_tokens = SLOTS

    def __init__(self, bert: Any) -> None:
        super().__init__()
        self.bert = bert

    def forward(self, ids: Tensor, mask: Tensor, named: Tensor | None = None) -> Tensor:
        """Where `named` marks the name, the sentence's other words only colour it."""
        places = torch.arange(ids.shape[1], device=ids.device)
        last = mask.sum(1, keepdim=True) - 1
        phrase = (places > 0) & (places < last)
        sees = phrase[:, None] & phrase[..., None] | (places == places[:, None])
        hidden = self.bert(ids, sees[:, None], position_ids=(places - 1) * phrase).last_hidden_state
        roles = _WORD * (phrase if named is None else named).long()
        for role, place in ((_STOP, last - 1), (_OPENING, 0), (_CLOSING, last)):
            roles = roles.masked_fill(places == place, role)
        rows = []
        for features, own in zip(hidden.float(), roles, strict=True):
            row = torch.cat([features, own[:, None]], 1)[own > 0]
            if not 3 < len(row) <= SLOTS:
                raise UsageError(f"a prompt must be 1 to {SLOTS - 3} tokens, not {len(row) - 3}")
            rows.append(F.pad(row, (0, 0, 0, SLOTS - row.shape[0])).flatten())
        return torch.stack(rows)

    def blend(self, rows: Tensor) -> Tensor:
        """One row for several sentences about the same name."""
        return rows.mean(0)


def load_phrase_encoder(folder: Path) -> PhraseEncoder:
    from skysift.models.grounding_dino.weights import read_detector

    return PhraseEncoder(read_detector(folder).model.text_backbone)


class Caption(NamedTuple):
    """The tokens of "[CLS] name . name . [SEP]". Each field starts (batch, tokens)."""

    features: Tensor
    real: Tensor
    """False for padding, which only pictures with different prompts need."""
    owners: Tensor
    """The prompt that a token is a word of, or -1."""
    positions: Tensor
    """Within its phrase."""
    sees: Tensor
    """(batch, tokens, tokens): a token attends only to its own phrase."""


def caption(text: Tensor) -> Caption:
    """Join rows (batch, prompts, width) into one caption for each picture."""
    slots = text.reshape(text.shape[0], text.shape[1] * SLOTS, -1)
    places = torch.arange(slots.shape[1], device=text.device)
    roles, prompts = slots[:, :, -1].round().long(), places // SLOTS
    phrase = (roles == _WORD) | (roles == _STOP)
    first, last = prompts == 0, prompts == text.shape[1] - 1
    real = phrase | (roles == _OPENING) & first | (roles == _CLOSING) & last
    kept = real.long().sum(0).nonzero()[:, 0]
    slots, roles, phrase, real = (x.index_select(1, kept) for x in (slots, roles, phrase, real))
    prompts = kept // SLOTS
    together = (prompts == prompts[:, None]) & phrase[:, None] & phrase[:, :, None]
    owners = (prompts + 1) * (roles == _WORD).long() - 1
    positions = (kept - prompts * SLOTS - 1) * phrase.long()
    return Caption(slots[:, :, :-1], real, owners, positions, together | (kept == kept[:, None]))


def mean_by_prompt(words: Caption, prompts: int) -> Tensor:
    """(batch, tokens, prompts): the matrix that averages over each prompt's own tokens."""
    owned = (words.owners[:, :, None] == torch.arange(prompts, device=words.owners.device)).float()
    return owned / owned.sum(1, keepdim=True)
