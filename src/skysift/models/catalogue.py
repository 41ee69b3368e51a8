"""The models that have names, and opening a model from whatever names it."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

from skysift.errors import UsageError
from skysift.files import remembered_sha256
from skysift.models import bundle, checkpoint, hub
from skysift.models.model import Model, open_checkpoint
from skysift.models.pretrained import open_pretrained
from skysift.models.yolo_world.design import CLIP
from skysift.models.yolo_world.released import open_released

STARTER = Path(__file__).with_name("starter.safetensors")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """Where a named model comes from, and on what terms."""

    summary: str
    licence: str
    megabytes: int
    """About how much is downloaded, with the text encoder."""
    repository: str | None = None
    """On the Hugging Face hub. None for the model inside the package."""
    file: str | None = None
    """The checkpoint within it. None where the whole repository is the model."""
    sha256: str | None = None


def _yolo_world(scale: str, megabytes: int, tail: str, sha256: str | None = None) -> Entry:
    file = f"yolo_world_v2_{scale}_obj365v1_goldg_{tail}.pth"
    summary = f"YOLO-World v2 {scale.upper()}: any words, in real time"
    return Entry(summary, "GPL-3.0", megabytes, "wondervictor/YOLO-World", file, sha256)


def _grounding_dino(size: str, megabytes: int, data: str) -> Entry:
    summary = f"MM Grounding DINO {size[0].upper()}: any words, accurate and slow"
    repository = f"openmmlab-community/mm_grounding_dino_{size}_{data}"
    return Entry(summary, "Apache-2.0", megabytes, repository)


CATALOGUE = {
    "starter": Entry(
        "AeroPinWorld N: people and vehicles, from the air", "CC BY-NC-SA 3.0 (non-commercial)", 0
    ),
    "yolo-world-v2-s": _yolo_world(
        "s",
        910,
        "pretrain-55b943ea",
        "55b943ea2643f716f012243a66e49f7f0b12c216a01230ccc9c99e4e128da1a6",
    ),
    "yolo-world-v2-m": _yolo_world("m", 970, "pretrain-c6237d5b"),
    "yolo-world-v2-l": _yolo_world("l", 1050, "pretrain-a82b1fe3"),
    "yolo-world-v2-x": _yolo_world("x", 1150, "cc3mlite_pretrain-8698fbfa"),
    "grounding-dino-t": _grounding_dino("tiny", 690, "o365v1_goldg_grit_v3det"),
    "grounding-dino-b": _grounding_dino("base", 930, "o365v1_goldg_v3det"),
    "grounding-dino-l": _grounding_dino("large", 1380, "o365v2_oiv6_goldg"),
    "owlvit": Entry("OWL-ViT B/32: any words", "Apache-2.0", 610, "google/owlvit-base-patch32"),
    "owlv2": Entry(
        "OWLv2 B/16: any words, finer and slower",
        "Apache-2.0",
        620,
        "google/owlv2-base-patch16-ensemble",
    ),
}


def open_model(source: str | Path) -> Model:
    """The model with this name, path or hub id, downloaded if need be. `auto` is `starter`."""
    model = _open("starter" if source == "auto" else source)
    if model.card.adaptation is None:
        return model
    from skysift.models.adapted import join_base

    return join_base(model, _open)


def _open(source: str | Path) -> Model:
    if isinstance(source, str) and source in CATALOGUE:
        return _open_entry(source, CATALOGUE[source])
    path = Path(source).expanduser()
    if path.exists():
        return _open_path(path.resolve(), str(source))
    if isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", source):
        for name, entry in CATALOGUE.items():
            if entry.repository == source and not entry.file:
                return _open_entry(name, entry)
        # A mistyped path must not be sent to the hub as a name.
        if not path.parent.exists() and path.suffix not in (".pt", ".pth", ".safetensors"):
            try:
                return open_pretrained(source, source, f"see huggingface.co/{source}")
            except hub.UnavailableError as error:
                raise UsageError(f"there is no file or folder {source}, and {error}") from error
    raise UsageError(
        f"there is no model {source}: give a checkpoint file, a folder, a hub id, or one of "
        f"auto, {', '.join(CATALOGUE)}"
    )


def is_on_disk(name: str) -> bool:
    """Whether a named model can be opened with no download."""
    entry = CATALOGUE[name]
    if entry.repository is None:
        return True
    if entry.file:
        return bool(hub.cached_file(entry.repository, entry.file) and hub.cached_folder(CLIP))
    return hub.cached_folder(entry.repository) is not None


def _open_entry(name: str, entry: Entry) -> Model:
    if entry.repository is None:
        return open_checkpoint(STARTER, name)
    if not is_on_disk(name):
        log.info("Downloading %s (about %d MB, %s)", name, entry.megabytes, entry.licence)
    if entry.file is None:
        return open_pretrained(entry.repository, name, entry.licence)
    path = hub.download(entry.repository, entry.file)
    if entry.sha256 not in (None, remembered_sha256(path)):
        log.info("%s is damaged. Downloading it again.", path)
        path = hub.download(entry.repository, entry.file, afresh=True)
        if remembered_sha256(path) != entry.sha256:
            raise hub.UnavailableError(f"{entry.file} came from the hub with the wrong checksum")
    return open_released(path, name)


def _open_path(path: Path, name: str) -> Model:
    if (path / bundle.MANIFEST).is_file():
        return bundle.open_bundle(path, name)
    if (path / "config.json").is_file():
        return open_pretrained(str(path), name, "unstated")
    if (path / checkpoint.FILE_NAME).is_file():
        return open_checkpoint(path / checkpoint.FILE_NAME, name)
    if path.is_dir():
        raise UsageError(f"{name} is a folder with no {checkpoint.FILE_NAME} or config.json")
    # The hub's cache links named files to blobs that have no suffix.
    if {path.suffix.lower(), Path(name).suffix.lower()} & {".pt", ".pth"}:
        return open_released(path, name)
    return open_checkpoint(path, name)
