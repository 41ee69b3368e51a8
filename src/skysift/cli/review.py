"""`skysift review`."""

import sys
import threading
import webbrowser
from pathlib import Path
from typing import Literal

from skysift.errors import UsageError


def review(
    folder: Path,
    /,
    *,
    port: int = 8765,
    open: bool = False,
    model: str = "auto",
    sources: Path | None = None,
    export: Literal["geojson", "kml", "csv", "gpkg", "report", "dataset"] | None = None,
    threshold: float = 0.0,
    hide: list[str] | None = None,
) -> None:
    """See what detect found in a local web page, correct it, and export the corrections.

    Parameters
    ----------
    folder
        The output of detect. Decisions are saved there, in review.sqlite.
    port
        The port on 127.0.0.1. 0 takes any free one.
    open
        Open the page in your browser.
    model
        The model for prompts that you try in the page.
    sources
        The folder that the photos, videos or maps are in now, if they have moved.
    export
        Write this into FOLDER/reviewed, and serve no page.
    threshold
        With --export, leave out undecided boxes that score less.
    hide
        With --export, a label to leave out. Give it once for each.
    """
    if export:
        from skysift.cli.terminal import stages
        from skysift.review.export import export_review

        with stages() as report:
            done = export_review(
                folder,
                export,
                threshold=threshold,
                hide=hide or (),
                sources=sources,
                progress=report,
            )
        print(done.path)
        print(done.summary, file=sys.stderr)
        return
    if threshold or hide:
        raise UsageError("--threshold and --hide go with --export; the page has its own controls")
    from skysift.review.server import serve_review

    def ready(address: str) -> None:
        print(address, flush=True)
        print("Decisions are saved as you make them. Stop with Ctrl-C.", file=sys.stderr)
        if open:  # Some browsers hold the caller until they close.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    serve_review(folder, port=port, model=model, sources=sources, ready=ready)
