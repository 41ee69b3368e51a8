"""`skysift background`."""

from pathlib import Path

from skysift.adapters.words import CANDIDATES
from skysift.cli.terminal import progress


def background(
    *sources: Path,
    find: str,
    out: Path,
    model: str = "auto",
    candidates: str | None = None,
    samples: int = 30,
    count: int = 20,
    threshold: float = 0.02,
    device: str = "auto",
) -> None:
    """Choose background words from your own photos, for adapt --background.

    Parameters
    ----------
    sources
        Photos, or folders of them.
    find
        Your classes, such as "car, person". Words that clash with them are left out.
    out
        A new text file, for you to review.
    model
        An open-vocabulary model, which says what can be seen.
    candidates
        A file with one word to a line. By default, a list of streetscape, terrain and weather.
    samples
        How many of the photos to look at.
    count
        The most words to keep.
    threshold
        The lowest score at which a word counts as seen.
    device
        auto, cpu, cuda, cuda:N or mps.
    """
    from skysift.training.background import background_words

    with progress("Looking") as update:
        judged = background_words(
            sources,
            find,
            out,
            model=model,
            candidates=candidates or CANDIDATES,
            samples=samples,
            count=count,
            threshold=threshold,
            device=device,
            progress=update,
        )
    kept = [candidate.word for candidate in judged if not candidate.dropped]
    print(f"Kept {len(kept)} of {len(judged)} words in {out}: {', '.join(kept) or 'none'}")
