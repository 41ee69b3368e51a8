"""The methods of adaptation, and their switches. Needs no torch."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat, PositiveInt


class Method(NamedTuple):
    """What a method trains besides the head."""

    visual: str | None = None
    text: Literal["coop", "shine"] | None = None
    gate: bool = False


METHODS = {
    "dronefine": Method("hyperadapter", gate=True),
    "hyperadapter": Method("hyperadapter"),
    "semanticgate": Method(gate=True),
    "head": Method(),
    "full": Method("full"),
    "adapter": Method("adapter"),
    "lora": Method("lora"),
    "norm": Method("norm"),
    "mona": Method("mona"),
    "vpt": Method("vpt"),
    "coop": Method(text="coop"),
    "shine": Method(text="shine"),
    "mona+coop": Method("mona", "coop"),
    "adapter+objseeker": Method("adapter+objseeker"),
}


class Kin(BaseModel, extra="forbid", frozen=True):
    """A class's place in SHiNe's hierarchy."""

    kinds: list[str] = []
    parents: list[str] = Field(default=["object"], min_length=1)


class AdapterOptions(BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    """A recipe's `[adapter]` table. A method reads only the keys that concern it."""

    method: str = "dronefine"
    rank: int = Field(default=64, ge=2, le=1024, multiple_of=2)
    foreground: Literal["queries", "mean", "objseeker"] = "queries"
    """What HyperAdapter pools with."""
    gate_form: Literal["log", "paper"] = "log"
    """`paper` is Eq. 11, whose protection gate raises a negative logit when it closes."""
    gates: Literal[1, 3] = 3
    contrast: NonNegativeFloat = 0.1
    """The weight of the token contrastive loss."""
    background: str | list[str] = "all"
    """Words, a file of words, or the name of a shipped list."""
    visual_tokens: PositiveInt = 18
    """VPT's prompts in each block."""
    coop_tokens: PositiveInt = 16
    shine_tokens: PositiveInt = 26
    shine_link: str = ", which is a"
    hierarchy: dict[str, Kin] = {}
    """For SHiNe, by prompt. It adds to the shipped one."""
    added_rate: PositiveFloat = 1.0
    """The learning rate of added parameters, as a multiple of the head's."""
    backbone_rate: PositiveFloat = 0.1
    """The same for the backbone's own weights, under `full`."""
