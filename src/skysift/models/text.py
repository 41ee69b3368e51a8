"""The frozen text encoders. Each turns a sentence into a unit vector."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.nn import functional as F

from skysift.errors import UsageError
from skysift.models.hub import model_folder

_BATCH = 64

Encoder = Callable[[Tensor, Tensor], Tensor]  # Token ids and their mask, to vectors.


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide the report on unused weights, which loading a part of a model always brings."""
    logging = transformers.utils.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def _sentence_model(folder: Path) -> Encoder:
    model = transformers.AutoModel.from_pretrained(folder)
    return lambda ids, mask: (model(ids, mask).last_hidden_state * mask[..., None]).sum(1)


def _paired_model(folder: Path) -> Encoder:
    model = transformers.CLIPModel.from_pretrained(folder)
    return _projected(model.text_model, model.text_projection)


def _detector_model(folder: Path) -> Encoder:
    model = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(folder)
    towers = getattr(model, model.config.model_type)
    return _projected(towers.text_model, towers.text_projection)


def _projected(tower: Any, projection: Any) -> Encoder:
    return lambda ids, mask: projection(tower(input_ids=ids, attention_mask=mask).pooler_output)


_LOADERS: dict[str, Callable[[Path], Encoder]] = {
    "bert": _sentence_model,
    "clip": _paired_model,
    "owlvit": _detector_model,
    "owlv2": _detector_model,
}


@lru_cache(maxsize=2)
def _load(name: str) -> tuple[Any, Encoder, int]:
    folder = model_folder(name)
    with quiet_transformers():
        config = transformers.AutoConfig.from_pretrained(folder)
        if config.model_type not in _LOADERS:
            kinds = ", ".join(_LOADERS)
            raise UsageError(f"text encoder {name} is a {config.model_type}, not one of {kinds}")
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        limit = getattr(config, "text_config", config).max_position_embeddings
        return tokenizer, _LOADERS[config.model_type](folder), limit


@torch.no_grad()
def encode(name: str, sentences: Sequence[str]) -> np.ndarray:
    """(sentences, width), from the hub model or folder `name`."""
    tokenizer, encoder, limit = _load(name)
    vectors = []
    for start in range(0, len(sentences), _BATCH):
        batch = list(sentences[start : start + _BATCH])
        tokens = tokenizer(batch, padding=True, return_tensors="pt", verbose=False)
        if (length := tokens.input_ids.shape[1]) > limit:
            longest = batch[int(tokens.attention_mask.sum(1).argmax())]
            raise UsageError(f"{longest!r} is {length} tokens long, and this model reads {limit}")
        vectors.append(F.normalize(encoder(tokens.input_ids, tokens.attention_mask).float()))
    return torch.cat(vectors).numpy()
