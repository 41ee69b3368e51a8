"""What the benchmarks that run a peer share. Import it before the peer."""

import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

os.environ.update(
    YOLO_OFFLINE="true",
    YOLO_AUTOINSTALL="false",
    YOLO_VERBOSE="false",
    ORT_DISABLE_TELEMETRY="1",
    OPENVINO_TELEMETRY_OPTOUT="1",
)
ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("SKYSIFT_DATA", ROOT.parent / "shared" / "data"))
CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def race(cases: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median milliseconds. The cases take turns, so that a noisy moment hits them all alike."""
    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(rounds + 1):
        for name, case in cases.items():
            time.sleep(0.05)  # Lets the last runtime's threads stop spinning.
            began = time.perf_counter()
            case()
            times[name].append(1000 * (time.perf_counter() - began))
    return {name: median(values[1:]) for name, values in times.items()}


def show(title: str, times: dict[str, float]) -> None:
    """Print times, and how many times as fast each is as the first."""
    print(f"\n{title}")
    first = next(iter(times.values()))
    for name, value in times.items():
        print(f"  {name:<52}{value:>8.0f} ms {first / value:>6.2f}x", flush=True)


def quantised(checkpoint: Path, tiles: list, names: list[str], dynamic: bool = False) -> Path:
    """Ultralytics' own OpenVINO INT8 export, calibrated on `tiles` and of their size."""
    from PIL import Image
    from ultralytics import YOLO
    from ultralytics.utils import USER_CONFIG_DIR

    folder = Path(tempfile.mkdtemp(dir=checkpoint.parent))
    for kind in ("images", "labels"):
        (folder / kind).mkdir()
    for number, tile in enumerate(tiles):
        Image.fromarray(tile).save(folder / f"images/{number}.jpg")
        (folder / f"labels/{number}.txt").write_text("0 0.5 0.5 0.1 0.1")  # Never looked at.
    layout = {"path": str(folder), "train": "images", "val": "images", "names": names}
    (folder / "data.yaml").write_text(json.dumps(layout))
    (USER_CONFIG_DIR / "Arial.ttf").touch()  # Or it would download a font.
    settings = {"imgsz": tiles[0].shape[:2], "dynamic": dynamic, "data": folder / "data.yaml"}
    model = YOLO(shutil.copy(checkpoint, folder))
    return Path(model.export(format="openvino", quantize=8, **settings))


def main(*parts: Callable[[Path], None]) -> None:
    """Run the parts that the command line names, or all. They share a temporary folder."""
    named = {part.__name__: part for part in parts}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or named:
            named[name](Path(scratch))
