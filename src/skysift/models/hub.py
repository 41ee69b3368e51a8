"""Files from the Hugging Face hub. The network is used only for what is not already on disk."""

import os
from pathlib import Path

from skysift.errors import UsageError

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")  # The second is read as plain tensors.
_TOKENIZERS = (("tokenizer.json",), ("vocab.txt",), ("vocab.json", "merges.txt"))


class UnavailableError(UsageError):
    """A model is neither on disk nor to be had from the hub."""


def cached_file(repository: str, name: str) -> Path | None:
    """A file that was downloaded before."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repository, name)
    return Path(found) if isinstance(found, str) else None


def cached_folder(repository: str) -> Path | None:
    """A transformers model that was downloaded before, whole."""
    config = cached_file(repository, "config.json")
    return config.parent if config and _is_whole(config.parent) else None


def download(repository: str, name: str) -> Path:
    """One file of a repository."""
    path = cached_file(repository, name) or _snapshot(repository, [name]) / name
    if not path.is_file():
        raise UnavailableError(f"cannot download {name} from {repository}")
    return path


def model_folder(source: str) -> Path:
    """The folder of a transformers model, with its weights and tokenizer, by path or hub id."""
    if Path(source).is_absolute():
        return Path(source)
    if folder := cached_folder(source):
        return folder
    for weights in _WEIGHTS:
        folder = _snapshot(source, ["*.json", "*.txt", weights])
        if _is_whole(folder):
            return folder
    raise UnavailableError(f"{source} lacks a configuration, a tokenizer or weights")


def weights_in(folder: Path) -> Path | None:
    """The weights file of a transformers model."""
    return next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)


def has_tokenizer(folder: Path) -> bool:
    """Without these files transformers makes up an empty one, to which all words are alike."""
    return any(all((folder / name).is_file() for name in names) for names in _TOKENIZERS)


def _is_whole(folder: Path) -> bool:
    """False after an interrupted download, which leaves some of the files."""
    return (
        has_tokenizer(folder)
        and (folder / "config.json").is_file()
        and weights_in(folder) is not None
    )


def _snapshot(repository: str, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repository, allow_patterns=patterns))
    except Exception as error:  # The hub client raises its own, its HTTP library's and the OS's.
        cause = str(error).strip().partition("\n")[0]
        raise UnavailableError(f"cannot download {repository}: {cause}") from error
