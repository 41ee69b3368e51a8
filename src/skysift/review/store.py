"""`review.sqlite`: each decision as it stands, and the steps that led there.

A decision belongs to a sheet and has a subject, which is a box or a picture's check mark.
"""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from skysift.errors import SkysiftError, UsageError

NAME, VERSION = "review.sqlite", 1
_SCHEMA = (
    """CREATE TABLE decisions (
        sheet TEXT NOT NULL, subject TEXT NOT NULL, value TEXT NOT NULL,
        PRIMARY KEY (sheet, subject))""",
    # `changes` lists [sheet, subject, before, after]. `tab` is who can still undo the step.
    """CREATE TABLE steps (
        step INTEGER PRIMARY KEY, tab TEXT, changes TEXT NOT NULL,
        made TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP)""",
    "CREATE INDEX steps_of_tab ON steps (tab, step)",
    f"PRAGMA user_version = {VERSION}",
)

Changes: TypeAlias = Mapping[tuple[str, str], Any]  # None takes a decision back.


class Conflict(SkysiftError):
    """The request was made for a state of things that no longer holds."""


class Store:
    """For one thread at a time. Other processes may use the same file."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / NAME
        try:
            self._db = sqlite3.connect(self._path, 30, check_same_thread=False)
            self._db.isolation_level = None
            if not self._version():
                with self.writing():
                    for statement in () if self._version() else _SCHEMA:
                        self._db.execute(statement)
            version = self._version()
        except sqlite3.Error as error:
            raise UsageError(f"cannot keep decisions in {self._path}: {error}") from error
        if version != VERSION:
            self.close()
            raise UsageError(f"{self._path} has schema {version}; this Skysift reads {VERSION}")

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """All or nothing, on disk before it ends, and with no other writer in between."""
        try:
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield
        except sqlite3.Error as error:
            raise SkysiftError(f"cannot save to {self._path}: {error}") from error

    def latest(self) -> int:
        return self._db.execute("SELECT coalesce(max(step), 0) FROM steps").fetchone()[0]

    def sheets(self, since: int | None = None) -> list[str]:
        """The sheets that have decisions, or else those that changed after the step `since`."""
        if since is None:
            return [row[0] for row in self._db.execute("SELECT DISTINCT sheet FROM decisions")]
        steps = self._db.execute("SELECT changes FROM steps WHERE step > ?", [since])
        return list({change[0] for (text,) in steps for change in json.loads(text)})

    def read(self, sheet: str) -> dict[str, Any]:
        rows = self._db.execute("SELECT subject, value FROM decisions WHERE sheet = ?", [sheet])
        return {subject: json.loads(value) for subject, value in rows}

    def record(self, tab: str | None, changes: Changes) -> None:
        """One step, within `writing`."""
        done = []
        for (sheet, subject), after in changes.items():
            if (before := self._value(sheet, subject)) == after:
                continue
            done.append([sheet, subject, before, after])
            key = [sheet, subject]
            self._db.execute("DELETE FROM decisions WHERE sheet = ? AND subject = ?", key)
            if after is not None:
                row = [*key, json.dumps(after)]
                self._db.execute("INSERT INTO decisions VALUES (?, ?, ?)", row)
        if done:
            row = [tab, json.dumps(done)]  # type: ignore[list-item]
            self._db.execute("INSERT INTO steps (tab, changes) VALUES (?, ?)", row)

    def undo(self, tab: str) -> tuple[str, str]:
        """Take back the tab's last step, and return one sheet and subject of it."""
        with self.writing():
            last = self._last_step(tab)
            if last is None:
                raise Conflict("there is nothing to undo in this tab")
            self._db.execute("UPDATE steps SET tab = NULL WHERE step = ?", [last[0]])
            changes = json.loads(last[1])
            if all(self._value(sheet, subject) == after for sheet, subject, _, after in changes):
                self.record(None, {(sheet, subject): old for sheet, subject, old, _ in changes})
                return changes[0][0], changes[0][1]
        raise Conflict("that step stays, since another tab has changed the same thing after it")

    def can_undo(self, tab: str) -> bool:
        return self._last_step(tab) is not None

    def _last_step(self, tab: str) -> tuple[int, str] | None:
        query = "SELECT step, changes FROM steps WHERE tab = ? ORDER BY step DESC LIMIT 1"
        return self._db.execute(query, [tab]).fetchone()

    def _value(self, sheet: str, subject: str) -> Any:
        query = "SELECT value FROM decisions WHERE sheet = ? AND subject = ?"
        row = self._db.execute(query, [sheet, subject]).fetchone()
        return row and json.loads(row[0])

    def _version(self) -> int:
        return self._db.execute("PRAGMA user_version").fetchone()[0]
