"""Gathers clouds into the batches that a network answers."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ..pipeline.pipeline import Pipeline
from ..tasks.base import clouds_per_batch

Item = TypeVar("Item")

_POINTS_HELD = 2_000_000


def in_batches(
    items: Iterable[Item], pipeline: Pipeline, points_of: Callable[[Item], int]
) -> Iterator[list[Item]]:
    """A scene comes alone, and large clouds in smaller batches, which bounds the memory."""
    most = 1 if pipeline.tiling else clouds_per_batch(pipeline)
    batch: list[Item] = []
    held = 0
    for item in items:
        batch.append(item)
        held += points_of(item)
        if len(batch) == most or held > _POINTS_HELD:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch
