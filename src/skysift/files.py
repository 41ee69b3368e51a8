"""Storing files so that a crash or a second process never leaves half of one."""

import hashlib
import json
import os
import re
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from skysift.errors import UsageError

_WORTH_REMEMBERING = 20_000_000  # Bytes. Anything smaller is hashed in milliseconds.


@contextmanager
def writing(path: Path, scratch: Path | None = None) -> Iterator[None]:
    """Name `path` in an `OSError` that names no file, as a full disk's does, or only `scratch`."""
    try:
        yield
    except OSError as error:
        if error.errno and str(error.filename or scratch) == str(scratch):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path to write to, which takes the place of `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{secrets.token_hex(6)}{path.suffix}")
    try:
        with writing(path, scratch):
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            scratch.replace(path)
    finally:
        with suppress(OSError):  # A read-only disk refuses this even where there is no file.
            scratch.unlink()


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Give an empty folder to fill, which takes the place of `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing(path), tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
        new = Path(scratch, "new")
        new.mkdir()
        yield new
        if path.exists():
            path.rename(Path(scratch, "old"))
        new.rename(path)


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Keep other jobs out of `folder`. The system lets go of it if this process dies."""
    from filelock import FileLock, Timeout

    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise UsageError(f"another job is writing to {folder} right now") from None
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}") from error
    with lock:
        yield


def append(path: Path, data: bytes) -> None:
    """Add to the end of a file. Its readers must pass over a last line that is cut short."""
    with writing(path), path.open("ab") as file:
        file.write(data)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 atomically."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    """Write indented JSON atomically."""
    write_text(path, json.dumps(content, indent=2) + "\n")


def check_size(path: Path, megabytes: int) -> None:
    """Refuse, before reading it, a file that would have to fit in memory."""
    if (size := path.stat().st_size) > megabytes * 10**6:
        raise UsageError(f"{path} has {size / 1e6:,.0f} MB, past the limit of {megabytes:,} MB")


def sha256(path: Path) -> str:
    """The checksum of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remembered_sha256(path: Path) -> str:
    """The checksum of a large file, read again only after the file has changed."""
    status = path.stat()
    if status.st_size < _WORTH_REMEMBERING:
        return sha256(path)
    identity = fingerprint(path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    note = cache_folder() / "checksums" / identity
    with suppress(OSError, ValueError):
        if re.fullmatch("[0-9a-f]{64}", checksum := note.read_text()):
            return checksum
    checksum = sha256(path)
    with suppress(OSError):  # A device may have nowhere to write.
        write_text(note, checksum)
    return checksum


def fingerprint(*parts: Any) -> str:
    """A short name that changes whenever any of the JSON-like `parts` does."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:24]


def cache_folder() -> Path:
    """Where compiled graphs and prompt embeddings are kept. Deleting it loses nothing."""
    return Path(os.environ.get("SKYSIFT_CACHE") or user_cache_path("skysift"))
