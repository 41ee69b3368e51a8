"""A live stream, always at its newest frame."""

import errno
import logging
import math
import ssl
import threading
import time
import warnings
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import av

from skysift.errors import InputError
from skysift.media.addresses import public_name
from skysift.media.video import Decoder, Frame, Mark

_STEADY = 30  # Seconds. A connection that lasts this long earns its reconnects back.
_LONGEST_STEP = 10  # Seconds. Timestamps that jump further, or backwards, have started afresh.

log = logging.getLogger(__name__)
# Each protocol takes its own few of the options that every connection is given.
warnings.filterwarnings("ignore", category=av.error.UnusedOptionWarning, module=__name__)


class _Waiting(NamedTuple):
    decoder: Decoder
    picture: av.VideoFrame
    mark: Mark


class Stream:
    """A thread decodes all that arrives, and iterating takes only the newest frame.

    An address that turns out to hold a recording is read once, and drops nothing.
    `after` is the last frame of an earlier run, from which numbers and times go on.
    """

    def __init__(
        self, address: str, *, stride: int, reconnects: int, timeout: float, after: Mark | None
    ) -> None:
        self._address, self._stride = address, stride
        self._reconnects, self._timeout, self._last = reconnects, timeout, after
        self._heard: float | None = None  # The clock at the latest frame.
        self._origin = math.inf  # The clock at the stream's time 0, by its least delayed frame.
        self._changed, self._stop = threading.Condition(), threading.Event()
        self._waiting: _Waiting | None = None
        self._notes: dict[str, Any] = {}
        self._ended = False
        self._failure: Exception | None = None

    def __iter__(self) -> Generator[Frame]:
        receiver = threading.Thread(target=self._receive, daemon=True)
        receiver.start()
        try:
            while frame := self._take():
                yield frame
        finally:
            with self._changed:
                self._stop.set()
                self._changed.notify_all()
            receiver.join(self._timeout)
        if self._failure:
            raise self._failure

    def _take(self) -> Frame | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._ended)
            waiting, notes, self._waiting, self._notes = self._waiting, self._notes, None, {}
            self._changed.notify_all()
        if waiting is None:
            return None
        return Frame(*waiting.mark, waiting.decoder.pixels(waiting.picture), notes)

    def _receive(self) -> None:
        try:
            self._keep_connected()
        except Exception as error:  # Raised again in the thread that iterates.
            self._failure = error
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _keep_connected(self) -> None:
        tries, broken = 0, None
        while True:
            began, before, cause = time.monotonic(), self._heard, None
            try:
                if self._connect():
                    return
            except av.FFmpegError as error:
                # Only this part of the error is free of the address and its password.
                silent = isinstance(error, av.ExitError)
                cause = f"nothing came for {self._timeout:g} s" if silent else error.strerror
            if self._heard is None:
                raise InputError(f"cannot read the stream: {cause or 'it sent no frame'}")
            if self._heard != before:
                broken, tries = cause, 0 if self._heard - began > _STEADY else tries
            if tries == self._reconnects:
                if broken:
                    raise InputError(f"the stream broke off and did not come back: {broken}")
                return
            tries += 1
            name = public_name(self._address)
            log.info("%s: %s. Reconnecting, try %d", name, cause or "it closed", tries)
            if self._stop.wait(min(2**tries / 8, 5)):
                return

    def _connect(self) -> bool:
        """Receive until the connection closes. True if there is nothing to come back for."""
        options = {"rtsp_flags": "prefer_tcp", "tls_verify": "1", "analyzeduration": "1000000"}
        if authorities := ssl.get_default_verify_paths().cafile:
            options["ca_file"] = authorities
        with av.open(self._address, container_options=options, timeout=self._timeout) as container:
            decoder, recording = Decoder(container), bool(container.duration)
            previous = None
            for number, picture in enumerate(_until_closed(decoder)):
                if self._stop.is_set():
                    return True
                stamp = decoder.time(picture, number)
                if not recording:
                    self._offer_live(
                        decoder, picture, None if previous is None else stamp - previous
                    )
                elif self._last is None or number > self._last.number:
                    self._offer(_Waiting(decoder, picture, Mark(number, stamp)), patient=True)
                previous = stamp
            if recording:
                decoder.check_whole()
            return recording

    def _offer_live(self, decoder: Decoder, picture: av.VideoFrame, step: float | None) -> None:
        """`step` is the time since the connection's previous frame, if it had one."""
        mark = Mark(0, 0.0)
        with self._changed:
            if self._last:
                if step is None or not 0 < step < _LONGEST_STEP:
                    away = time.monotonic() - self._origin - self._last.time
                    step = max(away, 1 / decoder.rate)
                    self._notes["gap"] = round(self._notes.get("gap", 0) + step, 3)
                mark = Mark(self._last.number + 1, round(self._last.time + step, 6))
            self._origin = min(self._origin, time.monotonic() - mark.time)
            self._offer(_Waiting(decoder, picture, mark), patient=False)

    def _offer(self, waiting: _Waiting, *, patient: bool) -> None:
        self._last, self._heard = waiting.mark, time.monotonic()
        if waiting.mark.number % self._stride:
            return
        with self._changed:
            if patient:
                self._changed.wait_for(lambda: not self._waiting or self._stop.is_set())
            if self._waiting:
                self._notes["dropped"] = self._notes.get("dropped", 0) + 1
            self._waiting = waiting
            self._changed.notify_all()


def _until_closed(decoder: Decoder) -> Iterator[av.VideoFrame]:
    try:
        yield from decoder
    except av.FFmpegError as error:
        if error.errno != errno.EIO:  # FFmpeg's word for a server that simply hangs up.
            raise
        yield from decoder.stream.decode(None)
