"""Time loading and scoring against pycocotools, at the size of VisDrone val and at ten times that.

    python benchmarks/evaluation.py [--no-peer]

The labels are real VisDrone annotations from SKYSIFT_DATA, repeated to 548 images. Each image gets
500 detections: jittered copies of its boxes, and strays. Every case runs in a process of its own,
so that its peak memory is its own; times are processor seconds of all threads, without imports.
"""

import argparse
import contextlib
import io
import json
import os
import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from PIL import Image

from skysift.datasets.build import corners, extents
from skysift.datasets.read import read_dataset
from skysift.detections import Detections
from skysift.evaluation.coco import score_coco
from skysift.evaluation.official import score_uavdt, score_visdrone
from skysift.evaluation.predictions import read_predictions
from skysift.outputs.visdrone import write_visdrone

IMAGES, DETECTIONS = 548, 500
SCORERS = {"coco": score_coco, "visdrone": score_visdrone, "uavdt": score_uavdt}


def guess(sample, names, random):
    """Four boxes near each object, a fifth of them under another name, then strays."""
    near, classes = np.tile(sample.boxes, (4, 1)), np.tile(sample.classes, 4)
    near = extents(near + random.normal(0, 0.1, near.shape) * np.tile(extents(near)[:, 2:], 2))
    classes = np.where(random.random(len(near)) < 0.2, random.integers(10, size=len(near)), classes)
    places = random.uniform(0, (sample.width, sample.height), (DETECTIONS, 2))
    strays = np.hstack([places, random.lognormal(3.2, 0.6, (DETECTIONS, 2))])
    boxes = np.abs(np.vstack([near, strays])[:DETECTIONS]).round(2)
    classes = np.append(classes, random.integers(10, size=DETECTIONS))[:DETECTIONS]
    scores = (random.random(DETECTIONS) * np.linspace(1, 0.1, DETECTIONS)).round(5)
    return Detections(corners(boxes), scores, classes, names)


def as_coco(image, boxes, classes):
    return [
        {"image_id": image, "category_id": index + 1, "bbox": box}
        for box, index in zip(extents(boxes).tolist(), classes.tolist(), strict=True)
    ]


def prepare(source, folder, count):
    """The same labels and detections as COCO JSON and in VisDrone's own formats."""
    real, random = read_dataset(source), np.random.default_rng(0)
    for part in ("set/images", "set/annotations", "blanks"):
        (folder / part).mkdir(parents=True)
    images, truths, results = [], [], []
    for index in range(count):
        sample, name = real.samples[index % len(real.samples)], f"{index:06d}"
        blank = folder / f"blanks/{sample.width}x{sample.height}.jpg"
        if not blank.exists():
            Image.new("RGB", (sample.width, sample.height)).save(blank)
        os.link(blank, folder / f"set/images/{name}.jpg")
        labels = source / f"annotations/{sample.path.stem}.txt"
        shutil.copyfile(labels, folder / f"set/annotations/{name}.txt")
        size = {"width": sample.width, "height": sample.height}
        images.append({"id": index, "file_name": f"set/images/{name}.jpg", **size})
        truths += as_coco(index, sample.boxes, sample.classes)
        found = guess(sample, real.classes, random)
        found = found[np.argsort(-found.scores, kind="stable")]
        write_visdrone(folder / "results", [(name, found)])
        rows = zip(as_coco(index, found.boxes, found.classes), found.scores.tolist(), strict=True)
        results.append(json.dumps([row | {"score": score} for row, score in rows])[1:-1])
    for key, row in enumerate(truths, 1):
        row |= {"id": key, "iscrowd": 0, "area": row["bbox"][2] * row["bbox"][3]}
    categories = [{"id": key, "name": name} for key, name in real.class_ids.items()]
    document = {"info": {}, "images": images, "annotations": truths, "categories": categories}
    (folder / "labels.json").write_text(json.dumps(document))
    (folder / "results.json").write_text(f"[{','.join(results)}]")


def ours(labels, results, protocol):
    start = time.process_time()
    dataset = read_dataset(labels)
    found = read_predictions(results, dataset).found
    loaded = time.process_time()
    ap = SCORERS[protocol](dataset, found).ap
    return loaded - start, time.process_time() - loaded, peak_megabytes(), ap


def peer(labels, results):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        start = time.process_time()
        truth = COCO(labels)
        run = COCOeval(truth, truth.loadRes(str(results)), "bbox")
        loaded = time.process_time()
        run.params.maxDets = [1, 10, 100, 500]
        run.evaluate()
        run.accumulate()
    precision = run.eval["precision"][..., 0, -1]
    ap = precision[precision >= 0].mean()
    return loaded - start, time.process_time() - loaded, peak_megabytes(), ap


def peak_megabytes():
    unit = 1e6 if sys.platform == "darwin" else 1e6 / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def apart(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def show(title, count, function, *arguments):
    load, score, memory, ap = apart(function, *arguments)
    print(
        f"| {title} | {count:,} | {load:.2f} | {score:.2f} | {load + score:.2f} | {memory:.0f} "
        f"| {ap:.9f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--no-peer", action="store_true", help="leave out pycocotools")
    options = parser.parse_args()
    data = Path(os.environ.get("SKYSIFT_DATA", Path(__file__).parents[2] / "shared" / "data"))
    print("| Case | Images | Load, s | Score, s | Both, s | Peak MB | AP |\n" + "|---" * 7 + "|")
    for count in (IMAGES, 10 * IMAGES):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            apart(prepare, data / "VisDrone2019-DET-val", folder, count)
            files = folder / "labels.json", folder / "results.json"
            if count == IMAGES and not options.no_peer:
                show("pycocotools, JSON", count, peer, *files)
            show("`coco`, JSON", count, ours, *files, "coco")
            for protocol in SCORERS:
                native = folder / "set", folder / "results"
                show(f"`{protocol}`, text files", count, ours, *native, protocol)


if __name__ == "__main__":
    main()
