"""Work that takes too long for one request: the page starts it, and asks how far it is."""

import logging
import secrets
import threading
from collections.abc import Callable
from typing import Any

from skysift.errors import SkysiftError
from skysift.review.export import Progress
from skysift.review.store import Conflict

_REMEMBERED = 32

log = logging.getLogger(__name__)


class Tasks:
    """One of each kind at a time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tasks: dict[str, dict[str, Any]] = {}
        self._busy: set[str] = set()

    def start(self, kind: str, work: Callable[[Progress], Any]) -> str:
        name = secrets.token_hex(8)
        status: dict[str, Any] = {"stage": "Starting", "done": 0, "total": None}
        with self._lock:
            if kind in self._busy:
                raise Conflict(f"another {kind} is still running: wait for it to end")
            self._busy.add(kind)
            self._tasks = dict([*self._tasks.items(), (name, status)][-_REMEMBERED:])

        def report(stage: str, done: int, total: int | None) -> None:
            status.update(stage=stage, done=done, total=total)

        def run() -> None:
            try:
                outcome = {"result": work(report)}
            except (SkysiftError, OSError) as error:
                outcome = {"error": str(error)}
            except Exception as error:  # Or the page would wait for ever.
                log.exception("The %s failed", kind)
                outcome = {"error": f"the {kind} failed: {error!r}"}
            self._busy.discard(kind)
            status.update(outcome)

        # A daemon, so that Ctrl-C need not wait for a model's download.
        threading.Thread(target=run, daemon=True).start()
        return name

    def status(self, name: str) -> dict[str, Any]:
        if name not in self._tasks:
            raise Conflict("that task is unknown: the server may have been restarted")
        return dict(self._tasks[name])
