"""What one model is asked, and how its answers become labels."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from skysift.errors import UsageError
from skysift.models.model import Model
from skysift.runtime.engine import Scored
from skysift.vocabulary import normalise

MAX_CANDIDATES = 100_000  # In one tile, before suppression. Reaching it is always reported.

Candidates = tuple[np.ndarray, np.ndarray, np.ndarray]  # Boxes, scores and classes.

log = logging.getLogger(__name__)


class Query:
    """Prompts in a canonical order, so that the order they were typed in changes nothing.

    `groups` has the prompts of each class. The last class is that of the negative prompts.
    """

    def __init__(self, model: Model, groups: Sequence[Sequence[str]], multi_label: bool) -> None:
        card = model.card
        said = {word for group in groups for word in group}
        wanted = [{t for word in group for t in _terms(model, word, said)} for group in groups]
        # Where a label and the negative prompts share a class, the narrower word has it.
        for label in wanted[:-1]:
            for negative in (_terms(model, word, said) for word in groups[-1]):
                if not label <= negative:
                    label -= negative
        self.sought = set().union(*wanted[:-1])
        wanted[-1] -= self.sought
        terms = sorted(self.sought | wanted[-1])
        holds = np.array([[term in group for term in terms] for group in wanted])

        # Labels compete for an object unless they share a prompt, as "car" and "vehicle" do.
        asked = np.array([bool(group) for group in wanted])
        self.rivals = (holds @ holds.T.astype(np.float32) == 0) & asked & asked[:, None]
        if multi_label:
            self.rivals[:-1, :-1] = False

        rest = sorted(set(terms) - set(card.context))
        room = max(card.max_prompts - len(card.context), 1)
        passes = [card.context + rest[i : i + room] for i in range(0, max(len(rest), 1), room)]
        self.texts = [model.embed(prompts) for prompts in passes]
        # For each pass: the classes that it scores, their columns, and where each one's start.
        self._readings = []
        for prompts in passes:
            column = {prompt: index for index, prompt in enumerate(prompts)}
            pairs = [(c, column[t]) for c, group in enumerate(wanted) for t in group if t in column]
            owners, columns = np.array(pairs).T
            self._readings.append((columns, *np.unique(owners, return_index=True)))

    def candidates(self, passes: Sequence[Scored], thresholds: np.ndarray) -> Candidates:
        """What passes its class's threshold, from a tile's answer to each of `texts`."""
        parts = [
            self._passing(*scored, *reading, thresholds)
            for scored, reading in zip(passes, self._readings, strict=True)
        ]
        boxes, scores, classes = (np.concatenate(column) for column in zip(*parts, strict=True))
        if len(scores) <= MAX_CANDIDATES:
            return boxes, scores, classes
        top = np.argpartition(-scores, MAX_CANDIDATES)[:MAX_CANDIDATES]
        message = "a tile has over %d candidates: those that score below %.2g are left out"
        log.warning(message, MAX_CANDIDATES, scores[top].min())
        return boxes[top], scores[top], classes[top]

    def _passing(
        self,
        boxes: np.ndarray,
        logits: np.ndarray,
        columns: np.ndarray,
        classes: np.ndarray,
        starts: np.ndarray,
        thresholds: np.ndarray,
    ) -> Candidates:
        # Comparing logits first leaves few rows to compute scores for.
        rows = np.flatnonzero(logits.ravel() >= logit_floor(thresholds)) // logits.shape[1]
        rows = rows[np.diff(rows, prepend=-1) > 0]
        best = np.maximum.reduceat(logits[rows][:, columns], starts, axis=1)
        scores = 1 / (1 + np.exp(-best.clip(-80, 80)))
        passed = scores >= thresholds[classes]
        winners = np.where(passed, scores, -1).argmax(1)
        which, place = np.nonzero(passed & ~self.rivals[np.ix_(classes, classes)][winners])
        return boxes[rows[which]], scores[which, place], classes[place]


def logit_floor(thresholds: np.ndarray) -> float:
    """A logit below this passes none of `thresholds`."""
    lowest = np.clip(float(thresholds.min()), 1e-30, 1 - 1e-7)
    return float(np.log(lowest / (1 - lowest))) - 1e-3


def label_thresholds(
    labels: Sequence[str], chosen: float | Mapping[str, float] | None, default: float
) -> np.ndarray:
    """The threshold of each label, and last of the negative prompts."""
    if isinstance(chosen, Mapping):
        by_spelling = {normalise(label): value for label, value in chosen.items()}
        values = [chosen.get(x, by_spelling.get(normalise(x), default)) for x in labels]
        if unused := by_spelling.keys() - set(map(normalise, labels)):
            log.warning("There is a threshold for %r, which was not asked for.", min(unused))
    else:
        values = [default if chosen is None else chosen] * len(labels)
    return np.array([*values, min(values)])


def _terms(model: Model, prompt: str, said: set[str]) -> set[str]:
    """The prompts that the network scores for a word of the user's."""
    card = model.card
    if card.closed and not card.knows(prompt):
        raise UsageError(
            f"{model.name} never learned {prompt!r}. It knows {', '.join(card.classes)}. For other "
            "words choose the model 'auto' or 'owlvit', or teach it with skysift adapt"
        )
    terms = set(card.aliases.get(prompt, [prompt]))
    # A class that also names a group leaves out the members that were asked for by name.
    return terms - said | {prompt} if prompt in card.classes else terms
