"""Runs serial kernels on as many threads as PyTorch uses.

Numba's `parallel=True` kills forked workers and overwrites PyTorch's thread count, so kernels
release the GIL and each thread takes a share of their items.
"""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch

from ..sources import source_digest
from .threads import run_together

Array = np.ndarray[Any, Any]

# For what only kernels call. Numba's own inlining takes far longer to compile than LLVM's.
_INNER = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
inner = numba.njit(**_INNER)
inlined = numba.njit(forceinline=True, **_INNER)

# Another thread costs about this many element operations, mostly to move data between caches.
_WORK_PER_THREAD = 1_500_000


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function at its first call, and keep the result on disk if that can be done."""
    # Numba's cache watches only the function's own file, but it files the code under this name.
    versions = numba.__version__, sys.version_info[:2]
    function.__qualname__ += f"_{source_digest(Path(inspect.getfile(function)), *versions)}"
    compile = partial(numba.njit, function, nogil=True, error_model="numpy")
    try:
        return compile(cache=True)
    except RuntimeError:  # Neither the package's folder nor the user's is writable.
        return compile()


def is_cached(function: Any) -> bool:
    """Whether any process has compiled a kernel, as it is now, for some types."""
    folder = function.stats.cache_path
    return bool(folder) and any(Path(folder).glob(f"*.{function.__qualname__}-*.nbc"))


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
