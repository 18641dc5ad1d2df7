"""The command's process is its own, so it may tune the memory allocator; the library never does."""

import ctypes
import platform

TRAINING_BLOCK, PREDICTION_BLOCK = 2**30, 2**25
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def reuse_freed_memory(largest_block: int) -> None:
    """glibc hands large blocks back at once, and faulting them in again is slow."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, largest_block)
        libc.mallopt(_M_TRIM_THRESHOLD, min(8 * largest_block, 2**31 - 1))
