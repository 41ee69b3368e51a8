"""Compiled graphs on disk, safe against a crash, damage and a second process."""

import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from skysift.files import cache_folder, fingerprint, replacing
from skysift.graphs import OPTIONS, core


def cached(key: str, build: Callable[[], Any]) -> Any:
    """The compiled graph named `key`. Where it cannot be stored, it is built each time."""
    runtime = core().get_versions("CPU")["CPU"].build_number
    processor = core().get_property("CPU", "FULL_DEVICE_NAME")
    path = cache_folder() / "graphs" / f"{fingerprint(key, runtime, processor)}.blob"
    if compiled := _read(path):
        return compiled
    from filelock import FileLock

    with ExitStack() as stack:
        with suppress(OSError):  # The system drops this lock if its holder dies.
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_suffix(".lock")))
        if compiled := _read(path):  # Another process wrote it while this one waited.
            return compiled
        compiled = build()
        with suppress(OSError), replacing(path) as scratch, scratch.open("wb") as file:
            blob = compiled.export_model().getbuffer()
            file.write(_check(blob))
            file.write(blob)
    return compiled


def _read(path: Path) -> Any:
    with suppress(OSError, RuntimeError), path.open("rb") as file:
        check, blob = file.read(4), file.read()
        if check == _check(blob):
            return core().import_model(blob, "CPU", OPTIONS)
    return None


def _check(blob: bytes | memoryview) -> bytes:
    return zlib.crc32(blob).to_bytes(4)
