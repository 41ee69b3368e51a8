"""Detection on the CPU, beside Ultralytics and ONNX Runtime.

    python benchmarks/detection.py [frame] [prompts] [start] [engines]

YOLO-World-S has random weights with fitted batch norm, and a threshold at which it finds about 100
objects. Both sides load the same checkpoint and get every core.
"""

import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from peers import CORES, DATA, ROOT, main, quantised, race, show
from PIL import Image

import skysift
from skysift.boxes import iou
from skysift.datasets.read import read_dataset
from skysift.graphs import compile_graph, core
from skysift.media.photos import read_photo
from skysift.models.catalogue import open_model
from skysift.models.model import Model
from skysift.runtime.compiled import CompiledEngine
from skysift.runtime.export import export_graph
from skysift.runtime.quantise import measure_ranges

VAL = read_dataset(DATA / "VisDrone2019-DET-val")
NAMES = list(VAL.prompts.values())
PHOTO = next(sample.path for sample in VAL.samples if sample.width == 1360)
FRAME = np.ascontiguousarray(read_photo(PHOTO).pixels[:736, :1280])


def checkpoint(folder: Path, scale: str, names: list[str] = NAMES) -> Path:
    sys.path.append(str(ROOT / "tests"))
    from worlds import random_world, save_world

    path = folder / f"world-{scale}-{len(names)}.pt"
    if not path.exists():
        save_world(random_world(scale, names, pixels=FRAME), path)
    return path


def _predictor(path: Path, threshold: float):
    """Ultralytics' `predict` on the frame."""
    import torch
    from ultralytics import YOLO

    settings = {"imgsz": FRAME.shape[:2], "conf": threshold, "device": "cpu"}
    predict = partial(YOLO(path, task="detect").predict, FRAME[..., ::-1].copy(), **settings)
    predict()
    torch.set_num_threads(CORES)  # Its first prediction leaves it with fewer.
    return predict


def _detector(model: Model, precision: str, names: list[str]):
    detector = skysift.Detector(model, "cpu", precision, auto=False)
    return partial(detector.detect, FRAME, names, tile="off", size=1280)


def _for_a_hundred(detect) -> float:
    """The threshold at which 100 objects are found."""
    for floor in 1 / (1 + np.exp(np.arange(-8, 8, 0.5))):
        if len(scores := detect(threshold=float(floor)).scores) > 100:
            return float(scores[99:101].mean())
    raise SystemExit("the network finds nothing")


def frame(folder: Path) -> None:
    """One 736x1280 frame through YOLO-World-S, from an array to boxes."""
    path = checkpoint(folder, "s")
    model = open_model(path)
    exact = _detector(model, "float", NAMES)
    threshold, text = _for_a_hundred(exact), model.embed(NAMES)
    export_graph(model, text, folder / "graph.onnx")
    ranges = measure_ranges(onnx.load(folder / "graph.onnx"), [FRAME], text)
    model = replace(model, card=replace(model.card, ranges=ranges))
    rounded = _detector(model, "int8", NAMES)
    exported = quantised(path, [FRAME], NAMES)
    calls = {
        "Ultralytics, PyTorch": _predictor(path, threshold),
        "Ultralytics, OpenVINO INT8": _predictor(exported, threshold),
        "Skysift, float": partial(exact, threshold=threshold),
        "Skysift, INT8": partial(rounded, threshold=threshold),
    }
    cases, wanted = {}, exact(threshold=threshold).boxes
    for name, call in calls.items():
        boxes = call().boxes if "Skysift" in name else call()[0].boxes.xyxy.numpy()
        again = (iou(wanted[:, None], boxes).max(1, initial=0) > 0.5).sum()
        cases[f"{name} ({len(boxes)} objects, {again} as in float)"] = call
    bare = core().compile_model(next(exported.glob("*.xml")), "CPU").create_infer_request()
    pixels = np.ascontiguousarray(FRAME[None].transpose(0, 3, 1, 2), np.float32) / 255
    cases["Ultralytics' INT8 network alone"] = partial(bare.infer, [pixels], share_inputs=True)
    engine, floor = CompiledEngine(model, int8=True), np.log(threshold / (1 - threshold))
    cases["Skysift's INT8 network alone"] = partial(engine.run, FRAME[None], text, floor)
    show("YOLO-World-S at 736x1280", race(cases, 25))


def prompts(folder: Path) -> None:
    """The same frame in float, with ever more words."""
    for count in (1, 80, 1200):
        names = [f"thing {number}" for number in range(count)]
        path = checkpoint(folder, "s", names)
        detect = _detector(open_model(path), "float", names)
        threshold = _for_a_hundred(detect)
        cases = {"Ultralytics": _predictor(path, threshold)}
        cases["Skysift"] = partial(detect, threshold=threshold)
        show(f"YOLO-World-S with {count} prompts", race(cases, 5))


def engines(folder: Path) -> None:
    """The same graph in both runtimes."""
    import onnxruntime

    square = np.ascontiguousarray(read_photo(DATA / "survey/DJI_0031.JPG").pixels[:768, :768])
    models = {"YOLO-World-S": checkpoint(folder, "s"), "starter": "starter", "owlvit": "owlvit"}
    for title, source in {**models, "starter in INT8": "starter"}.items():
        model, int8 = open_model(source), title not in models
        tiles, text = (square if model.card.sight.fixed else FRAME)[None], model.embed(NAMES)
        graph, inputs = folder / "graph.onnx", {"pixels": tiles, "text": text}
        export_graph(model, text, graph, model.card.ranges if int8 else None)
        cases = {
            "ONNX Runtime": partial(onnxruntime.InferenceSession(graph).run, None, inputs),
            "OpenVINO": partial(compile_graph(graph), inputs),
        }
        show(f"{title} at {tiles.shape[1]}x{tiles.shape[2]}", race(cases, 7))


def start(folder: Path) -> None:
    """A new process, to the first result of one photo, with a warm cache."""
    photo, path = folder / "frame.jpg", checkpoint(folder, "n")
    Image.fromarray(FRAME).save(photo, quality=90)
    run = partial(subprocess.run, check=True, capture_output=True, text=True)
    theirs = f"from ultralytics import YOLO; YOLO('{path}').predict('{photo}', imgsz=1280, conf=1.)"
    ours = ["-m", "skysift", "detect", photo, "--find", "car", "--out", folder / "out"]
    ours += ["--device", "cpu", "--overwrite"]
    api = f"import skysift; skysift.load(device='cpu').detect('{photo}', 'car')"
    cases = {
        "Ultralytics, n scale": partial(run, [sys.executable, "-c", theirs]),
        "Skysift's first call in Python": partial(run, [sys.executable, "-c", api]),
        "skysift detect, starter": partial(run, [sys.executable, *ours]),
    }
    show("Command start to first result", race(cases, 3))
    for model in ("starter", path, "owlvit"):
        command = [sys.executable, "-X", "importtime", *ours, "--model", model, "--tile", "off"]
        report = [run(command).stderr for _ in range(2)][1]
        imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
        heavy = sorted(imported & {"torch", "transformers"}) or "neither torch nor transformers"
        print(f"  a second detect with {Path(model).name} imports {heavy}")


if __name__ == "__main__":
    main(frame, prompts, start, engines)
