"""Lets a layer add a loss of its own, so that the training loop need not know the network."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from torch import Tensor

_penalties: ContextVar[list[Tensor] | None] = ContextVar("penalties", default=None)


@contextmanager
def collect_penalties() -> Iterator[list[Tensor]]:
    collected: list[Tensor] = []
    token = _penalties.set(collected)
    try:
        yield collected
    finally:
        _penalties.reset(token)


def add_penalty(loss: Tensor) -> None:
    if (collected := _penalties.get()) is not None:
        collected.append(loss)
