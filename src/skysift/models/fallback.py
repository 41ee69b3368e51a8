"""The model that `auto` takes for words that `starter` does not know."""

import logging
import time

from skysift.errors import UsageError
from skysift.files import cache_folder, write_text
from skysift.models.catalogue import is_on_disk, open_model
from skysift.models.hub import UnavailableError
from skysift.models.model import Model

PREFERRED = ("yolo-world-v2-s", "owlv2", "owlvit")
_RETRY_AFTER = 24 * 3600  # Seconds.

log = logging.getLogger(__name__)


def open_fallback(prompt: str) -> Model:
    """The first preferred model that is on disk or can be downloaded.

    While another is on disk, a failed download is not tried again for a day: in the field, every
    command would otherwise wait for a network that is not there.
    """
    causes = []
    for place, name in enumerate(PREFERRED):
        failed = cache_folder() / "unavailable" / name
        lately = failed.is_file() and time.time() - failed.stat().st_mtime < _RETRY_AFTER
        if lately and not is_on_disk(name) and any(map(is_on_disk, PREFERRED[place + 1 :])):
            continue
        try:
            model = open_model(name)
            model.embed([prompt])  # The text encoder may be a download of its own.
            return model
        except UnavailableError as error:
            log.info("%s", error)
            write_text(failed, str(error))
            causes.append(name)
    raise UsageError(
        f"starter never learned {prompt!r}, and none of {', '.join(causes)} could be downloaded"
    )
