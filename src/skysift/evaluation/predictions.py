"""Reading anyone's predictions: our JSON Lines, COCO results, or a folder of text files."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from skysift.datasets.dataset import Dataset
from skysift.datasets.text import read_lines, read_text
from skysift.detections import Detections
from skysift.errors import UsageError
from skysift.evaluation import coco_results, result_folders
from skysift.evaluation.collector import Collector, Predictions
from skysift.files import replacing
from skysift.outputs.records import parse_record
from skysift.outputs.run import read_run
from skysift.outputs.visdrone import write_visdrone


def read_predictions(path: str | Path, dataset: Dataset) -> Predictions:
    """One `Detections` per sample. An unknown picture or class is an error."""
    path, collector = Path(path), Collector(dataset)
    if not path.exists():
        raise UsageError(f"there are no predictions at {path}: no such file or folder")
    if (path / "detections.jsonl").is_file():
        path /= "detections.jsonl"
    _reader_for(path)(path, collector)
    return collector.finish()


def read_search(path: str | Path) -> dict[str, Any] | None:
    """The model, prompts and settings behind predictions, where `detect` has recorded them."""
    path, keys = Path(path), ("prompts", "models", "settings")
    with suppress(UsageError):
        run = read_run(path.parent if path.name == "detections.jsonl" else path, *keys)
        return {key: run[key] for key in keys}
    return None


def save_predictions(path: str | Path, dataset: Dataset, found: Sequence[Detections]) -> None:
    """As JSON Lines that `read_predictions` reads. Nothing is rounded, so scores stay the same."""
    with replacing(Path(path)) as scratch, scratch.open("w", encoding="utf-8") as file:
        for sample, own in zip(dataset.samples, found, strict=True):
            columns = own.classes.tolist(), own.scores.tolist(), own.boxes.tolist()
            detections = [
                {"label": own.names[index], "score": score, "box": box}
                for index, score, box in zip(*columns, strict=True)
            ]
            line = {
                "source": sample.path.as_posix(),
                "width": sample.width,
                "height": sample.height,
            }
            file.write(json.dumps({**line, "detections": detections}) + "\n")


def save_submission(folder: str | Path, dataset: Dataset, found: Sequence[Detections]) -> None:
    """A result file for every picture, as VisDrone's toolkit and server take them."""
    names = [sample.path.stem for sample in dataset.samples]
    if len(set(names)) < len(names):
        raise UsageError(f"images of {dataset.title} share names, which a submission cannot hold")
    write_visdrone(Path(folder), zip(names, found, strict=True))


def _reader_for(path: Path) -> Callable[[Path, Collector], None]:
    if path.is_dir() or path.suffix.lower() == ".txt":
        return result_folders.collect
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        return _collect_lines
    with path.open("rb") as file:
        if re.match(rb"[^{]*\[", file.read(1000)):
            return coco_results.collect_list
    return coco_results.collect_dataset if '"annotations"' in read_text(path) else _collect_lines


def _collect_lines(path: Path, collector: Collector) -> None:
    blocks, number = set(), 0
    for number, line in read_lines(path):
        place = f"{path}, line {number}"
        record = parse_record(line, place)
        image = collector.image(record["source"], place)
        if cause := record.get("error"):
            collector.fail(image, cause)
            continue
        if "detections" not in record:
            raise UsageError(f"{place}: 'detections' is missing")
        collector.check_size(image, (record.get("width"), record.get("height")), place)
        rows = record["detections"]
        boxes = np.array([row["box"] for row in rows]).reshape(-1, 4)
        if (inside_out := (boxes[:, 2:] < boxes[:, :2]).any(axis=1)).any():
            shown = boxes[inside_out.argmax()].tolist()
            raise UsageError(f"{place}: a box must be x1, y1, x2, y2, but is {shown}")
        scores = np.array([row["score"] for row in rows])
        labels = collector.labels((row["label"] for row in rows), place)
        block = image, str(record.get("window"))  # A raster has a line for each of its blocks.
        collector.add(
            image, boxes, scores, labels, place, more="window" in record and block not in blocks
        )
        blocks.add(block)
    if not number:
        raise UsageError(f"{path} is empty")
