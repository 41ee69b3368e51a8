"""The `export` job: write a bundle, and prove it against the model that it came from."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from safetensors.numpy import save
from scipy.special import expit

from skysift.errors import SkysiftError, UsageError
from skysift.files import sha256, write_json, writing
from skysift.jobs.calibration import Calibration, Verdict
from skysift.models import bundle
from skysift.models.catalogue import open_model
from skysift.models.model import Model
from skysift.runtime.compiled import CompiledEngine
from skysift.runtime.eager import EagerEngine
from skysift.runtime.export import export_graph, export_text_encoder
from skysift.vocabulary import Vocabulary

_LARGEST_SCORE_ERROR = 1e-3


@dataclass(frozen=True)
class Exported:
    """What a bundle holds."""

    folder: Path
    """A valid model."""
    takes_new_prompts: bool
    int8_by_default: bool
    int8: Verdict | None
    """How INT8 compared with float, if it was calibrated now."""


def export(
    model: str | Path,
    out: str | Path,
    *,
    int8: bool = False,
    calibrate: str | Path | None = None,
    prompts: str | Iterable[str] | None = None,
    text_encoder: bool = True,
) -> Exported:
    """Write a bundle to `out`. One that fails its checks is not written.

    `calibrate` is a dataset of real pictures for `int8`. `prompts` are encoded now and stored, so
    they work even in a bundle without its `text_encoder`.
    """
    source, out = open_model(model), Path(out)
    if out.is_file() or (any(out.glob("[!.]*")) and not (out / bundle.MANIFEST).is_file()):
        raise UsageError(f"{out} is not empty and holds no bundle: choose another folder")
    if calibrate and not int8:
        raise UsageError("--calibrate is for --int8")
    if int8 and not calibrate and not source.card.ranges:
        raise UsageError("--int8 needs real pictures to measure on: add --calibrate DATASET")
    calibration = Calibration(calibrate, source) if calibrate else None
    words = _stored_prompts(source, prompts, calibration)
    text = source.embed(words)

    out.mkdir(parents=True, exist_ok=True)
    with writing(out), tempfile.TemporaryDirectory(prefix=".", dir=out) as scratch:
        staged = Path(scratch)
        graphs = {precision: staged / file for precision, file in bundle.GRAPHS.items()}
        # Not `save_file`, whose file only its owner may read.
        (staged / bundle.EMBEDDINGS).write_bytes(save({"embeddings": text}))
        text = text[: source.card.max_prompts]
        export_graph(source, text, graphs["float"])
        card = replace(source.card, adaptation=None, ranges=None)
        made = replace(source, card=card, graphs=graphs)
        parameters = _check_float(source, made, text)

        verdict, by_default = None, int8 and source.card.int8_by_default
        if int8:
            ranges = calibration.measure(graphs["float"]) if calibration else source.card.ranges
            export_graph(source, text, graphs["int8"], ranges)
        if calibration:
            verdict = calibration.compare(made)
            if verdict.broken:
                raise SkysiftError(f"INT8 loses too much, so nothing was exported: {verdict}")
            by_default = verdict.harmless

        max_tokens = None
        if text_encoder and source.plain_text and not card.closed:
            paths = staged / bundle.TEXT_GRAPH, staged / bundle.TOKENIZER
            max_tokens = export_text_encoder(card.text_encoder, *paths)
        manifest = {
            "format": bundle.FORMAT_VERSION,
            "source": {"name": Path(source.name).name, "checksum": source.checksum},
            "card": replace(card, int8_by_default=by_default).to_dict(),
            "parameters": parameters,
            "prompts": words,
            "max_tokens": max_tokens,
            "files": {path.name: sha256(path) for path in sorted(staged.iterdir())},
        }
        write_json(staged / bundle.MANIFEST, manifest)
        if max_tokens:
            _check_text(source, bundle.open_bundle(staged, str(out)))
        for name in (*bundle.FILES, bundle.MANIFEST):
            if (staged / name).exists():
                (staged / name).replace(out / name)
            else:
                (out / name).unlink(missing_ok=True)
    return Exported(out, max_tokens is not None, by_default, verdict)


def _stored_prompts(
    model: Model, prompts: str | Iterable[str] | None, calibration: Calibration | None
) -> list[str]:
    card = model.card
    asked = (
        [w for row in Vocabulary.parse(prompts).prompts.values() for w in row] if prompts else []
    )
    if card.closed:
        if unknown := [word for word in asked if not card.knows(word)]:
            raise UsageError(f"{model.name} never learned {unknown[0]!r}")
        asked = []
    elif calibration:
        asked += calibration.prompts
    return list(dict.fromkeys([*card.context, *card.classes, *asked])) or ["object"]


def _check_float(source: Model, made: Model, text: np.ndarray) -> int:
    """Compare the graph with PyTorch, at another shape than was traced. Gives the parameters."""
    sight, network = source.card.sight, source.load_network()
    shape = (sight.tile, sight.tile) if sight.fixed else (160, 224)
    rows, columns = np.indices(shape)
    tile = np.dstack([rows * 3, columns * 5, rows * columns // 16]).astype(np.uint8)[None]
    answers = (
        e.run(tile, text[:3])[1] for e in (EagerEngine(network), CompiledEngine(made, keep=False))
    )
    # Sorted, since a transformer's queries come in the order of nearly equal scores.
    expected, scores = (np.sort(expit(logits), axis=1) for logits in answers)
    if not (error := np.abs(scores - expected).max()) < _LARGEST_SCORE_ERROR:
        raise SkysiftError(f"the exported scores are off by {error:.2g}, so nothing was exported")
    return sum(weight.numel() for weight in network.parameters())


def _check_text(source: Model, made: Model) -> None:
    probe = ["a red fishing boat"]
    if not np.allclose(made.embed(probe), source.embed(probe), atol=1e-3):
        raise SkysiftError("the exported text encoder is wrong, so nothing was exported")
