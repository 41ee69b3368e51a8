"""Training measured on VisDrone. Run `ablation` again to go on where it stopped.

    python benchmarks/training.py speed TRAIN OUT       # time to accuracy, beside Ultralytics
    python benchmarks/training.py ablation TRAIN OUT    # baseline, B, H and B+H at n scale
    python benchmarks/training.py conversion TRAIN OUT  # after ablation: its baseline to B+H

TRAIN is the training set. The validation set is found through SKYSIFT_DATA.
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from cyclopts import App
from peers import CORES, DATA
from PIL import Image

import skysift
from skysift.analysis.shift import measure_shift
from skysift.datasets.read import read_dataset
from skysift.detections import Detections
from skysift.evaluation.coco import score_coco
from skysift.evaluation.compare import compare
from skysift.evaluation.summary import verdict
from skysift.training.batches import Batches
from skysift.training.recipe import Augment, Recipe, read_recipe
from skysift.training.run_folder import RunFolder
from skysift.training.sampling import Sampler

VAL = DATA / "VisDrone2019-DET-val"
app = App(help=__doc__)


def drone(validations: int = 0, **tables: dict) -> Recipe:
    """The shipped `drone` recipe with some keys changed."""
    content = read_recipe("drone").model_dump() | {"validations": validations}
    return Recipe(**content | {name: content[name] | keys for name, keys in tables.items()})


@app.command
def speed(train: Path, out: Path, *, steps: int = 900, peer_crops: int = 36_000) -> None:
    """From random weights: our short run, then YOLOv8n on 320 px crops as Ultralytics trains it."""
    if (out / "speed").exists():
        raise SystemExit(f"{out} holds an earlier run, and a resumed one cannot be timed")
    recipe = drone(optimiser={"warm_up": 0.05, "batch": 8, "average_ramp": 10_000})
    began = time.process_time()
    run = skysift.train(recipe, train, out / "speed", steps=steps)
    spent = time.process_time() - began
    ap = skysift.evaluate(VAL, model=run.folder).score.ap
    print(f"Skysift: AP {ap:.3f} after {spent / 60:.1f} processor minutes")
    waiting = np.mean([record["waiting"] for record in RunFolder(run.folder).metrics()])

    # Waiting hides loading behind the step, but on a CPU the two share cores. So count its work.
    batches, workers = Batches(read_dataset(train, split="train"), recipe), ThreadPoolExecutor(1)
    began = time.process_time()
    for number in range(steps):
        batches.make(number, 0, workers)
    share = (time.process_time() - began) / spent
    print(f"Data: {waiting:.1%} of a step waited for, {share:.1%} of processor time", flush=True)
    del batches
    if peer_crops:
        _peer(train, out / "peer", peer_crops)


def _peer(train: Path, out: Path, crops: int) -> None:
    import torch
    from ultralytics import YOLO
    from ultralytics.utils import USER_CONFIG_DIR

    dataset, epochs = read_dataset(train, split="train"), 3
    plain = {"mosaic": 0, "flip": 0, "hsv": (0, 0, 0), "filters": 0, "balance": 0, "background": 0}
    sampler = Sampler(dataset, Augment(size=320, crops=True, scale=(1, 1), **plain), 0)
    for number in range(crops // epochs + 16):
        canvas, split = sampler.draw(number, 0), "val" if number < 16 else "train"
        low, high = np.hsplit(canvas.boxes / 320, 2)
        for kind in ("images", "labels"):
            (out / kind / split).mkdir(parents=True, exist_ok=True)
        Image.fromarray(canvas.pixels).save(out / f"images/{split}/{number}.jpg", quality=95)
        rows = np.column_stack([canvas.classes, (low + high) / 2, high - low])
        np.savetxt(out / f"labels/{split}/{number}.txt", rows, "%g")
    del sampler
    layout = {"train": "images/train", "val": "images/val", "names": dataset.classes}
    (out / "data.yaml").write_text(json.dumps({"path": str(out.resolve()), **layout}))
    (USER_CONFIG_DIR / "Arial.ttf").touch()  # Or it would download a font.

    model, clock = YOLO("yolov8n.yaml"), []
    model.add_callback("on_train_batch_start", lambda _: torch.set_num_threads(CORES))
    for event in ("on_train_epoch_start", "on_train_epoch_end"):
        model.add_callback(event, lambda _: clock.append(time.process_time()))
    settings = {"optimizer": "AdamW", "lr0": 2e-3, "batch": 16, "nbs": 16, "warmup_bias_lr": 0.0}
    settings |= {"warmup_epochs": 0.2, "mosaic": 0.0, "pretrained": False, "amp": False}
    place = {"project": out.resolve(), "exist_ok": True, "plots": False, "val": False}
    model.train(data=out / "data.yaml", epochs=epochs, imgsz=320, device="cpu", **settings, **place)

    val, found = read_dataset(VAL), []
    for sample in val.samples:
        size = -(-max(sample.width, sample.height) // 32) * 32
        boxes = model.predict(sample.path, imgsz=size, conf=0.001, max_det=5000)[0].boxes.numpy()
        found.append(Detections(boxes.xyxy, boxes.conf, boxes.cls.astype(int), val.classes))
    minutes = np.diff(clock)[::2].sum() / 60
    print(f"Ultralytics: AP {score_coco(val, found).ap:.3f} after {minutes:.1f} processor minutes")


@app.command
def ablation(train: Path, out: Path, *, steps: int = 2400) -> None:
    """The paper's Table 9 in small. Trained on VisDrone, it does not test zero-shot transfer."""
    scores = {}
    for layers in ("none", "B+H", "B", "H"):
        run = skysift.train(drone(network={"pinwheel": layers}), train, out / layers, steps=steps)
        score = scores[layers] = skysift.evaluate(VAL, model=run.folder).score
        print(
            f"{layers}: AP {score.ap:.3f}, AP50 {score.ap50:.3f}, small {score.ap_small:.3f}; "
            f"a one-pixel shift moves scores by {_shift(run.folder):.4f}",
            flush=True,
        )
        if layers != "none":
            print("  against none:", verdict(compare(scores["none"], score)), flush=True)


def _shift(model: Path) -> float:
    """The mean change of a found object's score when its picture moves one pixel diagonally."""
    val = read_dataset(VAL)
    return float(measure_shift(skysift.load(model), val.samples[::4], val.prompts).changes.mean())


@app.command
def conversion(train: Path, out: Path, *, steps: tuple[int, ...] = (50, 200)) -> None:
    """What a trained plain model keeps when it gets PConv, and how soon it recovers."""
    plain = out / "none"
    print(f"plain: AP {skysift.evaluate(VAL, model=plain).score.ap:.3f}")
    for start in ("fitted", "random"):
        for count in (0, *steps):
            # No steps at all is one step with nothing learned, not even statistics.
            still = {"rate": 1e-12, "average": 1 - 1e-9, "average_ramp": 1e-3}
            moving = {"rate": 1e-3, "warm_up": 0.1, "average_ramp": 10_000}
            recipe = drone(network={"pinwheel_start": start}, optimiser=moving if count else still)
            folder = out / f"{start}-{count}"
            skysift.train(recipe, train, folder, model=plain, steps=max(count, 1))
            ap = skysift.evaluate(VAL, model=folder).score.ap
            print(f"{start}, {count} steps: AP {ap:.3f}", flush=True)


if __name__ == "__main__":
    app()
