"""The `detect` job: search sources, and write an output folder."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skysift.errors import InputError
from skysift.files import fingerprint
from skysift.jobs.folder import DRAWN, LOG, claim
from skysift.jobs.lines import Line, encode, error_line, read_lines, result_line
from skysift.media.photos import read_photo
from skysift.media.sources import list_sources
from skysift.pipeline.ahead import map_ahead
from skysift.pipeline.detector import Detector, load
from skysift.pipeline.settings import Settings
from skysift.runtime.engine import Precision
from skysift.vocabulary import Find

Source = str | os.PathLike[str]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Summary:
    folder: Path
    sources: int
    counts: dict[str, int]
    failures: dict[str, str]


def detect_files(
    sources: Source | Iterable[Source],
    find: Find,
    out: Source,
    *,
    model: str | Path | Detector = "auto",
    negative: str | Iterable[str] = (),
    settings: Settings | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    formats: Iterable[Any] = (),
    draw: bool = False,
    overwrite: bool = False,
    progress: Callable[[int, int | None], None] | None = None,
) -> Summary:
    """Search files and folders, and write the results to the folder `out`."""
    out, formats = Path(out), list(formats)
    given = [sources] if isinstance(sources, str | os.PathLike) else sources
    stamps = {
        str(path): [path.stat().st_size, path.stat().st_mtime_ns]
        for path in list_sources(given, exclude=out)
    }
    if not isinstance(model, Detector):
        model = load(model, device=device, precision=precision)
    search = model.search(find, negative=negative, settings=settings)
    if formats:
        from skysift.outputs.convert import check_format, convert_output
    for format in formats:
        check_format(format, search.vocabulary.labels)
    uses = Counter(Path(name).stem.casefold() for name in stamps)

    def work(name: str) -> Line:
        try:
            pixels = read_photo(name).pixels
        except InputError as error:
            log.warning("%s: %s", name, error)
            return error_line(name, error)
        found = search.run(pixels)
        if draw:
            from skysift.outputs import draw as drawing

            stem = Path(name).stem
            stem += f"_{fingerprint(name)}" if uses[stem.casefold()] > 1 else ""
            drawing.save_picture(out / DRAWN / f"{stem}.jpg", drawing.draw(pixels, found))
        return result_line(name, (pixels.shape[1], pixels.shape[0]), found)

    with claim(out, search.describe(), stamps, overwrite=overwrite) as earlier:
        names = [name for name in stamps if name not in earlier.finished]
        with (out / LOG).open("ab") as file:
            for done, line in enumerate(map_ahead(work, names, 3), 1):
                file.write(encode(line))
                file.flush()
                if progress:
                    progress(done, len(names))
        for format in formats:
            convert_output(out, format)
    counts, failures = dict.fromkeys(search.vocabulary.labels, 0), {}
    for line in read_lines(out / LOG):
        if "error" in line:
            failures[line["source"]] = line["error"]
        for record in line.get("detections", ()):
            counts[record["label"]] += 1
    return Summary(out, len(stamps), counts, failures)
