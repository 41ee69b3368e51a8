"""Serving the review page on this computer alone."""

import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import uvicorn

from skysift.errors import UsageError
from skysift.review.app import create_app
from skysift.review.desk import Desk

if TYPE_CHECKING:
    from skysift.pipeline.detector import Detector

log = logging.getLogger(__name__)


def serve_review(
    folder: str | Path,
    *,
    port: int = 8765,
    model: "str | Path | Detector" = "auto",
    sources: str | Path | None = None,
    ready: Callable[[str], object] = lambda address: None,
) -> None:
    """Serve the page for a `detect` output until Ctrl-C. `ready` is told its address.

    Port 0 takes any free one. `model` answers the prompts that are tried in the page. `sources`
    is the folder that the job's files have moved to.
    """
    with open_server(folder, port, model, sources) as (server, listener):
        ready(f"http://127.0.0.1:{listener.getsockname()[1]}/")
        with suppress(KeyboardInterrupt):
            server.run([listener])


@contextmanager
def open_server(
    folder: str | Path, port: int, model: "str | Path | Detector", sources: str | Path | None
) -> Iterator[tuple[uvicorn.Server, socket.socket]]:
    """A server yet to be run, and its socket, on which requests already queue."""
    desk = Desk(Path(folder), Path(sources) if sources else None)
    with closing(desk.store):
        run = desk.newest().review.run
        if problem := run.sources.problem(sheet.source for sheet in run.sheets):
            log.warning("%s", problem)
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except (OSError, OverflowError) as error:
            raise UsageError(f"cannot use port {port} ({error}): give another --port") from error
        # Accepted sockets inherit it. Without it, each small answer waits 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(
            create_app(desk, model),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
        )
        with listener:
            yield uvicorn.Server(config), listener
