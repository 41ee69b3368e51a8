"""YOLO-World v2. With PConv in some of its stride-2 layers, it is AeroPinWorld."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from skysift.models.anatomy import Anatomy, Scorer, after
from skysift.models.family import Network, Targets
from skysift.models.yolo_world.blocks import Conv, CrossStage, PyramidPool
from skysift.models.yolo_world.design import REDUCTIONS, SCALES, STRIDES, pinwheel_layers
from skysift.models.yolo_world.head import BINS, Head, Prediction, decode
from skysift.models.yolo_world.loss import LossOptions, detection_loss
from skysift.models.yolo_world.pinwheel import Pinwheel
from skysift.models.yolo_world.sparse import sides_at


class YoloWorld(Network):
    """A CSP backbone, a text-gated path aggregation neck, and a contrastive head.

    The sides of a picture must be multiples of 32.
    """

    replayable = True

    def __init__(
        self, scale: str, pinwheel: str | Sequence[str] = (), text_width: int = 512
    ) -> None:
        super().__init__()
        (c1, c2, c3, c4, c5), depth = SCALES[scale]
        chosen = pinwheel_layers(pinwheel)
        widths = ((3, c1), (c1, c2), (c2, c3), (c3, c4), (c4, c5), (c3, c3), (c4, c4))
        self.reduce = nn.ModuleDict(
            {
                name: Pinwheel(*pair) if name in chosen else Conv(*pair, 3, 2)
                for name, pair in zip(REDUCTIONS, widths, strict=True)
            }
        )
        self.stage2 = CrossStage(c2, c2, depth)
        self.stage3 = CrossStage(c3, c3, 2 * depth)
        self.stage4 = CrossStage(c4, c4, 2 * depth)
        self.stage5 = CrossStage(c5, c5, depth)
        self.pool = PyramidPool(c5)
        self.top_down4 = CrossStage(c5 + c4, c4, depth, text_width)
        self.top_down3 = CrossStage(c4 + c3, c3, depth, text_width)
        self.bottom_up4 = CrossStage(c3 + c4, c4, depth, text_width)
        self.bottom_up5 = CrossStage(c4 + c5, c5, depth, text_width)
        box_width, class_width = max(4 * BINS, c3 // 4), max(80, c3)
        self.heads = nn.ModuleList(
            Head(width, box_width, class_width, text_width) for width in (c3, c4, c5)
        )
        # Constant, but a parameter so that our counts agree with the published ones.
        self.bins = nn.Parameter(torch.arange(float(BINS)), requires_grad=False)

    def pyramid(self, pixels: Tensor, text: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The features at strides 8, 16 and 32."""
        reduce = self.reduce
        x = self.stage2(reduce["P2"](reduce["P1"](pixels)))
        p3 = self.stage3(reduce["P3"](x))
        p4 = self.stage4(reduce["P4"](p3))
        p5 = self.pool(self.stage5(reduce["P5"](p4)))
        p4 = self.top_down4(torch.cat([F.interpolate(p5, scale_factor=2.0), p4], 1), text)
        p3 = self.top_down3(torch.cat([F.interpolate(p4, scale_factor=2.0), p3], 1), text)
        p4 = self.bottom_up4(torch.cat([reduce["P3-P4"](p3), p4], 1), text)
        p5 = self.bottom_up5(torch.cat([reduce["P4-P5"](p4), p5], 1), text)
        return p3, p4, p5

    def predict(self, pixels: Tensor, text: Tensor) -> Prediction:
        """What the heads say of every cell, level after level."""
        levels = self.pyramid(pixels, text)
        outputs = [head(level, text) for head, level in zip(self.heads, levels, strict=True)]
        cells = torch.cat([_cells(pixels, stride) for stride in STRIDES])
        sides = torch.cat([sides for sides, _ in outputs], 1).reshape(len(pixels), -1, 4, BINS)
        logits = torch.cat([logits for _, logits in outputs], 1)
        return Prediction(sides, logits.float(), cells[:, :2], cells[:, 2:])

    def forward(self, pixels: Tensor, text: Tensor) -> tuple[Tensor, Tensor]:
        sides, logits, centres, strides = self.predict(pixels, text)
        return decode(sides, centres, strides), logits

    def passing(self, pixels: Tensor, text: Tensor, floor: Tensor) -> tuple[Tensor, Tensor]:
        parts = []
        for head, x, stride in zip(self.heads, self.pyramid(pixels, text), STRIDES, strict=True):
            assert isinstance(head, Head)
            logits = head(x, text, boxes=False)[1][0]
            # The first cell is always taken, so that no engine meets an empty tensor.
            taken = (logits.amax(1) >= floor) | (torch.arange(logits.shape[0]) == 0)
            chosen = taken.reshape(x.shape[2], x.shape[3])
            sides = sides_at(head.box, x, chosen).reshape(-1, 4, BINS)
            centres = (chosen.nonzero()[:, [1, 0]] + 0.5) * stride
            parts.append((decode(sides, centres, torch.tensor(stride)), logits[taken]))
        boxes, logits = (torch.cat(column)[None] for column in zip(*parts, strict=True))
        return boxes, logits

    def loss(
        self, pixels: Tensor, text: Tensor, targets: Targets, options: Mapping[str, Any]
    ) -> dict[str, Tensor]:
        prediction = self.predict(pixels, text)
        with torch.autocast(pixels.device.type, enabled=False):
            return detection_loss(prediction, targets, LossOptions.model_validate(options))

    def anatomy(self) -> Anatomy:
        """The neck counts as head: it is what stands in a decoder's place."""
        stages = [self.stage3, self.stage4, self.stage5]
        reductions = [self.reduce[name] for name in REDUCTIONS]
        neck = [self.top_down4, self.top_down3, self.bottom_up4, self.bottom_up5]
        return Anatomy(
            backbone=[*reductions[:5], self.stage2, *stages, self.pool],
            head=[*reductions[5:], *neck, self.heads],
            sites=[
                after(stage, stage.leave.conv.out_channels, stride)
                for stage, stride in zip(stages, STRIDES, strict=True)
            ],
            projections=[part.conv for stage in stages for part in (stage.enter, stage.leave)],
            attentions=[],
            scorers=[Scorer(head, 1) for head in self.heads],
        )

    def fold(self) -> None:
        for module in reversed(list(self.modules())):  # Parts before the blocks that hold them.
            if isinstance(module, Conv | Pinwheel):
                module.fold()


def _cells(pixels: Tensor, stride: int) -> Tensor:
    """(cells, 3): the centre of each cell in pixels, and its stride."""
    rows, columns = (
        torch.arange(side // stride, device=pixels.device) + 0.5 for side in pixels.shape[2:]
    )
    y, x = torch.meshgrid(rows, columns, indexing="ij")
    return torch.stack([x, y, torch.ones_like(x)], 2).flatten(0, 1) * stride
