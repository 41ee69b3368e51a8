"""Random changes of colour and sharpness."""

import cv2
import numpy as np

from skysift.training.recipe import Augment


def recolour(pixels: np.ndarray, augment: Augment, random: np.random.Generator) -> np.ndarray:
    """Apply the rare filters, then shift the hue and scale the saturation and brightness."""
    blur, median, grey, equalise = random.random(4) < augment.filters
    if blur:
        pixels = cv2.blur(pixels, [int(random.choice([3, 5, 7]))] * 2)
    if median:
        pixels = cv2.medianBlur(pixels, int(random.choice([3, 5, 7])))
    if grey:
        pixels = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    if equalise:
        lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB)
        lab[..., 0] = cv2.createCLAHE(random.uniform(1, 4)).apply(lab[..., 0])
        pixels = cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)
    if not any(augment.hsv):
        return pixels
    hue, saturation, value = random.uniform(-1, 1, 3) * augment.hsv
    levels = np.arange(256)
    columns = [np.round(levels + 180 * hue) % 180, levels * (1 + saturation), levels * (1 + value)]
    table = np.dstack(columns).clip(0, 255).astype(np.uint8)
    return cv2.cvtColor(cv2.LUT(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV), table), cv2.COLOR_HSV2RGB)
