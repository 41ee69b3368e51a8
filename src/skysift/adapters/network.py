"""A network of any family, with one method's parameters added and all the others frozen."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from skysift.adapters.bottleneck import Bottleneck, Mona
from skysift.adapters.hyper_adapter import HyperAdapter, Hypernetwork
from skysift.adapters.lora import add_lora, merge_lora
from skysift.adapters.obj_seeker import ObjSeeker, SeekingAdapter
from skysift.adapters.options import METHODS, AdapterOptions
from skysift.adapters.semantic_gate import SemanticGate
from skysift.errors import UsageError
from skysift.models.anatomy import Anatomy, Site
from skysift.models.family import Network, Targets

_GATE_RATE = 10.0  # Its few scalars have far to go.


class Adapted(Network):
    """Takes over `base`. It is trained on pictures whose side is `window`.

    A gate needs the `background` words' vectors, and a text-side method its first `context`.
    """

    def __init__(
        self,
        base: Network,
        options: AdapterOptions,
        window: int,
        background: Tensor | None = None,
        context: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.base, self.options, self.window = base, options, window
        anatomy, original = base.anatomy(), set(base.parameters())
        self.adapters, self.tokens = nn.ModuleList(), nn.ParameterList()
        self.hypernetwork: Hypernetwork | None = None
        self._add_visual(anatomy)
        self.context = None if context is None else nn.Parameter(context)
        self.prompter: Callable[[Tensor], Tensor] | None = None
        """From the context to all prompts' embeddings. With one, `loss` takes row numbers."""
        self.gate = None
        if background is not None:
            self.gate = SemanticGate(background, options, anatomy.selects)
            for scorer in anatomy.scorers:
                self.gate.attach(scorer)
        added = [weight for weight in self.parameters() if weight not in original]
        self.added_parameters = sum(weight.numel() for weight in added)
        self._choose_trained(anatomy, added)

    def _add_visual(self, anatomy: Anatomy) -> None:
        kind, options = METHODS[self.options.method].visual, self.options
        if kind == "lora":
            add_lora(self.base, anatomy.projections, options.rank)
        elif kind == "vpt":
            if not anatomy.attentions:
                raise UsageError("vpt needs a transformer backbone: choose another method or model")
            for attention in anatomy.attentions:
                self.tokens.append(0.02 * torch.randn(options.visual_tokens, attention.width))
                attention.attach(self.tokens[-1])
        elif kind not in (None, "full", "norm"):
            shared = {}
            if kind == "hyperadapter":
                shared["hypernetwork"] = self.hypernetwork = Hypernetwork(options.rank)
            for site in anatomy.sites:
                self.adapters.append(self._adapter(kind, site))
                site.attach(partial(self.adapters[-1], **shared))

    def _adapter(self, kind: str, site: Site) -> nn.Module:
        rank = self.options.rank
        if kind == "hyperadapter":
            return HyperAdapter(site.width, rank, site.stride, self.window, self.options.foreground)
        if kind == "adapter+objseeker":
            return SeekingAdapter(site.width, rank, site.stride)
        return {"adapter": Bottleneck, "mona": Mona}[kind](site.width, rank)

    def _choose_trained(self, anatomy: Anatomy, added: list[nn.Parameter]) -> None:
        kind, backbone = METHODS[self.options.method].visual, nn.ModuleList(anatomy.backbone)
        self.requires_grad_(False)
        _train(nn.ModuleList(anatomy.head).parameters(), 1.0)
        _train(added, self.options.added_rate)
        if kind == "full":
            _train(backbone.parameters(), self.options.backbone_rate)
        elif kind == "norm":
            norms = (m for m in backbone.modules() if isinstance(m, nn.LayerNorm | nn.BatchNorm2d))
            _train(nn.ModuleList(norms).parameters(), 1.0)
        if self.gate is not None:
            _train((weight for weight in self.gate.parameters() if weight.ndim == 1), _GATE_RATE)

    def forward(self, pixels: Tensor, text: Tensor) -> tuple[Tensor, Tensor]:
        return self.base(pixels, text)

    def passing(self, pixels: Tensor, text: Tensor, floor: Tensor) -> tuple[Tensor, Tensor]:
        return self.base.passing(pixels, text, floor)

    def loss(
        self, pixels: Tensor, text: Tensor, targets: Targets, options: Mapping[str, Any]
    ) -> dict[str, Tensor]:
        if self.prompter is not None and self.context is not None:
            text = self.prompter(self.context)[text]
        seekers = [module for module in self.modules() if isinstance(module, ObjSeeker)]
        gates = [self.gate] if self.gate is not None and self.options.contrast else []
        watchers: list[ObjSeeker | SemanticGate] = [*seekers, *gates]
        for module in watchers:
            module.seen = []
        try:
            terms = self.base.loss(pixels, text, targets, options)
            if seekers:
                terms["density"] = torch.stack([seeker.loss(targets) for seeker in seekers]).mean()
            if gates:
                terms["contrast"] = self.options.contrast * gates[0].loss()
            return terms
        finally:
            for module in watchers:
                module.seen = None

    def train(self, mode: bool = True) -> Self:
        """A frozen batch norm keeps its statistics too."""
        super().train(mode)
        for norm in self._frozen_norms().values():
            norm.eval()
        return self

    def _frozen_norms(self) -> dict[str, nn.Module]:
        return {
            name: module
            for name, module in self.named_modules()
            if isinstance(module, nn.BatchNorm2d) and not module.weight.requires_grad
        }

    def trained_state(self) -> dict[str, Tensor]:
        """All that is not as it is in the base."""
        frozen = {name for name, weight in self.named_parameters() if not weight.requires_grad}
        norms = self._frozen_norms()
        return {
            name: value
            for name, value in self.state_dict().items()
            if name not in frozen and name.rpartition(".")[0] not in norms
        }

    def merge(self) -> None:
        """Add low-rank updates, if there are any, to the weights that they change."""
        if METHODS[self.options.method].visual == "lora":
            merge_lora(self.base)

    def fold(self) -> None:
        self.merge()
        self.base.fold()


def _train(weights: Iterable[nn.Parameter], rate_factor: float) -> None:
    for weight in weights:
        weight.requires_grad_()
        weight.rate_factor = rate_factor  # type: ignore[attr-defined]
