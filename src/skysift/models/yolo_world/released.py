"""Opening a YOLO-World checkpoint that another tool wrote."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from skysift import __version__
from skysift.files import cache_folder, fingerprint, remembered_sha256, write_text
from skysift.models.model import Model, open_checkpoint


def open_released(path: Path, name: str) -> Model:
    """Converted on first use and cached, so that later uses need no torch."""
    checksum = remembered_sha256(path)
    converted = cache_folder() / "imported" / f"{fingerprint(checksum, __version__)}.safetensors"
    proof = converted.with_suffix(".sha256")
    with suppress(OSError, ValueError):  # Absent or damaged: convert it again.
        model = open_checkpoint(converted, name)
        if model.checksum == proof.read_text():
            return replace(model, checksum=checksum)
    from skysift.models.yolo_world.weights import convert

    convert(path, converted)
    model = open_checkpoint(converted, name)
    write_text(proof, model.checksum)
    return replace(model, checksum=checksum)
