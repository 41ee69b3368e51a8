"""`skysift detect`."""

from pathlib import Path

from skysift.cli.options import ModelOptions
from skysift.cli.terminal import print_table, progress
from skysift.vocabulary import Vocabulary


def detect(
    *sources: str,
    find: str,
    out: Path,
    model: str = "auto",
    negative: str = "",
    format: list[str] | None = None,
    draw: bool = False,
    overwrite: bool = False,
    options: ModelOptions | None = None,
) -> int:
    """Find what you name. Run the same command again to go on after an interruption.

    Parameters
    ----------
    sources
        Photos and folders.
    find
        What to look for, such as "car, person" or "boat=ship|ferry".
    out
        The folder for the results.
    model
        A model's name, hub id, checkpoint file or folder.
    negative
        Look-alikes to leave out, separated by commas.
    format
        Also write coco, yolo or visdrone.
    draw
        Save each source with its boxes drawn, in OUT/drawn.
    overwrite
        Replace the results that are in OUT.
    """
    from skysift.jobs.detect import detect_files

    options = options or ModelOptions()
    with progress("Searching") as report:
        summary = detect_files(
            sources,
            find,
            out,
            model=model,
            negative=negative,
            settings=options.settings(Vocabulary.parse(find).labels),
            device=options.device,
            precision=options.precision,
            formats=format or (),
            draw=draw,
            overwrite=overwrite,
            progress=report,
        )
    print_table(("label", "detections"), summary.counts.items())
    return 1 if summary.failures else 0
