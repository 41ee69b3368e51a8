"""The text-side methods: CoOp (Zhou et al., 2022) and SHiNe (Liu et al., 2024).

Both put learned vectors before each name. SHiNe also averages sentences about the name's kin.
"""

from collections.abc import Sequence
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from skysift.adapters.options import METHODS, AdapterOptions, Kin
from skysift.errors import UsageError
from skysift.models.card import Card
from skysift.models.text import load_encoder

HIERARCHY = {
    "pedestrian": Kin(kinds=["walker", "jogger"], parents=["person"]),
    "people": Kin(kinds=["rider", "passenger"], parents=["person"]),
    "bicycle": Kin(kinds=["road bike", "city bike"], parents=["vehicle"]),
    "car": Kin(kinds=["sedan", "taxi"], parents=["vehicle"]),
    "van": Kin(kinds=["minivan", "camper"], parents=["vehicle"]),
    "truck": Kin(kinds=["pickup", "tanker"], parents=["vehicle"]),
    "tricycle": Kin(kinds=["cart"], parents=["vehicle"]),
    "awning tricycle": Kin(kinds=["cab"], parents=["vehicle"]),
    "bus": Kin(kinds=["coach", "shuttle"], parents=["vehicle"]),
    "motorcycle": Kin(kinds=["scooter", "moped"], parents=["vehicle"]),
}


def first_context(card: Card, options: AdapterOptions) -> Tensor:
    """Small random vectors, ending in the words that the model's own template starts with."""
    tokenizer, encoder, _ = load_encoder(card.text_encoder)
    count = options.shine_tokens if METHODS[options.method].text == "shine" else options.coop_tokens
    table = _word_table(encoder).weight.detach().cpu()
    opening = tokenizer.encode(card.template.partition("{}")[0], add_special_tokens=False)
    return torch.cat([0.02 * torch.randn(count, table.shape[1]), table[opening]])[-count:]


def _word_table(encoder: nn.Module) -> nn.Embedding:
    return next(module for module in encoder.modules() if isinstance(module, nn.Embedding))


class Prompter:
    """Embeds `prompts` under any context, with a gradient that reaches the context."""

    def __init__(
        self, card: Card, options: AdapterOptions, prompts: Sequence[str], count: int
    ) -> None:
        tokenizer, self._encoder, limit = load_encoder(card.text_encoder)
        first, last = tokenizer.encode("")
        ending = card.template.partition("{}")[2]
        ids, named, self._counts = [], [], []
        for prompt in prompts:
            sentences = _sentences(prompt, options)
            self._counts.append(len(sentences))
            for before, after in sentences:
                head, name, tail = (
                    tokenizer.encode(part, add_special_tokens=False)
                    for part in (before, prompt, after + ending)
                )
                head, tail = [first, *[0] * count, *head], [*tail, last]
                ids.append(torch.tensor([*head, *name, *tail]))
                named.append(torch.tensor([0] * len(head) + [1] * len(name) + [0] * len(tail)))
                if len(ids[-1]) > limit:
                    raise UsageError(
                        f"with {count} learned tokens, {prompt!r} takes {len(ids[-1])}, and this "
                        f"model reads {limit}: shorten it, or lower the method's tokens"
                    )
        rows = ids, [torch.ones_like(row) for row in ids], named
        self._tokens = [pad_sequence(row, batch_first=True) for row in rows]

    def __call__(self, context: Tensor) -> Tensor:
        """(prompts, width)."""

        def substitute(_: nn.Module, __: object, words: Tensor) -> Tensor:
            learned = context.expand(len(words), -1, -1)
            return torch.cat([words[:, :1], learned, words[:, 1 + len(context) :]], 1)

        encoder = self._encoder.to(context.device)
        with _word_table(encoder).register_forward_hook(substitute):
            rows = encoder(*(tokens.to(context.device) for tokens in self._tokens))
        return torch.stack([encoder.blend(part) for part in rows.split(self._counts)])


def _sentences(prompt: str, options: AdapterOptions) -> list[tuple[str, str]]:
    """What stands before and after the name in each of its sentences."""
    if METHODS[options.method].text != "shine":
        return [("", "")]
    kin, link = (HIERARCHY | options.hierarchy).get(prompt, Kin()), options.shine_link
    openings = [kind + link for kind in kin.kinds] or [""]
    return list(product(openings, (f"{link} {parent}" for parent in kin.parents)))
