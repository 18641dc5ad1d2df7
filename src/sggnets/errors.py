"""The error that bad input raises."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path


class InputError(ValueError):
    """A tensor, option, file or folder is not what was expected; the message says what was.

    An option stands in backticks, as its keyword. The command shows it as its flag.
    """


@contextmanager
def naming_failures(path: Path | str, problem: str) -> Iterator[None]:
    """Turn whatever a library raises about a file into one line that names the file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        raise InputError(f"{path}: {problem}: {cause.splitlines()[0][:200]}") from error


def reading(path: Path | str) -> AbstractContextManager[None]:
    """Name the file in any failure to read it."""
    return naming_failures(path, "cannot be read")
