"""A bundle: a model as ONNX graphs and JSON, which runs without torch or transformers."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from safetensors.numpy import load_file

from skysift.errors import UsageError
from skysift.files import fingerprint, remembered_sha256
from skysift.graphs import compile_graph
from skysift.models.checkpoint import parse_card
from skysift.models.model import Model
from skysift.shapes import check_shape, damage_in

FORMAT_VERSION = 1
MANIFEST = "bundle.json"  # What makes a folder a bundle. It has the checksum of every other file.
GRAPHS = {"float": "model.onnx", "int8": "model-int8.onnx"}
EMBEDDINGS, TEXT_GRAPH, TOKENIZER = "prompts.safetensors", "text.onnx", "tokenizer.json"
FILES = (*GRAPHS.values(), EMBEDDINGS, TEXT_GRAPH, TOKENIZER)
_SHAPE = {"prompts": list[str], "parameters": int, "max_tokens": int | None}


@dataclass(frozen=True, eq=False, kw_only=True)
class Bundle(Model):
    """Encodes new prompts with its own copy of the text encoder, if it has one."""

    folder: Path
    parameters: int
    max_tokens: int | None

    def _encode(self, prompts: Sequence[str]) -> list[np.ndarray]:
        rows = []
        for prompt in prompts:
            if self.max_tokens is None:
                raise UsageError(
                    f"{self.name} has no text encoder and no embedding of {prompt!r}: export it "
                    "again, naming that in --prompts"
                )
            tokenizer, request = self._encoder
            ids = np.array([tokenizer.encode(self.card.template.format(prompt)).ids], np.int64)
            if ids.size > self.max_tokens:
                limit = f"this model reads {self.max_tokens}"
                raise UsageError(f"{prompt!r} is {ids.size} tokens long, and {limit}")
            rows.append(request.infer([ids])[0][0])
        return rows

    @cached_property
    def _encoder(self) -> tuple[Any, Any]:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(self.folder / TOKENIZER))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer, compile_graph(self.folder / TEXT_GRAPH).create_infer_request()


def open_bundle(folder: Path, name: str) -> Bundle:
    """The model in a folder that `export` wrote."""
    with damage_in(folder / MANIFEST, "copy the bundle again"):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > FORMAT_VERSION:
            raise UsageError(f"{name} has format {manifest['format']}: it needs a newer Skysift")
        check_shape(manifest, _SHAPE)
        card, listed = parse_card(manifest["card"]), manifest["files"]
        sizes = {key: manifest[key] for key in ("parameters", "max_tokens")}
        needed = (
            GRAPHS["float"],
            EMBEDDINGS,
            *((TEXT_GRAPH, TOKENIZER) if sizes["max_tokens"] else ()),
        )
        files = {file: listed[file] for file in FILES if file in listed or file in needed}
        for file, checksum in files.items():
            if not (folder / file).is_file() or remembered_sha256(folder / file) != checksum:
                raise UsageError(f"{folder / file} is missing or damaged: copy the bundle again")
        embeddings = load_file(folder / EMBEDDINGS)["embeddings"]
        stored = dict(zip(manifest["prompts"], embeddings, strict=True))

    def no_network() -> NoReturn:
        raise UsageError(f"{name} is a bundle, which only detects: use the model it was made from")

    graphs = {precision: folder / file for precision, file in GRAPHS.items() if file in files}
    checksum = fingerprint(files)
    return Bundle(name, card, checksum, no_network, stored, graphs=graphs, folder=folder, **sizes)
