"""The model that `auto` takes for words that `starter` does not know."""

import logging
import time
from contextlib import suppress
from pathlib import Path

from skysift.errors import UsageError
from skysift.files import cache_folder, write_text
from skysift.models.catalogue import is_on_disk, open_model
from skysift.models.hub import OfflineError, UnavailableError
from skysift.models.model import Model

PREFERRED = ("yolo-world-v2-s", "owlv2", "owlvit")
_RETRY_AFTER = 24 * 3600  # Seconds.

log = logging.getLogger(__name__)


def open_fallback(prompt: str) -> Model:
    """The first preferred model that is on disk or can be downloaded.

    While another is on disk, a failed download is not tried again for a day: in the field, every
    command would otherwise wait for a network that is not there.
    """
    failures: dict[str, UnavailableError] = {}
    for place, name in enumerate(PREFERRED):
        at_hand = is_on_disk(name)
        if not at_hand and _failed_lately(name) and any(map(is_on_disk, PREFERRED[place + 1 :])):
            continue
        try:
            offline = [error for error in failures.values() if isinstance(error, OfflineError)]
            if offline and not at_hand:
                raise offline[0]
            model = open_model(name)
            model.embed([prompt])  # The text encoder may be a download of its own.
        except UnavailableError as error:
            failures[name] = error
            with suppress(OSError):
                write_text(_note(name), str(error))
            continue
        for cause in dict.fromkeys(map(str, failures.values())):
            log.info("%s", cause)
        return model
    causes = "; ".join(dict.fromkeys(map(str, failures.values())))
    raise UsageError(
        f"starter never learned {prompt!r}, and none of {', '.join(failures)} could be "
        f"downloaded: {causes}"
    )


def _note(name: str) -> Path:
    return cache_folder() / "unavailable" / name


def _failed_lately(name: str) -> bool:
    try:
        return time.time() - _note(name).stat().st_mtime < _RETRY_AFTER
    except OSError:
        return False
