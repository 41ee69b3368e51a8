"""What a finished job found, counted from its lines."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skysift.jobs.lines import Line
from skysift.jobs.locate import LocateSummary


@dataclass
class Summary:
    """Of the whole job, with what earlier runs of it did."""

    folder: Path
    counts: dict[str, int]
    """The boxes of each label."""
    located: LocateSummary
    """The objects on the ground, each once."""
    tracks: dict[str, int] = field(default_factory=dict)
    """The distinct tracks of each label. Empty if there was no video."""
    failures: dict[str, str] = field(default_factory=dict)
    """Each source that could not be read in full, and why."""
    frames: int = 0
    """The frames that were searched."""
    dropped: int = 0
    """The frames of a stream that were passed over to keep up."""


def summarise(
    folder: Path, lines: Iterable[Line], labels: Sequence[str], located: LocateSummary
) -> Summary:
    summary, tracks = Summary(folder, dict.fromkeys(labels, 0), located), _Tracks()
    for line in lines:
        if "error" in line:
            summary.failures[line["source"]] = line["error"]
        for record in line.get("detections", ()):
            summary.counts[record["label"]] += 1
        if "frame" in line:
            summary.frames += 1
            summary.dropped += line.get("dropped", 0)
            tracks.add(line)
    if summary.frames:
        totals = tracks.totals()
        summary.tracks = {label: totals[label] for label in labels}
    return summary


class _Tracks:
    """Counts each track under the label that it mostly had, and forgets those that have ended."""

    # Longer, in both, than the tracker waits for a lost object.
    _QUIET_FRAMES, _QUIET_SECONDS = 100, 10

    def __init__(self) -> None:
        self._ended: Counter[str] = Counter()
        self._votes: dict[tuple[str, int], dict[str, float]] = defaultdict(
            lambda: defaultdict(float)
        )
        self._lately: set[tuple[str, int]] = set()
        self._source, self._frames, self._since = "", 0, 0.0

    def add(self, line: Line) -> None:
        if line["source"] != self._source:
            self._source, self._frames, self._since = line["source"], 0, line["time"]
        for record in line["detections"]:
            if record["track"] is not None:
                key = line["source"], record["track"]
                self._votes[key][record["label"]] += record["score"]
                self._lately.add(key)
        self._frames += 1
        if self._frames > self._QUIET_FRAMES and line["time"] > self._since + self._QUIET_SECONDS:
            quiet = self._votes.keys() - self._lately
            self._end([key for key in quiet if key[0] == line["source"]])
            self._lately, self._frames, self._since = set(), 0, line["time"]

    def totals(self) -> Counter[str]:
        self._end(list(self._votes))
        return self._ended

    def _end(self, keys: list[tuple[str, int]]) -> None:
        for key in keys:
            votes = self._votes.pop(key)
            self._ended[max(votes, key=votes.__getitem__)] += 1
