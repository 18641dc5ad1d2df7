"""Several calls at once, as far as memory allows."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

Result = TypeVar("Result")

# Each brings PyTorch's own threads with it, for the parts of its work that are not serial.
_MOST_THREADS = 8


def runs_alone(points: int, budget: int) -> bool:
    return 2 * points > budget or torch.get_num_threads() == 1


def in_threads(calls: Iterable[tuple[int, Callable[[], Result]]], budget: int) -> Iterator[Result]:
    """The results in order. Each call comes with its points, of which `budget` are held at once.

    One that runs alone does so in the caller's thread, where Ctrl-C reaches it.
    """
    threads = min(torch.get_num_threads(), _MOST_THREADS)
    running: deque[tuple[int, Future[Result]]] = deque()
    with ThreadPoolExecutor(threads, thread_name_prefix="sggnets") as pool:
        for points, call in calls:
            alone = runs_alone(points, budget)
            while running and (
                alone or len(running) == threads or points + sum(n for n, _ in running) > budget
            ):
                yield running.popleft()[1].result()
            if alone:
                yield call()
            else:
                running.append((points, pool.submit(call)))
        while running:
            yield running.popleft()[1].result()
