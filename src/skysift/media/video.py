"""Video files to frames as a player shows them, with their true timestamps."""

import math
import os
import struct
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from skysift.errors import InputError
from skysift.media.orientation import orientation_of, show

MAX_FRAME_PIXELS = 8192 * 8192
_UNSPECIFIED, _RESERVED = 2, 3  # Colour matrices.
# A playlist that is named like a video could otherwise point at other files or at the network.
_CONTAINERS = {"format_whitelist": "mov,matroska,avi,mpegts,mpeg,flv,asf,mxf,h264,hevc"}
_END_SLACK = 0.25  # Seconds by which a sound file's packets may fall short of its header.


class Mark(NamedTuple):
    """A place in a video."""

    number: int
    time: float


@dataclass(frozen=True, eq=False)
class Frame:
    number: int
    """From 0, counting the frames that were passed over."""
    time: float
    """Seconds from the start, to the microsecond."""
    pixels: np.ndarray
    notes: dict[str, Any]
    """What went missing just before it: `damaged` or `dropped` frames, or a `gap` in seconds."""


class Decoder:
    """The pictures of an open file or stream, in the order of display."""

    def __init__(self, container: InputContainer) -> None:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.cctx is None:
            raise InputError("there is no video in it that can be decoded")
        if stream.cctx.width * stream.cctx.height > MAX_FRAME_PIXELS:
            size = f"{stream.cctx.width:,} x {stream.cctx.height:,}"
            raise InputError(f"its frames are {size} pixels, past the limit of 8,192 x 8,192")
        self.container, self.stream = container, stream
        self.rate = float(stream.guessed_rate or 25)
        self.stamped = container.format.name != "avi"
        """AVI stores no times of display, and FFmpeg's guesses are out of order."""
        self._aspect = min(stream.sample_aspect_ratio or 1, 4)
        self.damaged = 0
        """Packets that could not be decoded. The reader may reset it."""
        self._end: float | None = None
        self._converter = VideoReformatter()
        self._orientations: dict[int, int] = {}

    def __iter__(self) -> Iterator[av.VideoFrame]:
        for packet in self.container.demux():
            if packet.pts is not None:  # Of any stream: the sound may outlast the picture.
                end = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                self._end = max(end, self._end or end)
            if packet.stream is self.stream:
                try:
                    for picture in self.stream.decode(packet):
                        self.damaged += picture.is_corrupt
                        yield picture
                except av.FFmpegError:  # Some decoders call damage "not permitted".
                    self.damaged += 1

    def seconds(self, pts: int) -> float:
        return round(float((pts - (self.stream.start_time or 0)) * (self.stream.time_base or 0)), 6)

    def time(self, picture: av.VideoFrame, number: int) -> float:
        """Only a video without timestamps is timed by its frame rate."""
        if self.stamped and picture.pts is not None:
            return self.seconds(picture.pts)
        return round(number / self.rate, 6)

    def pixels(self, picture: av.VideoFrame) -> np.ndarray:
        """Upright RGB with square pixels."""
        width = round(picture.width * self._aspect)
        if picture.colorspace == _RESERVED:  # Players pass over it, but the converter refuses.
            picture.colorspace = _UNSPECIFIED
        try:
            rgb = self._converter.reformat(picture, width=width, format="rgb24").to_ndarray()
        except av.FFmpegError as error:
            raise InputError(f"its colours cannot be converted to RGB: {error.strerror}") from error
        return np.ascontiguousarray(show(rgb, self._orientation(picture)))

    def _orientation(self, picture: av.VideoFrame) -> int:
        """`rotation` alone takes a mirror for a half turn."""
        # Not for every frame: one whose side data was asked for is freed only by the collector.
        if picture.rotation not in self._orientations:
            matrix = picture.side_data.get("DISPLAYMATRIX")
            a, b, _, c, d = struct.unpack_from("5i", matrix) if matrix else (1, 0, 0, 0, 1)
            self._orientations[picture.rotation] = orientation_of(a, b, c, d)
        return self._orientations[picture.rotation]

    def check_whole(self) -> None:
        """After the last picture: raise if the header promised more."""
        promised = (self.container.duration or 0) / av.time_base
        if self._end is not None and self._end < promised - _END_SLACK - 1 / self.rate:
            raise InputError(f"the file ends early: {self._end:.1f} of {promised:.1f} seconds")
        if self.damaged:
            raise InputError("the video is damaged or cut short at its end")


def read_frames(
    path: str | os.PathLike[str], stride: int = 1, start: Mark | None = None, end: float = math.inf
) -> Iterator[Frame]:
    """Every `stride`-th frame, from the one at `start` to the one at `end` seconds inclusive."""
    with closing(_pictures(path, start)) as pictures:
        for decoder, picture, mark in pictures:
            if mark.time > end:
                return
            if mark.number % stride == 0:
                notes = {"damaged": decoder.damaged} if decoder.damaged else {}
                decoder.damaged = 0
                yield Frame(*mark, decoder.pixels(picture), notes)


def count_frames(path: str | os.PathLike[str]) -> int:
    """About how many frames there are, from the header alone."""
    with _opened(path) as decoder:
        seconds = (decoder.container.duration or 0) / av.time_base
        return decoder.stream.frames or round(seconds * decoder.rate)


def list_marks(path: str | os.PathLike[str]) -> list[Mark]:
    """Each frame's place, without decoding. Empty if the file has no timestamps to go by."""
    with _opened(path) as decoder:
        packets = decoder.container.demux(decoder.stream)
        stamps = [packet.pts for packet in packets if packet.size and not packet.is_discard]
        times = sorted({decoder.seconds(pts) for pts in stamps if pts is not None})
    usable = decoder.stamped and len(times) == len(stamps)
    return [Mark(*pair) for pair in enumerate(times)] if usable else []


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[Decoder]:
    try:
        name = str(Path(path).absolute())
        with av.open(name, container_options=_CONTAINERS) as container:
            decoder = Decoder(container)
            decoder.stream.cctx.thread_type = "AUTO"
            yield decoder
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise InputError(f"cannot read the file: {error.strerror}") from error
        raise InputError(f"the file is damaged, cut short or no video: {error.strerror}") from error


def _pictures(
    path: str | os.PathLike[str], start: Mark | None
) -> Generator[tuple[Decoder, av.VideoFrame, Mark]]:
    # Some containers seek only roughly, so try from further back, and at last from the beginning.
    for lead in (0, 15, None) if start else (None,):
        with _opened(path) as decoder:
            found = False
            for picture, mark in _numbered(decoder, start, lead):
                found = True
                yield decoder, picture, mark
            if found:
                decoder.check_whole()
                return
    raise InputError("it has no frame that can be decoded")


def _numbered(
    decoder: Decoder, start: Mark | None, lead: float | None
) -> Iterable[tuple[av.VideoFrame, Mark]]:
    """Pictures from `start` on, seeking to `lead` seconds before it. None if that misses it."""
    first, stream = start.number if start else 0, decoder.stream
    number = 0 if lead is None else None
    if start and lead is not None:
        if not decoder.stamped:
            return
        pts = round((start.time - lead) / (stream.time_base or 1)) + (stream.start_time or 0)
        try:
            decoder.container.seek(pts, stream=stream)
        except av.FFmpegError:
            return
    for picture in decoder:
        if number is None:
            assert start
            if picture.pts is None or decoder.seconds(picture.pts) > start.time:
                return
            if decoder.seconds(picture.pts) < start.time:
                continue
            number = first
        if number >= first:
            yield picture, Mark(number, decoder.time(picture, number))
        number += 1
