"""Photo files, arrays and PIL images to RGB pixels as a viewer shows them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np
import simplejpeg
from PIL import Image

from skysift.errors import InputError, UsageError
from skysift.media.bands import Stretch, choose_stretch, read_bands, to_rgb
from skysift.media.headers import (
    file_exif,
    image_exif,
    open_lazily,
    open_picture,
    open_raster,
    orientation_in,
    read_header,
)
from skysift.media.orientation import show, shown_size

Picture: TypeAlias = str | os.PathLike[str] | np.ndarray | Image.Image

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".webp", ".bmp"}
)
MAX_PIXELS = 500_000_000


@dataclass(frozen=True, eq=False)
class Photo:
    pixels: np.ndarray
    """(height, width, 3) contiguous uint8 RGB as a viewer shows it; black where transparent."""
    stretch: Stretch | None = None
    """How samples of more than 8 bits were reduced."""


def read_photo(path: str | os.PathLike[str], *, halve: bool = False) -> Photo:
    """Decode the main picture of a file. An `InputError` gives the cause, without the name.

    With `halve`, a plain JPEG comes at half its width and height, which is quicker.
    """
    with open_picture(path) as (file, kind):
        if kind == "TIFF" or (kind == "PNG" and _png_depth(file) == 16):
            # Pillow would cut 16-bit colour to 8 bits, and knows nothing of band roles.
            orientation = orientation_in(file_exif(file, kind))
            with open_raster(path) as dataset:
                _check_size(dataset.width, dataset.height)
                photo = _from_samples(*read_bands(dataset))
        else:
            image = open_lazily(file, kind)
            _check_size(*image.size)
            photo = _from_jpeg(file, image, halve) if kind == "JPEG" else _from_pillow(image)
            orientation = orientation_in(image_exif(image))
    return Photo(show(photo.pixels, orientation), photo.stretch)


def read_preview(path: str | os.PathLike[str], pixels: int) -> np.ndarray:
    """The picture in grey as a viewer shows it, shrunk quickly to no less than about `pixels`."""
    import cv2

    header = read_header(path)
    shrink = max(1, int((header.size[0] * header.size[1] / pixels) ** 0.5))
    width, height = (max(1, side // shrink) for side in header.size)
    try:
        grey = simplejpeg.decode_jpeg(
            Path(path).read_bytes(), "GRAY", min_width=width, min_height=height
        )
        grey = show(grey[..., 0], header.orientation)
    except ValueError:  # not a plain JPEG
        grey = cv2.cvtColor(read_photo(path).pixels, cv2.COLOR_RGB2GRAY)
    size = shown_size((width, height), header.orientation)
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA)


@contextmanager
def naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Put the file's name before the cause of an `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{os.fspath(path)}: {error}") from error


def as_pixels(image: Picture) -> np.ndarray:
    """Contiguous uint8 RGB from a path, a PIL image, or a grey or RGB array, alpha or not."""
    if isinstance(image, str | os.PathLike):
        with naming(image):
            return read_photo(image).pixels
    if isinstance(image, Image.Image):
        return show(_from_pillow(image).pixels, orientation_in(image_exif(image)))
    if not isinstance(image, np.ndarray):
        raise UsageError(
            f"a picture is a path, an array or a PIL image, not {type(image).__name__}"
        )
    samples = image[..., None] if image.ndim == 2 else image
    if samples.ndim != 3 or samples.shape[2] > 4 or not samples.size:
        raise UsageError(f"a picture's shape is (height, width, 1 to 4 bands), not {image.shape}")
    if samples.dtype.kind not in "biuf":
        raise UsageError(f"a picture holds numbers, not {samples.dtype}")
    if samples.shape[2] > 2 and samples.dtype.name not in ("uint8", "uint16"):
        # Colours scaled to 1 or 255 by the caller mean just that, however low their contrast.
        low, high = np.nanmin(samples), np.nanmax(samples)
        if low >= 0 and high <= 255:
            samples = (
                np.nan_to_num(samples * (255.0 if high <= 1 else 1.0)).round().astype(np.uint8)
            )
    return _from_array(samples).pixels


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(
            f"the picture is {width:,} x {height:,} pixels, past the limit of "
            f"{MAX_PIXELS // 10**6} megapixels; save it as a GeoTIFF, which is read piece by piece"
        )


def _png_depth(file: BinaryIO) -> int:
    file.seek(24)
    return int.from_bytes(file.read(1))


def _from_jpeg(file: BinaryIO, image: Image.Image, halve: bool) -> Photo:
    if image.mode != "CMYK":
        file.seek(0)
        data = file.read()
        try:
            # A missing end marker is harmless; missing picture data still fails with it added.
            data = data if b"\xff\xd9" in data[-2:] else data + b"\xff\xd9"
            width, height = (-(-side // 2) if halve else 0 for side in image.size)
            return Photo(simplejpeg.decode_jpeg(data, min_width=width, min_height=height))
        except ValueError as error:
            if any(sign in str(error).lower() for sign in ("premature", "bad ", "instead of")):
                raise
    # Pillow inverts Adobe's CMYK, and passes over harmless oddities such as padding bytes.
    return _from_pillow(image)


def _from_pillow(image: Image.Image) -> Photo:
    if image.mode.startswith(("I", "F")):
        return _from_array(np.asarray(image)[..., None])
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return _from_array(np.array(image if image.mode == mode else image.convert(mode)))


def _from_array(samples: np.ndarray) -> Photo:
    if samples.shape[2] in (2, 4):
        return _from_samples(samples[..., :-1], samples[..., -1] > 0)
    if samples.dtype == np.uint8 and samples.shape[2] == 3:
        return Photo(np.ascontiguousarray(samples))
    return _from_samples(samples, None)


def _from_samples(samples: np.ndarray, valid: np.ndarray | None) -> Photo:
    stretch = None if samples.dtype == np.uint8 else choose_stretch(samples, valid)
    return Photo(to_rgb(samples, stretch, valid), stretch)
