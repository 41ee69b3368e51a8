"""The sizes of YOLO-World v2, and the places where AeroPinWorld puts PConv. Needs no torch."""

from collections.abc import Sequence

from skysift.errors import UsageError
from skysift.models.card import Card, Sight

CLIP = "openai/clip-vit-base-patch32"
STRIDES = (8, 16, 32)

# The five stage widths and the number of bottlenecks in a block.
SCALES = {
    "n": ((16, 32, 64, 128, 256), 1),
    "s": ((32, 64, 128, 256, 512), 1),
    "m": ((48, 96, 192, 384, 576), 2),
    "l": ((64, 128, 256, 512, 512), 3),
    "x": ((80, 160, 320, 640, 640), 3),
}

# The stride-2 layers in the order that data reaches them: five in the backbone, two in the neck.
REDUCTIONS = ("P1", "P2", "P3", "P4", "P5", "P3-P4", "P4-P5")
PRESETS = {
    "none": (),
    "B": ("P1", "P2"),
    "H": ("P3-P4", "P4-P5"),
    "B+H": ("P1", "P2", "P3-P4", "P4-P5"),
}


def pinwheel_layers(choice: str | Sequence[str]) -> list[str]:
    """The layers that a preset, or a list of layer names, stands for."""
    names = PRESETS.get(choice, (choice,)) if isinstance(choice, str) else choice
    if unknown := [name for name in names if name not in REDUCTIONS]:
        raise UsageError(
            f"pinwheel takes one of {', '.join(PRESETS)} or a list from {', '.join(REDUCTIONS)}, "
            f"but got {unknown[0]!r}"
        )
    return [name for name in REDUCTIONS if name in names]


def describe(
    scale: str,
    pinwheel: str | Sequence[str] = "none",
    *,
    text_encoder: str = CLIP,
    text_width: int = 512,
    licence: str = "unstated",
) -> Card:
    """The card of a YOLO-World network, with defaults that suit the released weights."""
    if scale not in SCALES:
        raise UsageError(f"scale must be one of {', '.join(SCALES)}, but is {scale!r}")
    return Card(
        family="yolo_world",
        config={"scale": scale, "pinwheel": pinwheel_layers(pinwheel), "text_width": text_width},
        text_encoder=text_encoder,
        sight=Sight(size=640, tile=2112, overlap=96, smallest=640),
        licence=licence,
        threshold=0.1,
        nms_iou=0.7,
        max_prompts=1280,
    )
