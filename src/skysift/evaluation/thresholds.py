"""A score threshold for each class, fitted from labels, and the file that keeps them."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from skysift.datasets.prompts import classes_for, default_prompt
from skysift.datasets.text import read_json
from skysift.errors import UsageError
from skysift.evaluation import precision
from skysift.evaluation.matching import ABSORBED
from skysift.evaluation.score import Score
from skysift.files import write_json

FORMAT = 1


def fit_thresholds(score: Score) -> dict[str, float]:
    """The threshold with the best F1 for each class. One that was never found gets none."""
    matches, fitted = score.matches, {}
    for name, own in score.classes.items():
        rows = precision.class_rows(matches, score.dataset.classes.index(name))
        claims = matches.claims[score.rules.headline[0], rows]
        scores, claims = matches.found.scores[rows][claims != ABSORBED], claims[claims != ABSORBED]
        if not (claims >= 0).any():
            continue
        f1 = 2 * (claims >= 0).cumsum() / (np.arange(1, len(claims) + 1) + own.boxes)
        f1[:-1][scores[:-1] == scores[1:]] = 0  # No threshold can part equal scores.
        last = int(f1.argmax())
        # Halfway to the best one left out, so that a slightly different run falls the same way.
        fitted[name] = float(scores[last : last + 2].mean())
    return fitted


def save_thresholds(
    path: str | Path, thresholds: Mapping[str, float], prompts: Mapping[str, str] | None = None
) -> None:
    """`prompts` lets a class be asked for by its prompt as well as by its name."""
    if not thresholds:
        raise UsageError("no threshold can be fitted, since no object was found")
    if not all(0 <= value <= 1 for value in thresholds.values()):
        raise UsageError("thresholds need scores from 0 to 1, and these predictions have others")
    content = {"thresholds": dict(thresholds), "prompts": dict(prompts or {})}
    write_json(Path(path), {"format": FORMAT, **content})


def load_thresholds(path: str | Path, labels: Iterable[str] | None = None) -> dict[str, float]:
    """Read a file of `save_thresholds`, or a plain `{"car": 0.4}`.

    With `labels`, give the thresholds of those, matched by class name or prompt. Labels that the
    file does not know are left out, unless it knows none of them.
    """
    content = read_json(Path(path))
    stored = isinstance(content, dict) and isinstance(content.get("thresholds"), dict)
    if stored and content.get("format") != FORMAT:
        raise UsageError(
            f"{path} has format {content.get('format')!r}, but this Skysift reads format {FORMAT}"
        )
    thresholds, prompts = (
        (content["thresholds"], content.get("prompts")) if stored else (content, {})
    )
    if not isinstance(thresholds, dict) or not thresholds:
        raise UsageError(f'{path} holds no thresholds, such as {{"car": 0.4}}')
    for name, value in thresholds.items():
        if type(value) not in (int, float) or not 0 <= value <= 1:
            raise UsageError(f"{path}: {name!r} must be a number from 0 to 1, but is {value!r}")
    if labels is None:
        return thresholds
    prompts = prompts if isinstance(prompts, dict) else {}
    known = {name: str(prompts.get(name) or default_prompt(name)) for name in thresholds}
    fitting = {label: classes_for(label, known) for label in labels}
    chosen = {label: thresholds[names[0]] for label, names in fitting.items() if len(names) == 1}
    if not chosen:
        raise UsageError(f"{path} has thresholds for {', '.join(known)}, not {', '.join(fitting)}")
    return chosen
