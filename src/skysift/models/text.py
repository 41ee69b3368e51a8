"""The frozen text encoders. Each turns a sentence into one row: most, into a unit vector."""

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

from skysift.errors import SkysiftError, UsageError
from skysift.models.grounding_dino.text import PhraseEncoder, load_phrase_encoder
from skysift.models.hub import has_tokenizer, model_folder, remedy

_BATCH = 64


class SentenceEncoder(torch.nn.Module):
    """The mean of a tower's tokens or, with a `projection`, its pooled token."""

    def __init__(self, tower: Any, projection: Any = None) -> None:
        super().__init__()
        self.tower, self.projection = tower, projection

    def forward(self, ids: Tensor, mask: Tensor, named: Tensor | None = None) -> Tensor:
        """`named` marks the name within its sentence, which is of no use to one vector."""
        output = self.tower(input_ids=ids, attention_mask=mask)
        if self.projection is None:
            return F.normalize((output.last_hidden_state * mask[..., None]).sum(1).float())
        return F.normalize(self.projection(output.pooler_output).float())

    def blend(self, rows: Tensor) -> Tensor:
        """One vector for several sentences about the same name."""
        return F.normalize(rows.mean(0), dim=0)


Encoder = SentenceEncoder | PhraseEncoder


@contextmanager
def quiet_transformers(folder: Path) -> Iterator[None]:
    """For loading: hides the report on unused weights, and explains a damaged file."""
    logging = transformers.utils.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except (SkysiftError, MemoryError):
        raise
    except Exception as error:  # Each kind of file has its own parser, and its own errors.
        cause = str(error).strip().partition("\n")[0]
        raise UsageError(
            f"a file in {folder} is damaged or incomplete ({cause:.200}): {remedy(folder)}"
        ) from error
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def _sentence_model(folder: Path) -> Encoder:
    return SentenceEncoder(transformers.AutoModel.from_pretrained(folder))


def _paired_model(folder: Path) -> Encoder:
    model = transformers.CLIPModel.from_pretrained(folder)
    return SentenceEncoder(model.text_model, model.text_projection)


def _detector_model(folder: Path) -> Encoder:
    model = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(folder)
    towers = getattr(model, model.config.model_type)
    return SentenceEncoder(towers.text_model, towers.text_projection)


_LOADERS: dict[str, Callable[[Path], Encoder]] = {
    "bert": _sentence_model,
    "clip": _paired_model,
    "owlvit": _detector_model,
    "owlv2": _detector_model,
    "grounding-dino": load_phrase_encoder,
    "mm-grounding-dino": load_phrase_encoder,
}


@lru_cache(maxsize=2)
def load_encoder(name: str) -> tuple[Any, Encoder, int]:
    """The tokenizer, the encoder, and the most tokens that it reads."""
    folder = model_folder(name)
    if not has_tokenizer(folder):
        raise UsageError(f"{folder} has no tokenizer: save the model's processor there too")
    with quiet_transformers(folder):
        config = transformers.AutoConfig.from_pretrained(folder)
        if config.model_type not in _LOADERS:
            kinds = ", ".join(_LOADERS)
            raise UsageError(f"text encoder {name} is a {config.model_type}, not one of {kinds}")
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        limit = getattr(config, "text_config", config).max_position_embeddings
        return tokenizer, _LOADERS[config.model_type](folder).requires_grad_(False), limit


@torch.no_grad()
def encode(name: str, sentences: Sequence[str]) -> np.ndarray:
    """(sentences, width), from the hub model or folder `name`."""
    tokenizer, encoder, limit = load_encoder(name)
    encoder.cpu()  # Learning a prompt's context may have left it on a GPU.
    vectors = []
    for start in range(0, len(sentences), _BATCH):
        batch = list(sentences[start : start + _BATCH])
        tokens = tokenizer(batch, padding=True, return_tensors="pt", verbose=False)
        if (length := tokens.input_ids.shape[1]) > limit:
            longest = batch[int(tokens.attention_mask.sum(1).argmax())]
            raise UsageError(f"{longest!r} is {length} tokens long, and this model reads {limit}")
        vectors.append(encoder(tokens.input_ids, tokens.attention_mask))
    return torch.cat(vectors).numpy()
