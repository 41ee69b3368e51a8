"""Frames to an MP4 that keeps their timing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

_TICK = Fraction(1, 90_000)
_X264 = {"preset": "veryfast", "crf": "21"}
_LIVE_X264 = {"preset": "ultrafast", "tune": "zerolatency", "crf": "23"}
_FRAGMENTS = {"movflags": "empty_moov", "frag_duration": "1000000", "flush_packets": "1"}


@contextmanager
def write_video(path: Path, *, live: bool = False) -> Iterator[Callable[[np.ndarray, float], None]]:
    """Gives the function that adds an upright RGB frame at a time in seconds.

    A `live` file is written in fragments, so that it plays while it grows and after a crash.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path.absolute()), "w", "mp4", _FRAGMENTS if live else {}) as container:
        stream = container.add_stream("h264", options=_LIVE_X264 if live else _X264)
        codec = stream.cctx
        stream.time_base = codec.time_base = _TICK
        codec.thread_type = "AUTO"
        codec.colorspace = 6  # BT.601, which the conversion uses at any size.
        converter, last = VideoReformatter(), None

        def add(pixels: np.ndarray, time: float) -> None:
            nonlocal last
            if last is None:  # H.264 needs even sides.
                codec.height, codec.width = (side + side % 2 for side in pixels.shape[:2])
            rgb = av.VideoFrame.from_ndarray(_fit(pixels, codec.width, codec.height), "rgb24")
            frame = converter.reformat(rgb, format="yuv420p")
            last = max(round(time / _TICK), 0 if last is None else last + 1)
            frame.pts, frame.time_base = last, _TICK
            container.mux(stream.encode(frame))

        try:
            yield add
        finally:
            if last is not None:
                container.mux(stream.encode())


def _fit(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """A stream can change size but an MP4 cannot, so frames are scaled to fit and padded."""
    scale = min(width / pixels.shape[1], height / pixels.shape[0])
    if not 0 <= width - pixels.shape[1] <= 1 or not 0 <= height - pixels.shape[0] <= 1:
        size = [max(1, int(side * scale)) for side in pixels.shape[1::-1]]
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    rows, columns = height - pixels.shape[0], width - pixels.shape[1]
    return cv2.copyMakeBorder(pixels, 0, rows, 0, columns, cv2.BORDER_CONSTANT)
