"""What all the benchmarks share."""

import time

import torch


def _seconds(function):
    began = time.perf_counter()
    function()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - began


def best_times(functions, rounds):
    """Seconds for each function. They take turns, so that a busy moment hurts all alike."""
    best = [_seconds(function) for function in functions]  # Some compile or load at first.
    for _ in range(rounds):
        for number, function in enumerate(functions):
            times = [_seconds(function)]
            while sum(times) < 0.2:  # The first call finds the caches full of another's data.
                times.append(_seconds(function))
            best[number] = min(best[number], *times)
    return best


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))
