"""What an adaptation changed: scores before and after, on the new task and on an old one."""

import random
import statistics
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from accelerate import Accelerator
from accelerate.utils import gather_object

from skysift.datasets.dataset import Dataset
from skysift.evaluation.thresholds import fit_thresholds
from skysift.media.photos import as_pixels
from skysift.models.family import Network
from skysift.models.model import Model
from skysift.pipeline.settings import Settings
from skysift.training.validation import score_network
from skysift.vocabulary import normalise

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Marks:
    """COCO-style AP on some pictures."""

    ap: float
    ap50: float
    images: int
    unknown: list[str] = field(default_factory=list)
    """Classes that the model has no word for. They count as never found."""
    threshold: float | None = None
    """The median over classes of the score threshold with the best F1."""


@dataclass(frozen=True)
class AdaptReport:
    """How an adaptation ended. A score is None where there was nothing to score on."""

    folder: Path
    """A valid model."""
    method: str
    base: str
    base_checksum: str
    added_parameters: int
    trained_parameters: int
    """The added ones, and those of the base that were trained too."""
    steps: int
    seconds: float
    training_images: int
    before: Marks | None = None
    after: Marks | None = None
    retain_before: Marks | None = None
    retain_after: Marks | None = None

    def to_json(self) -> dict[str, Any]:
        """What `adapt --json` prints."""
        return {"format": FORMAT_VERSION, **asdict(self), "folder": str(self.folder)}

    @classmethod
    def from_json(cls, content: dict[str, Any], folder: Path) -> Self:
        own: dict[str, Any] = {
            k: Marks(**v) if isinstance(v, dict) else v for k, v in content.items()
        }
        del own["format"], own["folder"]
        return cls(folder, **own)


@dataclass(frozen=True)
class Exam:
    """Pictures to score a network on, in an order in which any first few are a fair sample."""

    dataset: Dataset
    settings: Settings

    @classmethod
    def of(cls, dataset: Dataset, settings: Settings) -> Self:
        samples = random.Random(0).sample(dataset.samples, len(dataset.samples))
        # The first has an object, so that even one picture has a score.
        first = next((n for n, sample in enumerate(samples) if (~sample.crowd).any()), 0)
        return cls(replace(dataset, samples=samples[first:] + samples[:first]), settings)

    def first(self, count: int) -> Self:
        return replace(self, dataset=replace(self.dataset, samples=self.dataset.samples[:count]))

    def check(self) -> None:
        """Name a picture that cannot be read, before any training is spent."""
        for sample in self.dataset.samples:
            as_pixels(sample.path)

    def mark(self, model: Model, network: Network, accelerator: Accelerator) -> Marks:
        dataset, card = self.dataset, model.card
        present = {dataset.classes[c] for s in dataset.samples for c in s.classes[~s.crowd]}
        known = [
            name
            for name in dataset.classes
            if not card.closed or card.knows(normalise(dataset.prompts[name]))
        ]
        unknown, images = sorted(present - set(known)), len(dataset.samples)
        if len(unknown) == len(present):
            return Marks(0.0, 0.0, images, unknown)
        dataset = dataset.with_classes(known)
        score = score_network(model, network, dataset, self.settings, accelerator)
        fitted = fit_thresholds(score).values()
        threshold = round(statistics.median(fitted), 3) if fitted else None
        share = 1 - len(unknown) / len(present)  # AP is a mean over classes.
        return Marks(score.ap * share, score.ap50 * share, images, unknown, threshold)

    def pace(self, model: Model, network: Network, accelerator: Accelerator) -> float:
        """Seconds for one picture, as all processes agree."""
        self.first(1).check()
        began = time.monotonic()
        self.first(1).mark(model, network, accelerator)
        return float(max(gather_object([time.monotonic() - began])))
