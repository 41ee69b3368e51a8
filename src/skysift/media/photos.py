"""Photo files, arrays and PIL images to RGB pixels as a viewer shows them."""

import os
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import IO, TYPE_CHECKING, BinaryIO, TypeAlias

import numpy as np
import simplejpeg
from PIL import ExifTags, Image

from skysift.errors import InputError, UsageError
from skysift.media.bands import Stretch, choose_stretch, read_bands, to_rgb
from skysift.media.orientation import show, shown_size

if TYPE_CHECKING:
    from rasterio.io import DatasetReader

Picture: TypeAlias = str | os.PathLike[str] | np.ndarray | Image.Image

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".webp", ".bmp"}
)
MAX_PIXELS = 500_000_000

_SIGNATURES = {
    "JPEG": (b"\xff\xd8\xff",),
    "PNG": (b"\x89PNG",),
    "TIFF": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "WebP": (b"RIFF",),
    "BMP": (b"BM",),
}
_ORIENTATION, _XMP = 0x0112, 0x02BC
# What Pillow, libjpeg and GDAL raise on bytes that make no sense.
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, IndexError, struct.error)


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
    with _opened(path) as (file, kind):
        if kind == "TIFF" or (kind == "PNG" and _png_depth(file) == 16):
            # Pillow would cut 16-bit colour to 8 bits, and knows nothing of band roles.
            orientation = _orientation(_exif(file, kind))
            with open_raster(path) as dataset:
                _check_size(dataset.width, dataset.height)
                photo = _from_samples(*read_bands(dataset))
        else:
            image = _header(file, kind)
            _check_size(*image.size)
            photo = _from_jpeg(file, image, halve) if kind == "JPEG" else _from_pillow(image)
            orientation = _orientation(_image_exif(image))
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


def photo_size(path: str | os.PathLike[str]) -> tuple[int, int]:
    """The width and height as a viewer shows them, from the header alone."""
    header = read_header(path)
    return shown_size(header.size, header.orientation)


@dataclass(frozen=True)
class Header:
    size: tuple[int, int]
    """Width and height as stored, before any rotation."""
    orientation: int
    exif: Image.Exif
    xmp: bytes


def read_header(path: str | os.PathLike[str]) -> Header:
    """A photo's size and metadata, without decoding it."""
    with _opened(path) as (file, kind):
        if kind == "TIFF":
            exif = _exif(file, kind)
            with open_raster(path) as dataset:
                size, xmp = (dataset.width, dataset.height), exif.get(_XMP)
        else:
            image = _header(file, kind)
            exif, size, xmp = _image_exif(image), image.size, image.info.get("xmp")
    return Header(size, _orientation(exif), exif, xmp if isinstance(xmp, bytes) else b"")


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
        return show(_from_pillow(image).pixels, _orientation(_image_exif(image)))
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


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[tuple[BinaryIO, str]]:
    """The open file and its kind, told by content; decoders' errors become plain words."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot open the file: {error.strerror}") from error
    with file:
        start = file.read(12)
        if not start:
            raise InputError("the file is empty")
        kind = next((name for name, marks in _SIGNATURES.items() if start.startswith(marks)), None)
        if kind is None or (kind == "WebP" and start[8:] != b"WEBP"):
            raise InputError(f"the file is not a picture in any of {', '.join(_SIGNATURES)}")
        try:
            yield file, kind
        except _DAMAGE as error:
            length = file.seek(0, os.SEEK_END)
            if _ends_early(file, kind, error):
                raise InputError(f"the file ends early: {length:,} bytes of a {kind}") from error
            reason = error.__cause__ if kind == "TIFF" and error.__cause__ else error
            raise InputError(f"the {kind} is damaged or cut short: {reason}") from error


def _ends_early(file: BinaryIO, kind: str, error: Exception) -> bool:
    file.seek(max(0, file.seek(0, os.SEEK_END) - 12))
    closing = {"JPEG": b"\xff\xd9", "PNG": b"IEND"}.get(kind)
    return closing not in file.read() if closing else "truncated" in str(error).lower()


def _header(file: BinaryIO, kind: str) -> Image.Image:
    # Not `Image.open`, whose size guard starts at 89 MP and can only be moved for everybody.
    name = kind if kind == "WebP" else kind.capitalize()
    file.seek(0)
    plugin = import_module(f"PIL.{name}ImagePlugin")
    with _quiet():
        return getattr(plugin, f"{name}ImageFile")(file)


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(
            f"the picture is {width:,} x {height:,} pixels, past the limit of "
            f"{MAX_PIXELS // 10**6} megapixels; save it as a GeoTIFF, which is read piece by piece"
        )


def _png_depth(file: BinaryIO) -> int:
    file.seek(24)
    return int.from_bytes(file.read(1))


def _exif(file: BinaryIO, kind: str) -> Image.Exif:
    if kind != "TIFF":
        return _image_exif(_header(file, kind))
    exif = Image.Exif()
    file.seek(0)
    exif.bigtiff = b"+" in file.read(4)
    file.seek(0)
    header = file.read(16 if exif.bigtiff else 8)
    exif.endian = "<" if header.startswith(b"II") else ">"
    offset = struct.unpack(exif.endian + ("8xQ" if exif.bigtiff else "4xI"), header)[0]
    with suppress(*_DAMAGE), _quiet():
        exif.load_from_fp(file, offset)
        _read_directories(exif)
    return exif


def _image_exif(image: Image.Image) -> Image.Exif:
    exif = Image.Exif()
    with suppress(*_DAMAGE), _quiet():  # broken metadata is no reason to refuse sound pixels
        exif = Image.Image.getexif(image)  # PNG's own method would decode the picture
        _read_directories(exif)
    return exif


def _read_directories(exif: Image.Exif) -> None:
    """Pillow reads the camera and GPS tags on demand; by then the file would be closed."""
    for directory in (ExifTags.IFD.GPSInfo, ExifTags.IFD.Exif):
        try:
            exif.get_ifd(directory)
        except (*_DAMAGE, KeyError):  # Or it would fail again for whoever asks next.
            del exif[directory]


@contextmanager
def _quiet() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.TiffImagePlugin")
        warnings.filterwarnings("ignore", "Dataset has no geotransform")
        yield


def _orientation(exif: Image.Exif) -> int:
    value = exif.get(_ORIENTATION)
    return value if isinstance(value, int) else 1


@contextmanager
def open_raster(path: str | os.PathLike[str]) -> Iterator["DatasetReader"]:
    """A TIFF or PNG in rasterio, without a warning if it is no map."""
    import rasterio

    # Left alone, GDAL lists the whole folder at every open and fills in a PNG that ends early.
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE", GDAL_PNG_WHOLE_IMAGE_OPTIM="NO"):
        with _quiet():
            name = os.fsencode(Path(path).absolute())
            try:
                dataset = rasterio.open(Path(name.decode()))
            except UnicodeDecodeError:  # GDAL takes only UTF-8, so Python opens the files for it.
                dataset = rasterio.open(name.decode("latin-1"), opener=_open_as_bytes)
        with dataset:
            yield dataset


def _open_as_bytes(name: str, mode: str = "rb") -> IO[bytes]:
    return Path(os.fsdecode(name.encode("latin-1"))).open(mode)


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
