"""Everything about a model except its weights. Reading it needs no torch."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class Sight:
    """How much of a picture a model sees well at once."""

    size: int
    """The long side that a whole picture is resized to when it is not tiled."""
    tile: int
    """The largest tile, in pixels fed to the model."""
    overlap: int
    """What neighbouring tiles share, in the same pixels."""
    fixed: bool = False
    """The network takes `tile` by `tile` pixels and nothing else."""
    zoom: float = 1.0
    """A small picture is enlarged up to this much before it is cut into fixed tiles."""
    smallest: int = 0
    """A picture whose long side is below this is enlarged to it."""
    fill: int = 114
    """The grey that pads a tile."""
    finest: float | None = None
    """Metres a pixel at which it sees cars as well as it ever does."""


@dataclass(frozen=True)
class Card:
    """What a model is, which words it takes, and its own defaults."""

    family: str
    config: dict[str, Any]
    """The family's own description of the network."""
    text_encoder: str
    sight: Sight
    licence: str
    threshold: float
    nms_iou: float
    template: str = "{}"
    """The sentence around a prompt when it is encoded."""
    classes: list[str] = field(default_factory=list)
    """The prompts whose embeddings are stored with the weights."""
    aliases: dict[str, list[str]] = field(default_factory=dict)
    """Other words for one or several of the classes."""
    closed: bool = False
    """It learned its classes only, so any other word would be a guess."""
    context: list[str] = field(default_factory=list)
    """Prompts that the network is always given, as it was in training."""
    max_prompts: int = 256
    """A longer list is scored in several passes."""
    ranges: dict[str, list[float]] | None = None
    """For INT8: the lowest and highest that each layer is fed on real pictures."""
    int8_by_default: bool = False
    """INT8 was measured to cost it at most 0.005 AP."""
    half: str | None = None
    """The module that was measured to cost it at most 0.005 AP in bfloat16."""
    adaptation: dict[str, Any] | None = None
    """For a model that holds only what was trained: its base, and what was added to it."""

    def knows(self, prompt: str) -> bool:
        """Whether `prompt` is one of its classes or an alias."""
        return prompt in self.aliases or prompt in self.classes

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Self:
        return cls(**{**content, "sight": Sight(**content["sight"])})
