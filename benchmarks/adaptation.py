"""Adaptation measured on real data. Run a command again to go on where it stopped.

    python benchmarks/adaptation.py visdrone OUT   # owlvit: the paper's Table 1 in small
    python benchmarks/adaptation.py nwpu OUT       # starter: classes that it never saw
    python benchmarks/adaptation.py memory         # one DroneFINE-T step at 800x1333
    python benchmarks/adaptation.py speed MODEL... # what adapters cost in the compiled graph

Name rows of `VARIANTS` after OUT to run those, such as `dronefine paper-gate` for the two forms of
equation 11. The data is found through SKYSIFT_DATA.
"""

import json
import resource
import subprocess
import sys
import time
import timeit
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
from cyclopts import App
from peers import DATA

import skysift
from skysift.adapters.options import METHODS
from skysift.adapters.words import LISTS
from skysift.datasets.dataset import Dataset
from skysift.datasets.read import read_dataset
from skysift.evaluation.compare import compare
from skysift.evaluation.score import Score
from skysift.files import fingerprint, write_json, write_text
from skysift.models.catalogue import open_model
from skysift.runtime.compiled import CompiledEngine

# The options of `skysift adapt` for each row of the paper's Tables 1, 3 and 4.
VARIANTS = {
    **{method: f"--method {method}" for method in METHODS},
    "paper-gate": "--gate-form paper",
    "no-foreground": "--method hyperadapter --foreground mean",
    "hyperadapter+objseeker": "--method hyperadapter --foreground objseeker",
    "no-contrast": "--method semanticgate --contrast 0",
    "single-gate": "--method semanticgate --gates 1",
    **{f"rank-{rank}": f"--rank {rank}" for rank in (32, 96)},
    **{f"{method}-128": f"--method {method} --rank 128" for method in ("lora", "mona")},
    **{f"words-{name}": f"--method semanticgate --background {name}" for name in LISTS},
}

app = App(help=__doc__)


@app.command
def visdrone(out: Path, *rows: str, steps: int = 500, images: int | None = None) -> None:
    """Adapt owlvit to VisDrone with equal steps. `images` limits what is scored, for a trial."""
    tests = {
        "VisDrone": _first(DATA / "VisDrone2019-DET-val", images),
        "coco-mini": _first(DATA / "coco-mini", images),
    }
    models = {"zero-shot": ("owlvit", {})}
    for row in rows or ("head", "dronefine", "lora", "mona"):
        call = [
            DATA / "VisDrone2019-DET-train",
            "--model",
            "owlvit",
            "--steps",
            steps,
            "--no-score",
        ]
        models[row] = _adapt(out, row, call)
    _report(out, models, tests)


@app.command
def nwpu(out: Path, *rows: str, minutes: float = 10, images: int | None = None) -> None:
    """Adapt starter to NWPU VHR-10 in equal time, which covers the whole command."""
    call = [DATA / "nwpu-vhr10", "--model", "starter", "--minutes", minutes]
    models = {row: _adapt(out, row, call) for row in rows or ("head", "dronefine", "full")}
    _report(out, models, {"NWPU": _first(DATA / "nwpu-vhr10", images)})


def _first(path: Path, images: int | None) -> Dataset:
    dataset = read_dataset(path)
    return replace(dataset, samples=dataset.samples[:images])


def _adapt(out: Path, row: str, call: list[object]) -> tuple[str, dict]:
    """In a process of its own, as a user would run it."""
    if row not in VARIANTS:
        sys.exit(f"{row} is none of {', '.join(VARIANTS)}")
    command = [sys.executable, "-m", "skysift", "adapt", *call, *VARIANTS[row].split()]
    command += ["--out", out / row, "--json"]
    return str(out / row), json.loads(subprocess.check_output(list(map(str, command))))


def _score(model: str, dataset: Dataset, out: Path) -> Score:
    """With `evaluate`'s defaults. The detections are kept, so that each model runs once."""
    key = fingerprint(open_model(model).checksum, [str(sample.path) for sample in dataset.samples])
    path = out / "predictions" / f"{key}.jsonl"
    if not path.is_file():
        found = skysift.evaluate(dataset, model=model).predictions.found
        lines = (
            json.dumps({"source": sample.path.name, "detections": own.to_records()}) + "\n"
            for sample, own in zip(dataset.samples, found, strict=True)
        )
        write_text(path, "".join(lines))
    return skysift.evaluate(dataset, predictions=path).score


def _report(out: Path, models: dict[str, tuple[str, dict]], tests: dict[str, Dataset]) -> None:
    """A table for each dataset, with 95% intervals on the gain over each baseline."""
    baselines = [row for row in ("zero-shot", "head") if row in models] or [next(iter(models))]
    results = {row: {"adaptation": report} for row, (_, report) in models.items()}
    lines = []
    for title, dataset in tests.items():
        scores = {row: _score(model, dataset, out) for row, (model, _) in models.items()}
        headings = ["Method", "Added", "Trained", "Steps", "Minutes", "AP", "AP50"]
        headings += [f"AP over {row}" for row in baselines]
        lines += [f"{title}, {len(dataset.samples)} images", "", _row(headings)]
        lines.append(_row(["---"] * len(headings)))
        for row, score in scores.items():
            report = models[row][1]
            gains = {name: compare(scores[name], score) for name in baselines if name != row}
            results[row][title] = score.to_json() | {k: asdict(v) for k, v in gains.items()}
            counts = (
                report.get(key, 0) for key in ("added_parameters", "trained_parameters", "steps")
            )
            cells = [row, *(f"{count:,}" for count in counts)]
            cells += [
                f"{report.get('seconds', 0) / 60:.1f}",
                f"{score.ap:.3f}",
                f"{score.ap50:.3f}",
            ]
            for gain in map(gains.get, baselines):
                cells.append(
                    f"{gain.ap:+.3f} ({gain.low:+.3f} to {gain.high:+.3f})" if gain else ""
                )
            lines.append(_row(cells))
        lines.append("")
    write_json(out / "results.json", results)
    write_text(out / "results.md", "\n".join(lines))
    print("\n".join(lines))


def _row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


@app.command
def speed(*models: str) -> None:
    """Processor time of the network alone for 1344x768 pixels, or for its one fixed tile."""
    for model in map(open_model, models):
        engine, sight = CompiledEngine(model), model.card.sight
        tile = np.zeros((1, *((sight.tile,) * 2 if sight.fixed else (768, 1344)), 3), np.uint8)
        run = partial(engine.run, tile, model.embed(model.card.classes or ["car"]), 0.0)
        _, *seconds = timeit.repeat(run, timer=time.process_time, repeat=11, number=1)
        print(f"{model.name}: {1000 * np.median(seconds):.0f} ms, the median of {len(seconds)}")


@app.command
def memory(objects: int = 100) -> None:
    """One AdamW step of DroneFINE-T in float32, on a picture of 800x1333 with ten classes.

    Swin-T and BERT have their pretrained weights, and the rest is random.
    """
    import torch
    import transformers as hub

    from skysift.adapters.network import Adapted
    from skysift.adapters.options import AdapterOptions
    from skysift.adapters.prompting import HIERARCHY
    from skysift.models.family import Targets
    from skysift.models.grounding_dino.network import GroundingDino
    from skysift.models.grounding_dino.text import PhraseEncoder
    from skysift.models.grounding_dino.weights import describe

    swin, bert = "microsoft/swin-tiny-patch4-window7-224", "google-bert/bert-base-uncased"
    backbone = {"model_type": "swin", "out_indices": [2, 3, 4]}
    card = describe({"model_type": "mm-grounding-dino", "backbone_config": backbone}, bert, "")
    base = GroundingDino(**card.config)
    pretrained = hub.SwinModel.from_pretrained(swin)
    base.backbone.embeddings.load_state_dict(pretrained.embeddings.state_dict())
    base.backbone.stages.load_state_dict(pretrained.encoder.layers.state_dict())
    encoder = PhraseEncoder(hub.AutoModel.from_pretrained(bert))
    sentences = [card.template.format(word) for word in (*HIERARCHY, *LISTS["all"])]
    tokens = hub.AutoTokenizer.from_pretrained(bert)(sentences, padding=True, return_tensors="pt")
    with torch.no_grad():
        text, words = encoder(tokens.input_ids, tokens.attention_mask).split([10, 20])
        network = Adapted(base, AdapterOptions(), 1344, base.anatomy().words(words)).train()
    trained = [weight for weight in network.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(trained, 1e-4)

    starts, rows = 760 * torch.rand(objects, 2), torch.arange(objects)
    boxes = torch.cat([starts, starts + 30], 1)
    targets = Targets(boxes, rows % 10, 0 * rows, boxes[:0], rows[:0])
    began = time.perf_counter()
    loss = sum(network.loss(torch.rand(1, 3, 800, 1333), text[None], targets, {}).values())
    loss.backward()
    optimiser.step()
    print(
        f"{network.added_parameters:,} added and {sum(x.numel() for x in trained):,} trained, loss "
        f"{loss.item():.1f}, finite gradients: {all(x.grad.isfinite().all() for x in trained)}, "
        f"{time.perf_counter() - began:.0f} s on {torch.get_num_threads()} threads, peak memory "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    app()
