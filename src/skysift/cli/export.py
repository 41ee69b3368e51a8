"""`skysift export`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def export(
    model: str,
    /,
    *,
    out: Path,
    int8: bool = False,
    calibrate: Path | None = None,
    prompts: str | None = None,
    text_encoder: Annotated[bool, Parameter(negative="--no-text-encoder")] = True,
) -> None:
    """Write a bundle that runs without torch, and still takes new prompts.

    Parameters
    ----------
    model
        A model's name, hub id, checkpoint file or folder.
    out
        The bundle's folder, which is then a valid --model.
    int8
        Add an INT8 graph, checked against the float one.
    calibrate
        A dataset of real pictures to measure and check INT8 on.
    prompts
        Prompts to encode now and store, separated by commas.
    text_encoder
        Without it the bundle is smaller, and takes only its stored prompts.
    """
    from skysift.jobs.export import export as write_bundle

    made = write_bundle(
        model, out, int8=int8, calibrate=calibrate, prompts=prompts, text_encoder=text_encoder
    )
    takes = "any prompt" if made.takes_new_prompts else "its stored prompts"
    print(f"{made.folder}: a bundle that takes {takes}.")
    if made.int8:
        print(f"Checked {made.int8}.")
    if int8:
        use = "is its default" if made.int8_by_default else "runs with --precision int8"
        print(f"INT8 {use}.")
