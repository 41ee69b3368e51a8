"""Reading `run.json` back."""

import json
import os
from pathlib import Path
from typing import Any

from skysift.errors import UsageError
from skysift.shapes import check_shape, damage_in

_SHAPE = {
    "format_version": int,
    "labels": list[str],
    "prompts": dict[str, list[str]],
    "models": list[dict[str, Any]],
    "settings": dict[str, Any],
    "reading": dict[str, Any],
    "directory": str,
    "sources": dict[str, list[int] | None],
}


def read_run(folder: Path, *needed: str) -> dict[str, Any]:
    """The record of a `detect` job, which must have the `needed` keys."""
    foreign = f"{folder} is not the output of `skysift detect`"
    try:
        text = (folder / "run.json").read_bytes()
    except OSError as error:
        raise UsageError(f"{foreign}: no readable run.json") from error
    with damage_in(folder / "run.json"):
        record: dict[str, Any] = json.loads(text)
        check_shape(record, _SHAPE)
        if b"\0" in os.fsencode("".join([record.get("directory", ""), *record.get("sources", ())])):
            raise ValueError("a path holds a NUL")
    if missing := [key for key in needed if key not in record]:
        raise UsageError(f"{foreign}: its run.json has no {missing[0]}")
    return record
