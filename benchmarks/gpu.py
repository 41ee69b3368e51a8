"""AeroPinWorld-S at 1280x1280, batch 1, on a GPU: the default engine against eager FP32.

    python benchmarks/gpu.py [DEVICE]

The weights are random, with fitted batch norm, and about 100 cells pass the threshold.
"""

import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from peers import DATA, race, show

from skysift.media.photos import read_photo
from skysift.models.catalogue import open_model
from skysift.models.family import as_input
from skysift.models.yolo_world.design import describe
from skysift.reproduction.tiny import yolo_world
from skysift.runtime.eager import EagerEngine, find_gpu
from skysift.runtime.gpu import GpuEngine


def compare(device: torch.device, folder: Path) -> None:
    tile = read_photo(DATA / "survey/DJI_0031.JPG").pixels[None, :1280, 2000:3280].copy()
    card = replace(describe("s", "B+H"), classes=[f"thing {number}" for number in range(10)])
    model = open_model(yolo_world(folder, card, as_input(torch.from_numpy(tile))))
    eager, text = EagerEngine(model.load_network().to(device)), model.embed(card.classes)
    best = np.sort(eager.run(tile, text)[1].max(2), axis=None)[-100:]
    cases = {"Eager FP32": partial(eager.run, tile, text)}
    for name, half in (("CUDA graph, FP32", False), ("CUDA graph, half precision", True)):
        run = partial(GpuEngine(model.load_network(), device, half).run, tile, text, best[0])
        logits = [run()[1] for _ in range(4)][-1]  # By then it is a replay.
        cases[f"{name} ({logits.shape[1]} cells, best off by {logits.max() - best[-1]:.3f})"] = run
    show(f"AeroPinWorld-S at 1280 on {device}", race(cases, 50))


if __name__ == "__main__":
    if gpu := torch.device(sys.argv[1]) if sys.argv[1:] else find_gpu("auto"):
        with tempfile.TemporaryDirectory() as scratch:
            compare(gpu, Path(scratch))
    else:
        print("\nThere is no GPU, so its comparison is left out.")
