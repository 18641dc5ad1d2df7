"""The command's process is its own, so it may change what the library never touches."""

import ctypes
import platform
import sys
from functools import cache
from typing import Any

TRAINING_BLOCK, PREDICTION_BLOCK = 2**30, 2**25
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def prepare_process(largest_block: int) -> None:
    # glibc hands large blocks back at once, and faulting them in again is slow.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, largest_block)
        libc.mallopt(_M_TRIM_THRESHOLD, min(8 * largest_block, 2**31 - 1))
    if sys.stderr.isatty():
        _announce_compiling()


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
                print("Compiling the CPU kernels. Later runs will start at once.", file=sys.stderr)
            self.told = True

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Listener())
