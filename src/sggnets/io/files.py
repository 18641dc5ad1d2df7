"""Writing files so that a kill at any moment leaves the old one or the new one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path

from ..errors import InputError

PARTIAL = ".partial"


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` once the block has succeeded.

    Args:
        durable: Wait for the disk, so that the file also survives a power cut.
    """
    temporary = path.with_name(f"{PARTIAL}{os.getpid()}.{path.name}")
    try:
        yield temporary
        if durable:
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def claim(path: Path, overwrite: bool) -> Path:
    """Make ready to write a user's output file, which must be new unless `overwrite` is set."""
    if path.exists() and not overwrite:
        raise InputError(f"{path}: it exists; add `overwrite=True`, or choose another place")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def unused_name(path: Path) -> Path:
    """`path`, or if that exists, the first of name-2, name-3 and so on that does not."""
    names = chain([path], (path.with_stem(f"{path.stem}-{number}") for number in count(2)))
    return next(name for name in names if not name.exists())
