"""Opening a YOLO-World checkpoint that another tool wrote."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from skysift import __version__
from skysift.errors import UsageError
from skysift.files import cache_folder, fingerprint, remembered_sha256
from skysift.models.model import Model, open_checkpoint


def open_released(path: Path, name: str) -> Model:
    """Converted on first use and cached, so that later uses need no torch."""
    checksum = remembered_sha256(path)
    converted = cache_folder() / "imported" / f"{fingerprint(checksum, __version__)}.safetensors"
    with suppress(OSError, UsageError):  # Absent or damaged: convert it again.
        return replace(open_checkpoint(converted, name), checksum=checksum)
    from skysift.models.yolo_world.weights import convert

    convert(path, converted)
    return replace(open_checkpoint(converted, name), checksum=checksum)
