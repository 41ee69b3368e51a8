"""Tiny models and datasets that need no download."""

from skysift.reproduction import tiny

COLOURS = {"red thing": (220, 30, 30), "blue thing": (30, 30, 220)}

text_encoder = tiny.text_encoder


def squares(folder, pictures=5, side=96, unlabelled=1):
    """A COCO dataset of red and blue squares on noise. The last pictures are empty."""
    return tiny.squares(folder, COLOURS, pictures, side, unlabelled)
