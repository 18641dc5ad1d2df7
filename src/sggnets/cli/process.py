"""The command's process is its own, so it may change what the library never touches."""

import ctypes
import gc
import os
import platform
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

TRAINING_BLOCK, PREDICTION_BLOCK = 2**30, 2**25
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# About half of what compiling takes. A job that lasts longer is likely to repay it.
_SECONDS_UNCOMPILED = 10


def prepare_process(largest_block: int) -> None:
    # glibc hands large blocks back at once, and faulting them in again is slow.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, largest_block)
        libc.mallopt(_M_TRIM_THRESHOLD, min(8 * largest_block, 2**31 - 1))
    if sys.stderr.isatty():
        _announce_compiling()


def collect_garbage_seldom() -> None:
    """A full collection walks all that PyTorch and Numba have loaded."""
    gc.set_threshold(*gc.get_threshold()[:2], 1000)


@contextmanager
def answering_soon() -> Iterator[None]:
    """On a fresh install, begin without the kernels, and have them compiled for the next time."""
    from ..inference.warm_up import is_warm, kernels_folder
    from ..ops.dispatch import put_off_compiling

    if is_warm():
        yield
        return
    with put_off_compiling(_SECONDS_UNCOMPILED):
        yield
    # Only for a person at a terminal: a script expects nothing to outlive its commands.
    if sys.stderr.isatty() and "CI" not in os.environ and kernels_folder() and not is_warm():
        subprocess.Popen(
            [sys.executable, "-P", "-m", "sggnets.inference.warm_up"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )


def find_modules_here() -> None:
    """So that `package.module:factory` can lie in the current folder. Installed ones come first."""
    if "" not in sys.path:
        sys.path.append("")


@cache
def _announce_compiling() -> None:
    from numba.core import event

    class Listener(event.Listener):
        told = False

        def on_start(self, _: Any) -> None:
            if not self.told:
                print("Compiling the CPU kernels, which takes up to a minute.", file=sys.stderr)
            self.told = True

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Listener())
