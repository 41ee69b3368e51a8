"""The `skysift` command: its table of commands, and errors as exit statuses."""

import io
import logging
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from skysift import __version__
from skysift.errors import SkysiftError, UsageError

# Each is the function of that name in the module of that name, imported only when it is called.
COMMANDS = (
    "detect",
    "review",
    "evaluate",
    "adapt",
    "background",
    "train",
    "export",
    "reproduce",
    "analyze",
    "models",
    "demo",
)


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    app = App(
        name="skysift",
        help="Name a thing, and find it in drone photos, video and maps.",
        version=__version__,
        default_parameter=Parameter(negative=(), negative_iterable=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for order, name in enumerate(COMMANDS):
        app.command(f"skysift.cli.{name}:{name}", name=name, sort_key=order)
    try:
        return app(list(arguments), exit_on_error=False) or 0
    except CycloptsError:  # Already explained on standard error.
        return 2
    except (SkysiftError, OSError, MemoryError) as error:
        print(f"skysift: {_explain(error)}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("skysift: interrupted", file=sys.stderr)
        return 130


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"out of memory. {error}".strip()
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar swaps it to keep messages above itself.
        print(record.getMessage(), file=sys.stderr)


def main() -> None:
    """The entry point of the installed command."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Redirected on Windows, it is not UTF-8.
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("skysift")
    log.addHandler(_Messages())
    log.setLevel(logging.INFO)
    log.propagate = False
    sys.exit(run(sys.argv[1:]))
