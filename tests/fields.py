"""One real person in an otherwise empty field of 9 MP."""

import cv2
import numpy as np

from skysift.boxes import iou
from skysift.datasets.read import read_dataset
from skysift.demo.camera import Camera, save_photo
from skysift.media.photos import read_photo

SIZE = (4000, 2250)


def people(data):
    """The largest free-standing pedestrian of each validation image, cut out with GrabCut."""
    for sample in read_dataset(data / "VisDrone2019-DET-val").samples:
        boxes = sample.boxes.round().astype(int)
        alone = (iou(boxes[:, None], boxes) > 0).sum(1) == 1
        inside = (boxes[:, :2].min(1) >= 8) & (
            boxes[:, 2:] < [sample.width - 8, sample.height - 8]
        ).all(1)
        widths = (boxes[:, 2] - boxes[:, 0]) * (
            alone & inside & (sample.classes == 0) & ~sample.crowd
        )
        if widths.max(initial=0) < 18:
            continue
        x1, y1, x2, y2 = boxes[widths.argmax()].tolist()
        part = read_photo(sample.path).pixels[y1 - 8 : y2 + 8, x1 - 8 : x2 + 8].copy()
        mask = np.zeros(part.shape[:2], np.uint8)
        cv2.setRNGSeed(0)
        cv2.grabCut(part, mask, (8, 8, x2 - x1, y2 - y1), None, None, 3, cv2.GC_INIT_WITH_RECT)
        if (own := mask[8:-8, 8:-8] % 2).mean() > 0.3:
            yield np.dstack([part[8:-8, 8:-8], 255 * own])


def grass(data):
    """The survey's lawn, mirrored until it fills a photo."""
    lawn = read_photo(data / "survey/DJI_0031.JPG").pixels[1600:2220, 640:1360]
    margins = [(0, side - own) for side, own in zip(SIZE[::-1], lawn.shape, strict=False)]
    return np.pad(lawn, [*margins, (0, 0)], mode="symmetric")


def snow():
    """Nothing but a sensor's noise, so that all tiles without the person are skipped."""
    return np.random.default_rng(0).integers(197, 204, (*SIZE[::-1], 3), np.uint8)


def photograph(path, field, person, across, corner):
    """Save `person`, `across` pixels wide, from the height at which that is half a metre."""
    size = across, round(across * person.shape[0] / person.shape[1])
    small = cv2.resize(person, size, interpolation=cv2.INTER_AREA)
    (x, y), share, pixels = corner, small[..., 3:] / 255, field.copy()
    place = pixels[y : y + size[1], x : x + size[0]]
    place[:] = share * small[..., :3] + (1 - share) * place
    height = 0.5 * Camera(0, 0, 1, 0, size=SIZE).focal / across
    save_photo(path, pixels, Camera(0, 0, height, 0, size=SIZE))
    return np.array([x, y, x + size[0], y + size[1]])
