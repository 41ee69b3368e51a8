"""A video's poses from the `.SRT` subtitles that DJI drones write beside it."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skysift.errors import InputError
from skysift.media.pose import GPS_ERROR, Lens, Pose, is_fix

_N = r"\s*([-+]?\d{1,9}(?:\.\d{1,20})?)\s*"
_CUE = re.compile(r"(\d{1,4}):(\d\d):(\d\d)[,.](\d{1,9})\s*-->")
# Each pattern takes in what closes a value, so that a number cut off by a full card is not read.
_BRACKET = re.compile(r"\[([^\[\]]*)\]")
_PAIR = re.compile(rf"\b(\w+)\s*:{_N}(?=$|,|[a-z])")
_DECIMAL_COMMA = re.compile(r"(:\s*[-+]?\d+),(?=\d)")
_GPS = re.compile(rf"\b(?:gps|rtk)\s*\({_N},{_N},{_N}(m?)\s*\)")
_HOME = re.compile(rf"\bhome\s*\({_N},{_N}[,)]")
_HEIGHT = re.compile(rf"\bh[\s:=]{_N}(m|ft)\b|\b(?:barometer|hb)\s*[:=]\s*(-?\d+\.\d+)")
_TURNS = re.compile(rf"\b([fg])\.pry\s*\({_N}[^,]*,{_N}[^,]*,{_N}[^,)]*\)")
_ZOOM = re.compile(rf"\bdzoom{_N},")
_KEYS = {
    "latitude": "lat",
    "longitude": "lon",
    "longtitude": "lon",
    "rel_alt": "height",
    "abs_alt": "altitude",
    "altitude": "altitude",
    "gb_yaw": "yaw",
    "gb_pitch": "pitch",
    "gb_roll": "roll",
    "drone_yaw": "flight_yaw",
    "focal_len": "focal",
    "dzoom_ratio": "zoom",
}
_CIRCULAR = ("lon", "yaw", "roll", "flight_yaw")
_LONGEST_GAP = 2.5  # seconds; the slowest drones write one cue a second
_METRES_PER_DEGREE = 111_200
_MEGABYTES = 500
_LONGEST_CUE = 4000  # characters; drones write about 500


@dataclass(frozen=True, eq=False)
class Telemetry:
    series: dict[str, np.ndarray]
    """For each recorded quantity, (2, n): times in seconds, and values without jumps at 180."""
    home: tuple[float, float] | None
    rounding: float
    """The step in which positions are written, in metres."""

    def pose_at(self, time: float, size: tuple[int, int]) -> Pose:
        """The pose of a frame of this size. Nothing is made up across a gap or past the end."""
        value = {name: self._at(name, time) for name in self.series}.get
        lon, focal = value("lon"), value("focal")
        east = self._step("lon", time) * math.cos(math.radians(value("lat") or 0))
        travel = math.hypot(self._step("lat", time), east) * _METRES_PER_DEGREE
        return Pose(
            size=size,
            lens=Lens.from_35mm(size, focal * (value("zoom") or 1)) if focal else None,
            lat=value("lat"),
            lon=None if lon is None else (lon + 180) % 360 - 180,
            # A cue's values may date from any moment of it.
            position_error=math.hypot(GPS_ERROR, self.rounding / 12**0.5, travel / 3),
            yaw_error=math.hypot(Pose.yaw_error, self._step("yaw", time) / 3),
            height=value("height"),
            altitude=value("altitude"),
            yaw=value("yaw"),
            pitch=value("pitch"),
            roll=value("roll") or 0.0,
            flight_yaw=value("flight_yaw"),
            home=self.home,
        )

    def _around(self, name: str, time: float) -> np.ndarray:
        """The samples on either side of a moment, or the one nearby, or none."""
        series = self.series.get(name, np.empty((2, 0)))
        after = int(series[0].searchsorted(time, "right"))
        near = series[:, max(after - 1, 0) : after + 1]
        if near.shape[1] == 2 and near[0, 1] - near[0, 0] <= _LONGEST_GAP:
            return near
        return near[:, np.abs(near[0] - time) <= 1]

    def _at(self, name: str, time: float) -> float | None:
        near = self._around(name, time)
        return float(np.interp(time, *near)) if near.size else None

    def _step(self, name: str, time: float) -> float:
        values = self._around(name, time)[1]
        return float(values[-1] - values[0]) if values.size else 0.0


def find_telemetry(video: Path) -> Path | None:
    """The subtitle file of the same name, if there is one."""
    beside = (video.with_suffix(suffix) for suffix in (".SRT", ".srt", ".Srt"))
    return next((path for path in beside if path.is_file()), None)


def read_telemetry(path: Path) -> Telemetry:
    """Read a file of any generation. An `InputError` gives the cause, without the name."""
    samples: dict[str, list[tuple[float, float]]] = defaultdict(list)
    home, decimals, cues = None, 0, 0
    for time, text in _cues(path):
        cues += 1
        text = text[:_LONGEST_CUE]
        values, written = _values(text)
        decimals = max(decimals, written)
        for name, value in values.items():
            samples[name].append((time, value))
        if home is None and (found := _HOME.search(text)):
            lon, lat = map(float, found.groups())
            home = (lat, lon) if is_fix(lat, lon) else None
    if not cues:
        raise InputError("it holds no subtitles")
    series = {name: np.array(sorted(rows)).T.copy() for name, rows in samples.items()}
    for name in series.keys() & _CIRCULAR:
        series[name][1] = np.unwrap(series[name][1], period=360)
    if not any(series[name][1].any() for name in series.keys() & {"yaw", "pitch", "roll"}):
        series = {name: rows for name, rows in series.items() if name not in ("yaw", "pitch")}
    return Telemetry(series, home, _METRES_PER_DEGREE / 10**decimals)


def _cues(path: Path) -> Iterator[tuple[float, str]]:
    start, lines = None, []
    try:
        if path.stat().st_size > _MEGABYTES * 10**6:
            raise InputError(f"it is past the limit of {_MEGABYTES} MB")
        with path.open("rb") as head:
            encoding = json.detect_encoding(head.read(4))
        with path.open(encoding=encoding, errors="replace") as file:
            for line in file:
                if "-->" not in line or not (timing := _CUE.search(line)):
                    lines.append(line)
                    continue
                if start is not None:
                    yield start, "".join(lines).lower()
                hours, minutes, seconds, fraction = timing.groups()
                start = 3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}")
                lines = []
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from error
    if start is not None:
        yield start, "".join(lines).lower()


def _values(text: str) -> tuple[dict[str, float], int]:
    """The quantities in one cue, and the number of decimals in its position."""
    pairs = _PAIR.findall(_DECIMAL_COMMA.sub(r"\1.", ", ".join(_BRACKET.findall(text))))
    words = {_KEYS[key]: word for key, word in pairs if key in _KEYS}
    if found := _GPS.search(text):
        first, second, _, metres = found.groups()
        # Only the Matrice, which ends on an altitude in metres, puts the latitude first.
        words["lat"], words["lon"] = (first, second) if metres else (second, first)
    for part, pitch, roll, yaw in _TURNS.findall(text):
        words |= {"pitch": pitch, "roll": roll, "yaw": yaw} if part == "g" else {"flight_yaw": yaw}
    if found := _ZOOM.search(text):
        words["zoom"] = found[1]
    values = {name: float(word) for name, word in words.items()}
    if found := _HEIGHT.search(text):
        values["height"] = float(found[1] or found[3]) * (0.3048 if found[2] == "ft" else 1)
    if values.get("focal", 0) >= 100 and "." not in words["focal"]:
        values["focal"] /= 10
    if values.get("zoom", 0) >= 1000:
        values["zoom"] /= 10_000
    if not is_fix(values.get("lat", math.nan), values.get("lon", math.nan)):
        return {name: value for name, value in values.items() if name not in ("lat", "lon")}, 0
    return values, max(len(words[name].partition(".")[2]) for name in ("lat", "lon"))
