"""The measurements of one model: its scores, size and speed."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator

from skysift.adapters.network import Adapted
from skysift.analysis.cost import count_cost
from skysift.datasets.dataset import Dataset
from skysift.models.family import Network
from skysift.models.model import Model
from skysift.pipeline.settings import Settings
from skysift.reproduction.tables import Benchmark
from skysift.runtime.eager import EagerEngine, prepare
from skysift.training.validation import score_network


class Bench:
    """Runs `model` in PyTorch, in float32, on this process's device."""

    def __init__(self, model: Model, accelerator: Accelerator) -> None:
        self._model, self._accelerator = model, accelerator
        network = model.load_network()
        self.adapter = _count_adapter(network)  # Before LoRA is merged away.
        self._network = prepare(network, accelerator.device)

    def score(
        self, benchmark: Benchmark, dataset: Dataset, progress: Callable[[int, int], None]
    ) -> dict[str, Any]:
        """COCO AP on whole pictures, which the processes share."""
        settings = Settings(
            benchmark.threshold, "off", benchmark.size, benchmark.nms_iou, multi_label=True
        )
        arguments = self._model, self._network, dataset, settings, self._accelerator
        return score_network(*arguments, keep=benchmark.keep, progress=progress).to_json()

    def cost(self, benchmark: Benchmark, prompts: int) -> dict[str, Any]:
        cost = count_cost(self._model, *benchmark.shape, prompts)
        return {"parameters": cost.parameters, "flops": cost.flops}

    def speed(self, benchmark: Benchmark, prompts: list[str], passes: int) -> dict[str, Any]:
        """The median of `passes` after as many to warm up: one picture, from pixels to logits."""
        engine, text = EagerEngine(self._network), self._model.embed(prompts)
        width, height = benchmark.shape
        pixels = np.random.default_rng(0).integers(256, size=(1, height, width, 3), dtype=np.uint8)
        times = []
        for _ in range(2 * passes):
            began = time.perf_counter()
            engine.run(pixels, text)  # It copies the answer back, and so waits for a GPU.
            times.append(time.perf_counter() - began)
        seconds, device = statistics.median(times[passes:]), self._accelerator.device
        name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type.upper()
        return {"latency": 1000 * seconds, "fps": 1 / seconds, "device": name}


def _count_adapter(network: Network) -> dict[str, Any]:
    """What was added and trained besides the head, which is how DroneFINE counts."""
    if not isinstance(network, Adapted):
        return {"added": 0}
    head = set(torch.nn.ModuleList(network.base.anatomy().head).parameters())
    trained = [w for w in network.parameters() if w.requires_grad and w not in head]
    return {
        "added": network.added_parameters,
        "trainable": sum(weight.numel() for weight in trained),
        "words": len(network.options.background),
    }
