"""`poses.json`: what it takes to place further boxes exactly as the job placed its own."""

import json
from pathlib import Path
from typing import Any

from skysift.errors import InputError
from skysift.files import write_text
from skysift.geo.options import LocateOptions
from skysift.geo.placing import Placer

_NAME, _FORMAT = "poses.json", 1
_PATHS = ("elevation", "area")


def write_poses(folder: Path, placer: Placer) -> None:
    options = dict(vars(placer.options))
    options |= {name: str(Path(options[name]).absolute()) for name in _PATHS if options[name]}
    content = {"format": _FORMAT, "options": options, "photos": placer.checked_poses()}
    write_text(folder / _NAME, json.dumps(content) + "\n")


def read_poses(folder: Path) -> tuple[LocateOptions, dict[str, dict[str, Any]]]:
    """The job's options, and the poses for `Placer.restore_photos`."""
    try:
        content = json.loads((folder / _NAME).read_bytes())
        if content["format"] != _FORMAT:
            raise InputError(f"{folder / _NAME} is from another version of Skysift")
        options, photos = content["options"], content["photos"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{folder} has no readable {_NAME}: run the detect command again to finish the job"
        ) from error
    options |= {name: Path(options[name]) for name in _PATHS if options[name]}
    return LocateOptions(**options), photos
