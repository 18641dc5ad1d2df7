"""Runs a few calls at once.

PyTorch's OpenMP threads spin for a while after each of its operations, and would take the cores
from any others. So where its runtime can be reached, those very threads make the calls.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch

_IMPORTED_IN = os.getpid()


@ctypes.CFUNCTYPE(None, ctypes.py_object)
def _work(job: tuple[list[Callable[[], None] | None], list[BaseException]]) -> None:
    """OpenMP may give fewer threads than were asked for, so each takes calls until none is left."""
    calls, errors = job
    try:
        while call := calls.pop():
            call()
    except BaseException as error:  # None can cross the C frames.
        errors.append(error)


@cache
def _openmp() -> Any:
    start = sys.platform == "linux" and getattr(ctypes.CDLL(None), "GOMP_parallel", None)
    if start:
        start.argtypes = type(_work), ctypes.py_object, ctypes.c_uint, ctypes.c_uint
        start.restype = None
    return start


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process: a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="sggnets")


def run_together(calls: list[Callable[[], None]]) -> None:
    if _openmp() and os.getpid() == _IMPORTED_IN:  # OpenMP does not survive a fork.
        # The team keeps PyTorch's size: changing it would end and start threads.
        threads, errors = torch.get_num_threads(), list[BaseException]()
        waiting = [*[None] * threads, *reversed(calls)]
        _openmp()(_work, (waiting, errors), threads, 0)
        if errors:
            raise errors[0]
        if any(waiting):  # Ctrl-C can end a callback before its `try`, and ctypes swallows that.
            raise KeyboardInterrupt
        return
    futures = [_pool(os.getpid()).submit(call) for call in calls[1:]]
    calls[0]()
    for future in futures:
        future.result()
