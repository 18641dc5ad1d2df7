"""Starts the command, and turns errors into one line and an exit status."""

import os
import sys
from collections.abc import Sequence
from io import TextIOWrapper

from ..errors import InputError
from ..io.progress import printable, spelling
from .commands import app
from .process import collect_garbage_seldom
from .report import with_flags


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        collect_garbage_seldom()
    token = spelling.set(with_flags)
    if isinstance(sys.stdout, TextIOWrapper):  # Its encoding may lack the letters of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, result_action="return_value")
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        sys.exit(1)
    except InputError as error:
        sys.exit("\n".join(map(printable, f"Error: {with_flags(str(error))}".splitlines())))
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(printable(f"Error: {place}{error.strerror or error}"))
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        spelling.reset(token)
        _drop_unwritable_output()


def _drop_unwritable_output() -> None:
    """Python would try it again on leaving, and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
