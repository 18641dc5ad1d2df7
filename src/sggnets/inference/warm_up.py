"""Compiles the kernels that prediction needs. As a program, it does so for later commands."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from ..ops.kernels.edge_chain import evaluate
from ..ops.kernels.launch import is_cached
from ..ops.kernels.linear import dense
from .predictor import load


def kernels_folder() -> Path | None:
    """Where Numba keeps them; None if it can write nowhere."""
    return Path(evaluate.stats.cache_path) if evaluate.stats.cache_path else None


def is_warm() -> bool:
    """These two come after the searches in any prediction. A wrong guess costs only time."""
    return is_cached(evaluate) and is_cached(dense)


def warm_up() -> None:
    cloud = np.random.default_rng(0).normal(size=(3000, 3))
    for run in ("modelnet40", "shapenetpart"):
        load(run, "cpu").predict(cloud)


if __name__ == "__main__":
    with suppress(Timeout), FileLock(f"{kernels_folder()}/warm-up.lock", timeout=0):
        warm_up()
