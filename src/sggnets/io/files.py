"""Writing files so that a kill at any moment leaves the old one or the new one."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path

from ..errors import InputError, naming_failures

PARTIAL = ".partial"


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` once the block has succeeded.

    An `OSError` of the writing names `path`.

    Args:
        durable: Wait for the disk, so that the file also survives a power cut.
    """
    temporary = path.with_name(f"{PARTIAL}{secrets.token_hex(8)}{path.suffix}")
    try:
        yield temporary
        if durable:
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.filename and str(error.filename) != str(temporary):
            raise
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the file's folder, and turn any failure into one line that names the file."""
    with naming_failures(path, "cannot be written"):
        make_folder(path.parent)
        yield


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise NotADirectoryError(errno.ENOTDIR, "expected a folder", error.filename) from None


def check_new(path: Path, overwrite: bool) -> None:
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path}: it exists; add `overwrite=True`, or choose another place")


def claim(path: Path, overwrite: bool) -> Path:
    """Make ready to write a user's output file, which must be new unless `overwrite` is set."""
    check_new(path, overwrite)
    make_folder(path.parent)
    return path


def unused_name(path: Path) -> Path:
    """`path`, or if that exists, the first of name-2, name-3 and so on that does not."""
    names = chain([path], (path.with_stem(f"{path.stem}-{number}") for number in count(2)))
    return next(name for name in names if not os.path.lexists(name))
