"""A live stream's lines, one frame at a time so that none waits in a queue."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

from skysift.errors import InputError
from skysift.jobs.drawing import draw_frame
from skysift.jobs.lines import Line, error_line
from skysift.jobs.reading import ReadOptions
from skysift.jobs.video import FrameSteps, add_tracks
from skysift.media.addresses import public_name
from skysift.media.stream import Stream
from skysift.media.video import Frame, Mark
from skysift.outputs.video import write_video
from skysift.pipeline.search import Search
from skysift.pipeline.tracking import Tracker


def watch(
    address: str, search: Search, options: ReadOptions, earlier: Iterable[Line], drawn: Path | None
) -> Generator[Line]:
    """Frame numbers, times and track ids go on from the `earlier` lines of the same stream.

    `drawn` is the folder for the annotated video.
    """
    name, labels = public_name(address), search.vocabulary.labels
    after, ids_used = None, 0
    for line in earlier:
        after = Mark(line["frame"], line["time"])
        ids_used = max([ids_used, *(record["track"] or 0 for record in line["detections"])])
    stream = Stream(
        address,
        stride=options.stride,
        reconnects=options.reconnects,
        timeout=options.timeout,
        after=after,
    )
    frame: Frame

    def searched() -> Iterator[Line]:
        nonlocal frame
        steps = FrameSteps(name)
        for frame in frames:
            yield steps(frame)(search)

    with ExitStack() as stack:
        frames = iter(stream)
        stack.callback(frames.close)
        start = add = None
        try:
            for line in add_tracks(searched(), labels, Tracker(ids_used), lag=0):
                start = line["time"] if start is None else start
                yield line
                if drawn:
                    path = drawn / f"stream-{line['frame']:06d}.mp4"
                    add = add or stack.enter_context(write_video(path, live=True))
                    add(draw_frame(frame.pixels, line, labels), line["time"] - start)
                if options.duration and line["time"] - start >= options.duration:
                    return
        except InputError as error:
            yield error_line(name, error)
