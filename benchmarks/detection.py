"""Detection on the CPU, beside Ultralytics and ONNX Runtime.

    python benchmarks/detection.py [network] [engines] [start]

YOLO-World-S has random weights with fitted batch norm, and a threshold at which it finds about 100
objects. Both sides load the same checkpoint and get every core.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from peers import CORES, DATA, ROOT, race, show
from PIL import Image

import skysift
from skysift.datasets.read import read_dataset
from skysift.media.photos import read_photo
from skysift.models.catalogue import open_model
from skysift.runtime.compiled import CompiledEngine
from skysift.runtime.export import export_graph

VAL = read_dataset(DATA / "VisDrone2019-DET-val")
NAMES = list(VAL.prompts.values())
PHOTO = next(sample.path for sample in VAL.samples if sample.width == 1360)
FRAME = np.ascontiguousarray(read_photo(PHOTO).pixels[:736, :1280])


def checkpoint(folder: Path, scale: str) -> Path:
    sys.path.append(str(ROOT / "tests"))
    from worlds import random_world, save_world

    path = folder / f"world-{scale}.pt"
    if not path.exists():
        save_world(random_world(scale, NAMES, pixels=FRAME), path)
    return path


def network(folder: Path) -> None:
    """One 736x1280 frame through YOLO-World-S in FP32."""
    import torch
    from ultralytics import YOLOWorld

    path = checkpoint(folder, "s")
    peer, ours = YOLOWorld(path), skysift.load(path, device="cpu", precision="float")
    detect = partial(ours.detect, FRAME, NAMES, tile="off", size=1280)
    threshold = float(detect(threshold=0.5).scores[100])
    bgr = np.ascontiguousarray(FRAME[..., ::-1])
    predict = partial(peer.predict, bgr, imgsz=(736, 1280), conf=threshold, device="cpu")
    found = len(predict()[0]), len(detect(threshold=threshold))
    torch.set_num_threads(CORES)  # Its first prediction leaves it with fewer.

    bare = peer.predictor.model
    pixels = torch.from_numpy(FRAME[None]).permute(0, 3, 1, 2) / 255  # Channels last, its best.
    engine, text = CompiledEngine(ours.model), ours.model.embed(NAMES)
    networks = {
        "Ultralytics, PyTorch": torch.inference_mode()(partial(bare, pixels)),
        "Skysift": partial(engine.run, FRAME[None], text),
    }
    calls = {
        f"Ultralytics predict ({found[0]} objects)": predict,
        f"Skysift detect ({found[1]} objects)": partial(detect, threshold=threshold),
    }
    times = race(networks | calls, 15)
    show("YOLO-World-S at 736x1280, the network alone", {name: times[name] for name in networks})
    show("The same, from an array to boxes", {name: times[name] for name in calls})


def engines(folder: Path) -> None:
    """The same graph in both runtimes."""
    import onnxruntime

    square = np.ascontiguousarray(read_photo(DATA / "survey/DJI_0031.JPG").pixels[:768, :768])
    models = {"YOLO-World-S": checkpoint(folder, "s"), "starter": "starter", "owlvit": "owlvit"}
    for title, source in {**models, "starter in INT8": "starter"}.items():
        model, int8 = open_model(source), title not in models
        tiles, text = (square if model.card.sight.fixed else FRAME)[None], model.embed(NAMES)
        export_graph(model, text, folder / "graph.onnx", model.card.ranges if int8 else None)
        session = onnxruntime.InferenceSession(folder / "graph.onnx")
        cases = {
            "ONNX Runtime": partial(session.run, None, {"pixels": tiles, "text": text}),
            "OpenVINO": partial(CompiledEngine(model, int8).run, tiles, text),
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
    cases = {
        "Ultralytics, n scale": partial(run, [sys.executable, "-c", theirs]),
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
    parts = {part.__name__: part for part in (network, engines, start)}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))
