"""Files from the Hugging Face hub. The network is used only for what is not already on disk."""

import os
from collections.abc import Callable
from pathlib import Path

from skysift.errors import UsageError

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")  # The second is read as plain tensors.
_TOKENIZERS = (("tokenizer.json",), ("vocab.txt",), ("vocab.json", "merges.txt"))
_TIMEOUT = 10.0  # Seconds.


class UnavailableError(UsageError):
    """A model is neither on disk nor to be had from the hub."""


class OfflineError(UnavailableError):
    """The hub does not answer, so no other download will work either."""


def cached_file(repository: str, name: str) -> Path | None:
    """A file that was downloaded before."""
    from huggingface_hub import try_to_load_from_cache

    try:
        found = try_to_load_from_cache(repository, name)
    except (OSError, ValueError):  # A cache that cannot be read holds nothing.
        return None
    return Path(found) if isinstance(found, str) else None


def cached_folder(repository: str) -> Path | None:
    """A transformers model that was downloaded before, whole."""
    config = cached_file(repository, "config.json")
    return config.parent if config and _is_whole(config.parent) else None


def download(repository: str, name: str, *, afresh: bool = False) -> Path:
    """One file of a repository. With `afresh`, it takes the place of the copy on disk."""
    cached = None if afresh else cached_file(repository, name)
    return cached or _snapshot(repository, lambda _: [name], afresh)


def model_folder(source: str) -> Path:
    """The folder of a transformers model, with its weights and tokenizer, by path or hub id."""
    if Path(source).is_absolute():
        return Path(source)

    def choose(names: list[str]) -> list[str]:
        weights = [name for name in _WEIGHTS if name in names]
        if not weights or "config.json" not in names or not _has_tokenizer(names.__contains__):
            raise UnavailableError(f"{source} lacks a configuration, a tokenizer or weights")
        small = [name for name in names if name.endswith((".json", ".txt")) and "/" not in name]
        return [*small, weights[0]]  # The weights last, so that they prove the rest to be there.

    return cached_folder(source) or _snapshot(source, choose).parent


def remedy(folder: Path) -> str:
    """What to do about a damaged file in the folder of a model."""
    if folder.parent.name != "snapshots":
        return "copy it again"
    # Its files are links: with only those deleted, the same damaged ones would be linked again.
    return f"delete {folder.parent.parent} to download it again"


def weights_in(folder: Path) -> Path | None:
    """The weights file of a transformers model."""
    return next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)


def has_tokenizer(folder: Path) -> bool:
    """Without these files transformers makes up an empty one, to which all words are alike."""
    return _has_tokenizer(lambda name: (folder / name).is_file())


def _has_tokenizer(has: Callable[[str], bool]) -> bool:
    return any(all(map(has, names)) for names in _TOKENIZERS)


def _is_whole(folder: Path) -> bool:
    """False after an interrupted download, which leaves some of the files."""
    return (
        has_tokenizer(folder)
        and (folder / "config.json").is_file()
        and weights_in(folder) is not None
    )


def _snapshot(
    repository: str, choose: Callable[[list[str]], list[str]], afresh: bool = False
) -> Path:
    """Download the files that `choose` picks from the repository's, and give the last.

    Not `snapshot_download`, which waits for ever on a network that takes a connection and says
    nothing, and whose threads go on downloading after Ctrl-C.
    """
    from huggingface_hub import constants, errors, hf_hub_download, model_info

    # The variable is for the client's native part. Python's read it on import, maybe long ago.
    if os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1") == "1":
        constants.HF_HUB_DISABLE_TELEMETRY = True
    names, failed = None, f"cannot download {repository}"
    try:
        listing = model_info(repository, revision="main", timeout=_TIMEOUT)
        names = [file.rfilename for file in listing.siblings or ()]
        paths = [hf_hub_download(repository, name, force_download=afresh) for name in choose(names)]
    except UnavailableError:
        raise
    except errors.RepositoryNotFoundError as error:
        raise UnavailableError(f"{failed}: there is no such model, or it needs a login") from error
    except Exception as error:  # The hub client raises its own, its HTTP library's and the OS's.
        cause = str(error).strip().partition("\n")[0]
        if names is None and not isinstance(error, errors.HfHubHTTPError):
            raise OfflineError(
                f"{failed}: no answer from {constants.ENDPOINT} ({cause})"
            ) from error
        if isinstance(error, OSError) and error.strerror:
            cause = f"{constants.HF_HUB_CACHE}: {error.strerror}"
        raise UnavailableError(f"{failed}: {cause}") from error
    return Path(paths[-1])
