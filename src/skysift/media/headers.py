"""Opening a picture file, and reading its size and metadata without decoding it."""

import os
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import IO, TYPE_CHECKING, BinaryIO

from PIL import ExifTags, Image

from skysift.errors import InputError
from skysift.media.orientation import shown_size

if TYPE_CHECKING:
    from rasterio.io import DatasetReader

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


@dataclass(frozen=True)
class Header:
    size: tuple[int, int]
    """Width and height as stored, before any rotation."""
    orientation: int
    exif: Image.Exif
    xmp: bytes


def read_header(path: str | os.PathLike[str]) -> Header:
    """A photo's size and metadata, without decoding it."""
    with open_picture(path) as (file, kind):
        if kind == "TIFF":
            exif = file_exif(file, kind)
            with open_raster(path) as dataset:
                size, xmp = (dataset.width, dataset.height), exif.get(_XMP)
        else:
            image = open_lazily(file, kind)
            exif, size, xmp = image_exif(image), image.size, image.info.get("xmp")
    return Header(size, orientation_in(exif), exif, xmp if isinstance(xmp, bytes) else b"")


def photo_size(path: str | os.PathLike[str]) -> tuple[int, int]:
    """The width and height as a viewer shows them, from the header alone."""
    header = read_header(path)
    return shown_size(header.size, header.orientation)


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


@contextmanager
def open_picture(path: str | os.PathLike[str]) -> Iterator[tuple[BinaryIO, str]]:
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


def open_lazily(file: BinaryIO, kind: str) -> Image.Image:
    # Not `Image.open`, whose size guard starts at 89 MP and can only be moved for everybody.
    name = kind if kind == "WebP" else kind.capitalize()
    file.seek(0)
    plugin = import_module(f"PIL.{name}ImagePlugin")
    with _quiet():
        return getattr(plugin, f"{name}ImageFile")(file)


def file_exif(file: BinaryIO, kind: str) -> Image.Exif:
    if kind != "TIFF":
        return image_exif(open_lazily(file, kind))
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


def image_exif(image: Image.Image) -> Image.Exif:
    exif = Image.Exif()
    with suppress(*_DAMAGE), _quiet():  # broken metadata is no reason to refuse sound pixels
        exif = Image.Image.getexif(image)  # PNG's own method would decode the picture
        _read_directories(exif)
    return exif


def orientation_in(exif: Image.Exif) -> int:
    value = exif.get(_ORIENTATION)
    return value if isinstance(value, int) else 1


def _ends_early(file: BinaryIO, kind: str, error: Exception) -> bool:
    file.seek(max(0, file.seek(0, os.SEEK_END) - 12))
    closing = {"JPEG": b"\xff\xd9", "PNG": b"IEND"}.get(kind)
    return closing not in file.read() if closing else "truncated" in str(error).lower()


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


def _open_as_bytes(name: str, mode: str = "rb") -> IO[bytes]:
    return Path(os.fsdecode(name.encode("latin-1"))).open(mode)
