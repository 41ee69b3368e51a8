"""The files that a job searched: where they are now, and whether they are still the same."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from skysift.errors import InputError, UsageError

_SAMPLES, _SAMPLE_BYTES = 16, 4096


class Sources:
    """`stamps` has each source's size and time of change, or None for a stream."""

    def __init__(self, directory: Path, stamps: Mapping[str, Any], moved_to: Path | None) -> None:
        self.directory, self._stamps, self._moved_to = directory, stamps, moved_to
        if moved_to and not moved_to.is_dir():
            raise UsageError(f"there is no folder named {moved_to}")
        self._marks: dict[str, list[Any]] = {}
        self._namesakes: dict[tuple[str, int | None], list[str]] = defaultdict(list)
        for source in stamps:
            self._namesakes[Path(source).name, self._stamp(source)[0]].append(source)

    def is_file(self, source: str) -> bool:
        return self._stamps.get(source) is not None

    def path(self, source: str) -> Path:
        """The file as it was searched. An `InputError` names it if it is gone or has changed."""
        if not self.is_file(source):
            raise InputError(f"{source} is a stream, whose frames are not kept")
        home, parts = self.directory / source, Path(source).parts
        places = [home]
        if self._moved_to:  # The longest ending first, since cameras reuse their file names.
            places += [self._moved_to.joinpath(*parts[start:]) for start in range(len(parts))]
        for place in places:
            if place.is_file() and place.stat().st_size == self._stamp(source)[0]:
                return place
        if home.is_file():
            raise InputError(f"{home} has changed since it was searched")
        raise InputError(
            f"{home} is no longer there. Put it back, or start review with --sources and the "
            "folder that it is in now"
        )

    def problem(self, sources: Iterable[str]) -> str | None:
        """A message that names the files among these that cannot be shown, if there are any."""
        causes = {}
        for source in filter(self.is_file, dict.fromkeys(sources)):
            try:
                self.path(source)
            except InputError as error:
                causes[source] = str(error)
        if len(causes) < 2:
            return next(iter(causes.values()), None)
        names = ", ".join(Path(source).name for source in list(causes)[:5])
        more = f" and {len(causes) - 5:,} more" if len(causes) > 5 else ""
        return f"Moved or changed: {names}{more}. {next(iter(causes.values()))}"

    def mark(self, source: str) -> list[Any]:
        """What a later job, which may spell its name otherwise, can know the file by."""
        if source not in self._marks:
            self._marks[source] = [source, *self._stamp(source), self._digest(source)]
        return self._marks[source]

    def recognise(self, mark: Sequence[Any]) -> str | None:
        """The source that a `mark` stands for. Another flight's file of that name is not it."""
        name, size, changed, digest = mark
        namesakes = self._namesakes.get((Path(name).name, size), [])
        for source in [name] if name in namesakes else namesakes:
            if self._stamp(source)[1] == changed or (digest and self.mark(source)[3] == digest):
                return source
        return None

    def _stamp(self, source: str) -> Sequence[Any]:
        return self._stamps.get(source) or (None, None)

    def _digest(self, source: str) -> str | None:
        """Of samples from all over the file, since a video or map may run to gigabytes."""
        digest = hashlib.blake2b(digest_size=8)
        try:
            with self.path(source).open("rb") as file:
                for part in range(_SAMPLES):
                    file.seek(self._stamp(source)[0] * part // _SAMPLES)
                    digest.update(file.read(_SAMPLE_BYTES))
        except (InputError, OSError):
            return None
        return digest.hexdigest()
