"""Making a background vocabulary for SemanticGate from the user's own pictures."""

import logging
import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skysift.adapters.words import CANDIDATES, clash, read_words
from skysift.boxes import iou
from skysift.detections import Detections
from skysift.errors import InputError, UsageError
from skysift.files import write_text
from skysift.media.photos import read_photo
from skysift.media.sources import list_sources
from skysift.pipeline.detector import Detector, load
from skysift.pipeline.settings import Settings
from skysift.vocabulary import Find, Vocabulary

_SAME_PLACE = 0.5  # IoU.
_RAREST = 0.1  # The share of the pictures that a word must be seen in.
_STEADY = 0.5  # The share of those in which it must be seen again in the mirror.
_CONFUSED = 0.3  # The share of those in which it may fall on one of the user's classes.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Candidate:
    """What was measured of one word."""

    word: str
    seen: float
    """The share of the sampled pictures that it was found in."""
    steady: float
    """Of those, the share in which its best box was found again in the mirrored picture."""
    confused: float
    """Of those, the share in which that box was also one of the user's classes."""
    dropped: str | None
    """Why it was left out."""


def background_words(
    sources: Iterable[str | Path],
    find: Find,
    out: str | Path,
    *,
    model: str | Path | Detector = "auto",
    candidates: str | Path | Sequence[str] = CANDIDATES,
    samples: int = 30,
    count: int = 20,
    threshold: float = 0.02,
    device: str = "auto",
    progress: Callable[[int, int], None] | None = None,
) -> list[Candidate]:
    """Write to `out` the `count` candidates that `model` sees most, and that are not in `find`.

    The others follow as comments. `threshold` is low, as detectors are unsure of what is no object.
    """
    if samples < 1 or count < 1:
        raise UsageError("samples and count must be 1 or more")
    if Path(out).exists():
        raise UsageError(f"{out} exists, and may hold your edits: choose another file")
    words, classes = read_words(candidates), Vocabulary.parse(find).prompts
    prompts = [prompt for own in classes.values() for prompt in own]
    paths = list_sources(sources)
    paths = random.Random(0).sample(paths, min(samples, len(paths)))
    detector = model if isinstance(model, Detector) else load(model, device=device)
    scenery = detector.search(words, settings=Settings(threshold, "off", multi_label=True))
    objects = detector.search(classes, settings=Settings(tile="off"))
    rows = []
    for done, path in enumerate(paths, 1):
        try:
            pixels = read_photo(path).pixels
        except InputError as error:
            log.warning("%s is left out: %s", path, error)
            continue
        views = scenery.run(pixels), scenery.run(pixels[:, ::-1].copy()), objects.run(pixels)
        rows.append([_observe(index, pixels.shape[1], *views) for index in range(len(words))])
        if progress:
            progress(done, len(paths))
    if not rows:
        raise UsageError("none of the sampled pictures could be read")
    judged = _judge(words, np.mean(rows, axis=0), prompts, count)
    write_text(Path(out), _listing(judged, len(rows)))
    return judged


def _observe(
    word: int, width: int, found: Detections, mirrored: Detections, objects: Detections
) -> tuple[bool, bool, bool]:
    if not len(own := found.boxes[found.classes == word]):
        return False, False, False
    again = mirrored.boxes[mirrored.classes == word][:, [2, 1, 0, 3]] * [-1, 1, -1, 1]
    steady, confused = (
        bool((iou(own[0], boxes) > _SAME_PLACE).any())
        for boxes in (again + np.array([width, 0, width, 0]), objects.boxes)
    )
    return True, steady, confused


def _judge(words: list[str], shares: np.ndarray, prompts: list[str], count: int) -> list[Candidate]:
    judged: list[Candidate] = []
    for index in np.argsort(-shares[:, 1], kind="stable"):
        word, seen = words[index], float(shares[index, 0])
        steady, confused = (shares[index, 1:] / (seen or 1)).tolist()
        faults = {
            f"names the class {clash(word, prompts)}": clash(word, prompts),
            "is rarely seen": seen < _RAREST,
            "is not seen steadily": steady < _STEADY,
            "falls on your classes": confused > _CONFUSED,
            f"is not among the best {count}": sum(not c.dropped for c in judged) >= count,
        }
        dropped = next((fault for fault, holds in faults.items() if holds), None)
        judged.append(Candidate(word, seen, steady, confused, dropped))
    return sorted(judged, key=lambda candidate: candidate.dropped is not None)


def _listing(judged: list[Candidate], pictures: int) -> str:
    lines = [f"# Background words, from {pictures} pictures. Review them: # leaves a word out."]
    for own in judged:
        entry = f"# {own.word}" if own.dropped else own.word
        facts = f"seen {own.seen:.0%}, steady {own.steady:.0%}, on a class {own.confused:.0%}"
        lines.append(f"{entry:<20} # {facts}" + (f": {own.dropped}" if own.dropped else ""))
    return "\n".join(lines) + "\n"
