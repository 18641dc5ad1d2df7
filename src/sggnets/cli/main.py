"""Starts the command, and turns errors into one line and an exit status."""

import os
import sys
from collections.abc import Sequence

from ..errors import InputError
from ..io.progress import printable, spelling
from .commands import app
from .report import with_flags


def main(arguments: Sequence[str] | None = None) -> None:
    token = spelling.set(with_flags)
    try:
        app(arguments, result_action="return_value")
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except InputError as error:
        sys.exit("\n".join(map(printable, f"Error: {with_flags(str(error))}".splitlines())))
    except OSError as error:
        sys.exit(
            f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}"
        )
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        spelling.reset(token)
