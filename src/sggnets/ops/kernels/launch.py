"""Runs serial kernels on as many threads as PyTorch uses.

Numba's `parallel=True` kills forked workers and overwrites PyTorch's thread count, so kernels
release the GIL and each thread takes a share of their items.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numba
import numpy as np
import torch

from .threads import run_together

Array = np.ndarray[Any, Any]

kernel = numba.njit(nogil=True, cache=True, error_model="numpy")
# For what only kernels call. Numba's own inlining takes far longer to compile than LLVM's.
_INNER = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
inner = numba.njit(**_INNER)
inlined = numba.njit(forceinline=True, **_INNER)

# Another thread costs about this many element operations, mostly to move data between caches.
_WORK_PER_THREAD = 1_500_000


def as_array(value: torch.Tensor) -> Array:
    tensor = value.contiguous()
    return (tensor.view(torch.uint16) if tensor.dtype is torch.bfloat16 else tensor).numpy(
        force=True
    )


def launch(function: Callable[..., None], *args: Any, items: int, work: int) -> None:
    """Call `function(*args, start, stop)` over `items`, each of about `work` element operations.

    Tensors are passed as arrays that share their memory, so outputs must be contiguous.
    """
    arrays = [as_array(each) if isinstance(each, torch.Tensor) else each for each in args]
    threads = max(1, min(torch.get_num_threads(), items, items * work // _WORK_PER_THREAD))
    if threads == 1:
        function(*arrays, 0, items)
        return
    bounds = pairwise(items * thread // threads for thread in range(threads + 1))
    run_together([partial(function, *arrays, *share) for share in bounds])
