"""`starter` beside SAHI on Ultralytics, with the same network and weights.

    python benchmarks/sahi_race.py [survey] [labelled]

By default SAHI cuts 640 px slices with 20% overlap, and also looks at the whole picture.
"""

import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from peers import CORES, DATA, main, quantised, race, show

NAMES = ["pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle"]
NAMES += ["awning tricycle", "bus", "motorcycle"]


def checkpoint(folder: Path) -> Path:
    """An Ultralytics model that computes what `starter` does, with its vocabulary set."""
    import torch
    from ultralytics import YOLOWorld

    from skysift.models.catalogue import open_model
    from skysift.models.yolo_world.weights import LAYERS, translate

    starter, path = open_model("starter"), folder / "starter-worldv2.pt"
    if path.exists():
        return path
    network, wrapper = starter.load_network(), YOLOWorld("yolov8n-worldv2.yaml")
    model, state = wrapper.model, network.state_dict()
    with torch.no_grad():
        for key, value in model.state_dict().items():
            for name in translate({key: value}):
                if name in state and value.numel():
                    # MiniLM's embeddings are narrower than CLIP's. The rest stays zero.
                    weight = state[name].reshape(value.shape) if value.numel() == 1 else state[name]
                    value.fill_(name.endswith("running_var"))
                    value[tuple(map(slice, weight.shape))] = weight
    for name, number, _ in LAYERS:
        if name.removeprefix("reduce.") in starter.card.config["pinwheel"]:
            block, old = network.get_submodule(name), model.model[number]
            block.i, block.f, block.type = old.i, old.f, "Pinwheel"
            for part in (block.across, block.down, block.fuse, block):
                part.fold()
            model.model[number] = block
    model.txt_feats = torch.nn.functional.pad(torch.tensor(starter.embed(NAMES)), (0, 128))[None]
    model.names, model.model[-1].nc = dict(enumerate(NAMES)), len(NAMES)
    torch.save({"model": model.eval(), "train_args": {"imgsz": 640}}, path)
    return path


def slicer(path: str | Path, threshold: float, side: int = 640, **options: object):
    """From a picture to SAHI's boxes, scores and classes."""
    import torch
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    model = AutoDetectionModel.from_pretrained(
        "ultralytics", str(path), confidence_threshold=threshold, device="cpu", image_size=side
    )
    model.perform_inference(np.zeros((64, 64, 3), np.uint8))
    torch.set_num_threads(CORES)  # Its first prediction leaves it with fewer.

    def run(picture) -> tuple[np.ndarray, ...]:
        slices = {"slice_height": side, "slice_width": side, "verbose": 0, **options}
        found = get_sliced_prediction(picture, model, **slices).object_prediction_list
        rows = np.array([[*o.bbox.to_xyxy(), o.score.value, o.category.id] for o in found])
        rows = rows.reshape(-1, 6)
        return rows[:, :4], rows[:, 4], rows[:, 5].astype(int)

    return run


def whole(path: str | Path, threshold: float):
    """Ultralytics alone, with every pixel in one pass and no cap on the count."""
    from ultralytics import YOLO

    model = YOLO(path, task="detect")

    def run(picture: np.ndarray) -> tuple[np.ndarray, ...]:
        size = [-(-side // 32) * 32 for side in picture.shape[:2]]
        settings = {"imgsz": size, "conf": threshold, "iou": 0.55, "max_det": 10_000}
        boxes = model.predict(picture[..., ::-1], device="cpu", **settings)[0].boxes.numpy()
        return boxes.xyxy, boxes.conf, boxes.cls.astype(int)

    return run


def survey(folder: Path) -> None:
    """Whole processes. Ours also matches the photos and maps the cars."""
    run = partial(subprocess.run, check=True, capture_output=True)
    theirs = (
        f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import sahi_race;"
        "run = sahi_race.slicer(sys.argv[1], 0.3); [run(photo) for photo in sys.argv[2:]]"
    )
    photos = sorted((DATA / "survey").glob("*.JPG"))
    ours = ["-m", "skysift", "detect", *photos, "--out", folder / "out", "--overwrite"]
    cases = {
        "SAHI, PyTorch": partial(run, [sys.executable, "-c", theirs, checkpoint(folder), *photos]),
    }
    for find in ("car", "car, person"):
        command = [sys.executable, *ours, "--find", find, "--device", "cpu"]
        cases[f"skysift detect --find {find!r}"] = partial(run, command)
    show(f"{len(photos)} survey photos of 9 MP, the whole process", race(cases, 1))


def labelled(folder: Path) -> None:
    """Nine validation images side by side make a picture of 9 MP that has labels."""
    import torch

    import skysift
    from skysift.datasets.read import read_dataset
    from skysift.evaluation.coco import score_coco
    from skysift.media.photos import read_photo

    val = read_dataset(DATA / "VisDrone2019-DET-val")
    parts = [sample for sample in val.samples if (sample.width, sample.height) == (1360, 765)]
    shifts = [(x * 1360, y * 765) * 2 for y in range(3) for x in range(3)]
    pictures, samples = [], []
    for nine in (parts[start::4][:9] for start in range(4)):
        tiles = [read_photo(sample.path).pixels for sample in nine]
        pictures.append(np.vstack([np.hstack(tiles[row : row + 3]) for row in (0, 3, 6)]))
        joined = {
            "boxes": np.vstack([s.boxes + shift for s, shift in zip(nine, shifts, strict=True)]),
            "classes": np.concatenate([sample.classes for sample in nine]),
            "crowd": np.concatenate([sample.crowd for sample in nine]),
        }
        samples.append(replace(nine[0], width=4080, height=2295, stated=None, **joined))

    path, threshold = checkpoint(folder), 0.1
    slices = [pictures[0][y:, x:][:640, :640] for y in (0, 800, 1600) for x in range(0, 3400, 600)]
    fixed, any_size = (quantised(path, slices, NAMES, dynamic=free) for free in (False, True))
    tuned = {"postprocess_type": "NMS", "postprocess_match_metric": "IOU"}
    tuned |= {"overlap_height_ratio": 0.05, "overlap_width_ratio": 0.05}
    finders = {
        "SAHI, PyTorch": slicer(path, threshold),
        "SAHI, OpenVINO INT8": slicer(fixed, threshold),
        "SAHI tuned, OpenVINO INT8": slicer(
            any_size, threshold, 1216, perform_standard_pred=False, **tuned
        ),
        "One pass, OpenVINO INT8": whole(any_size, threshold),
    }

    def ours(detector: skysift.Detector, pixels: np.ndarray) -> tuple[np.ndarray, ...]:
        found = detector.detect(pixels, NAMES, threshold=threshold)
        return found.boxes, found.scores, found.classes

    for precision in ("float", "auto"):
        detector = skysift.load("starter", device="cpu", precision=precision)
        finders[f"Skysift, --precision {precision}"] = partial(ours, detector)
    cases = {}
    for name, find in finders.items():
        found = [skysift.Detections(*find(pixels), val.classes) for pixels in pictures]
        ap = score_coco(replace(val, samples=samples), found, 5000).ap
        cases[f"{name} (AP {ap:.3f})"] = partial(find, pictures[0])
    torch.set_num_threads(CORES)  # Each peer's first prediction leaves it with fewer.
    show(f"A labelled picture of 9 MP, at threshold {threshold}", race(cases, 5))


if __name__ == "__main__":
    main(survey, labelled)
