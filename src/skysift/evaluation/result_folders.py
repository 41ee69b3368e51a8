"""Predictions as text files: VisDrone's and UAVDT's results, and YOLO labels with scores."""

from pathlib import Path

import numpy as np

from skysift.datasets import uavdt, visdrone, yolo
from skysift.datasets.build import corners
from skysift.datasets.folders import child
from skysift.datasets.text import Table, read_table
from skysift.datasets.yolo_layout import listed_names
from skysift.errors import UsageError
from skysift.evaluation.collector import Collector
from skysift.evaluation.official import VEHICLE


def collect(path: Path, collector: Collector) -> None:
    """`path` is a folder of result files, or one of them."""
    folder = path if path.is_dir() else path.parent
    for inner in ("labels", "GT"):
        if path.is_dir() and child(path, inner).is_dir():
            folder = child(path, inner)
    files = list(yolo.label_files(folder).values()) if path.is_dir() else [path]
    if not files:
        raise UsageError(f"{path} holds no detections.jsonl and no .txt result files")
    if collector.dataset.format == "uavdt":
        truths = [file for file in files if file.name.lower().endswith(uavdt.TRUTH_ENDING)]
        for file in truths or files:
            _collect_uavdt(file, collector)
    elif folder.resolve().name.lower() == "labels" or child(folder, "classes.txt").exists():
        names = _yolo_names(folder, collector)
        for file in files:
            _collect_yolo(file, names, collector)
    else:
        for file in files:
            table = visdrone.read_rows(file)
            image = collector.image(file.stem, str(file), by_stem=True)
            labels = _labels(table, 5, dict(enumerate(visdrone.CATEGORIES)), collector)
            collector.add(image, corners(table.values), table.values[:, 4], labels, str(file))


def _labels(table: Table, column: int, names: dict[int, str], collector: Collector) -> np.ndarray:
    ids, firsts, rows = np.unique(table.values[:, column], return_index=True, return_inverse=True)
    pairs = zip(ids.tolist(), firsts.tolist(), strict=True)
    known = [collector.label(names[key], table.place(row)) for key, row in pairs]
    return np.array(known, dtype=np.intp)[rows]


def _collect_uavdt(file: Path, collector: Collector) -> None:
    """`SEQ.txt` has scores but no classes. A truth file has classes, and is taken to be certain."""
    if file.name.lower().endswith(uavdt.TRUTH_ENDING):
        table, rows_of = uavdt.read_truth(file)
        scores = np.ones(len(table.values))
        labels = _labels(table, 8, dict(enumerate(uavdt.CLASSES, 1)), collector)
    else:
        if VEHICLE not in collector.dataset.classes:
            raise UsageError(f"{file}: UAVDT's result files name no class; use the uavdt protocol")
        table, rows_of = uavdt.read_frames(file, ("score",), least=7)
        scores = table.values[:, 6]
        labels = np.full(len(scores), collector.label(VEHICLE, str(file)))
    boxes, sequence = corners(table.values[:, 2:6]), uavdt.sequence_of(file)
    for frame, rows in rows_of.items():
        place = table.place(rows[0])
        image = collector.image(uavdt.frame_name(sequence, frame), place)
        collector.add(image, boxes[rows], scores[rows], labels[rows], place)


def _yolo_names(folder: Path, collector: Collector) -> dict[int, str]:
    for home in (folder, folder.resolve().parent):
        if child(home, "classes.txt").is_file():
            return listed_names(child(home, "classes.txt"))
    if collector.dataset.format != "yolo":
        raise UsageError(f"{folder} needs a classes.txt that says what its class numbers mean")
    return {int(key): name for key, name in collector.dataset.class_ids.items()}


def _collect_yolo(file: Path, names: dict[int, str], collector: Collector) -> None:
    table, shares = yolo.read_rows(file, list(names))
    beside = file.resolve().parent.parent / "scores" / file.name
    if beside.is_file():
        scores = read_table(beside, ("score",), least=1).values[:, 0]
        if len(scores) != len(shares):
            raise UsageError(f"{beside} has {len(scores)} rows, but {file} has {len(shares)}")
    else:
        table.require(table.lengths == 6, "a prediction needs its score as a sixth value")
        scores = table.values[:, -1]
        table.require((scores >= 0) & (scores <= 1), "the score must be from 0 to 1")
    image = collector.image(file.stem, str(file), by_stem=True)
    sample = collector.dataset.samples[image]
    boxes = yolo.in_pixels(shares, (sample.width, sample.height))
    collector.add(image, boxes, scores, _labels(table, 0, names, collector), str(file))
