"""Detectors in the layout of the transformers library, on the hub or in a folder."""

import json
from pathlib import Path

from skysift.errors import UsageError
from skysift.files import remembered_sha256
from skysift.models import hub
from skysift.models.grounding_dino import weights as dino
from skysift.models.model import Model
from skysift.models.owl import weights as owl
from skysift.shapes import damage_in

# By `model_type`: a module with `describe(config, source, licence)` and `load(folder, card)`.
_READERS = {"owlvit": owl, "owlv2": owl, "grounding-dino": dino, "mm-grounding-dino": dino}


def open_pretrained(source: str, name: str, licence: str) -> Model:
    """The model with the hub id or absolute path `source`."""
    # The configuration alone first, so that a model of another kind costs no large download.
    local = Path(source).is_absolute()
    file = Path(source, "config.json") if local else hub.download(source, "config.json")
    with damage_in(file, hub.remedy(file.parent)):
        config = json.loads(file.read_bytes())
        if "model_type" not in config:
            raise UsageError(f"{name}: config.json does not describe a model")
        if (kind := config["model_type"]) not in _READERS:
            raise UsageError(f"{name} is a {kind} model; Skysift reads {', '.join(_READERS)}")
        reader = _READERS[kind]
        card = reader.describe(config, source, licence)
    folder = hub.model_folder(source)
    if (weights := hub.weights_in(folder)) is None:
        raise UsageError(f"{name} has no weights file")
    return Model(name, card, remembered_sha256(weights), lambda: reader.load(folder, card))
