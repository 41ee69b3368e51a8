"""Prompt embeddings, cached on disk by encoder and sentence."""

import io
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from skysift.files import cache_folder, fingerprint, replacing

Encode = Callable[[str, Sequence[str]], np.ndarray]  # From an encoder's name and sentences.


def _encode(encoder: str, sentences: Sequence[str]) -> np.ndarray:
    from skysift.models.text import encode

    return encode(encoder, sentences)


def embed_prompts(
    encoder: str, sentences: Sequence[str], encode: Encode = _encode, variant: str = ""
) -> list[np.ndarray]:
    """One embedding for each sentence, from the hub model or folder `encoder`.

    Another way to `encode` needs a `variant` of its own, which keeps its results apart.
    """
    # A folder can be refilled under the same name; a hub id keeps its meaning.
    files = sorted(Path(encoder).iterdir()) if Path(encoder).is_absolute() and sentences else []
    folder = cache_folder() / "prompts" / fingerprint(encoder, [f.stat().st_mtime for f in files])
    paths = {sentence: folder / variant / f"{fingerprint(sentence)}.npz" for sentence in sentences}
    found = {}
    for sentence, path in paths.items():
        # A zip file has checksums, and fails in many ways. A damaged entry is encoded again.
        with suppress(Exception), path.open("rb") as file:
            found[sentence] = np.load(io.BytesIO(zipfile.ZipFile(file).read("arr_0.npy")))
    if missing := [sentence for sentence in paths if sentence not in found]:
        for sentence, embedding in zip(missing, encode(encoder, missing), strict=True):
            found[sentence] = embedding
            with suppress(OSError), replacing(paths[sentence]) as scratch:
                np.savez(scratch, embedding)
    return [found[sentence] for sentence in sentences]
