"""Lets a layer add a loss of its own, so that the training loop need not know the network."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor

_thread = threading.local()  # `torch.compile` can trace this, but not a context variable.


@contextmanager
def collect_penalties() -> Iterator[list[Tensor]]:
    outer, _thread.penalties = getattr(_thread, "penalties", None), []
    try:
        yield _thread.penalties
    finally:
        _thread.penalties = outer


def add_penalty(loss: Tensor) -> None:
    if (collected := getattr(_thread, "penalties", None)) is not None:
        collected.append(loss)
