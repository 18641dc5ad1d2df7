"""Only one process at a time may write to a run folder or a catalogue."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import InputError
from ..io.files import PARTIAL

LOCK = ".lock"


def is_empty(folder: Path) -> bool:
    """But for its lock, and for what a killed process was writing."""
    return all(path.name.startswith((PARTIAL, LOCK)) for path in folder.glob("*"))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, and hold it. The system frees the lock of a process that is killed.

    Folders that were made here and stay empty are removed again.
    """
    if folder.is_file():
        raise InputError(f"{folder}: it exists and is not empty; choose another `out`")
    made = list(takewhile(lambda path: not path.exists(), [folder, *folder.parents]))
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder}: another process is using it; choose another `out`") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot remove it while it is held; releasing it does.
            (folder / LOCK).unlink()
        lock.release()
        with suppress(OSError):
            for path in made:
                path.rmdir()
