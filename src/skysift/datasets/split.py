"""Setting pictures aside for validation."""

import random
from collections import Counter
from dataclasses import replace

from skysift.datasets.dataset import Dataset
from skysift.errors import UsageError


def hold_out(dataset: Dataset, share: float, seed: int = 0) -> tuple[Dataset, Dataset]:
    """Split into (train, val) by whole sequences, with close to `share` of the pictures in val.

    Neighbouring frames are near copies, so a split by picture would score what was trained on.
    """
    if not 0 < share < 1:
        raise UsageError(f"the share to hold out must be between 0 and 1, but is {share}")
    sizes = Counter(sample.sequence for sample in dataset.samples)
    if len(sizes) < 2:
        raise UsageError(
            f"{dataset.name} has only one sequence, so none can be held out; name a validation set"
        )
    order = sorted(sizes)
    random.Random(seed).shuffle(order)
    wanted, held = share * len(dataset.samples), set[str]()
    for sequence in order:
        if sizes[sequence] < 2 * wanted and len(held) < len(sizes) - 1:  # It brings val closer.
            held.add(sequence)
            wanted -= sizes[sequence]
    held = held or {min(order, key=sizes.__getitem__)}
    train = [sample for sample in dataset.samples if sample.sequence not in held]
    val = [sample for sample in dataset.samples if sample.sequence in held]
    return replace(dataset, samples=train), replace(dataset, samples=val, split="val")
