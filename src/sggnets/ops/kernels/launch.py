"""Runs serial kernels on as many threads as PyTorch uses.

Numba's `parallel=True` kills forked workers and overwrites PyTorch's thread count, so kernels
release the GIL and a pool of our own splits their items.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any

import numba
import numpy as np
import torch

Array = np.ndarray[Any, Any]

kernel = numba.njit(nogil=True, cache=True, error_model="numpy")
inlined = numba.njit(inline="always", error_model="numpy")

# Waking a thread costs about as much as this many element operations.
_WORK_PER_THREAD = 500_000


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process: a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="sggnets")


def _as_array(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    tensor = value if value.is_contiguous() else value.contiguous()
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy(
        force=True
    )


def launch(function: Callable[..., None], *args: Any, items: int, work: int) -> None:
    """Call `function(*args, start, stop)` over `items`, each of about `work` element operations.

    Tensors are passed as arrays that share their memory, so outputs must be contiguous.
    """
    arrays = [_as_array(argument) for argument in args]
    threads = max(1, min(torch.get_num_threads(), items, items * work // _WORK_PER_THREAD))
    if threads == 1:
        function(*arrays, 0, items)
        return
    own, *others = pairwise(items * thread // threads for thread in range(threads + 1))
    futures = [_pool(os.getpid()).submit(function, *arrays, *share) for share in others]
    function(*arrays, *own)
    for future in futures:
        future.result()
