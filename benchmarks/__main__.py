"""Times our networks against the literal forms, in one run, with the same threads and allocator.

Every time is the best of several, in float32, and is given for each cloud.
"""

import argparse
import copy
import os
import platform
import sys
import time

import torch

import sggnets
from sggnets.names import TASKS

from .literal import Literal

# Without these, page faults are half of the literal forms' time, which would flatter ours.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": "4000000000", "MALLOC_TRIM_THRESHOLD_": "40000000000"}
BACKBONES = ["dgcnn", "pointnet2", "riconvpp", "parot"]


def best_times(functions, repeats):
    """Seconds for each function. They take turns, so that a busy moment hurts all alike."""
    best = [float("inf")] * len(functions)
    for _ in range(repeats):
        for number, function in enumerate(functions):
            function()  # Another function has just had the caches.
            began = time.perf_counter()
            function()
            best[number] = min(best[number], time.perf_counter() - began)
    return best


def inference(network, points):
    def run():
        with torch.inference_mode():
            network.eval()(points)

    return run


def training(network, points):
    optimiser = torch.optim.SGD(network.parameters(), 0.0)

    def run():
        optimiser.zero_grad()
        if isinstance(network.train(), Literal):
            network.penalty = 0
            logits, penalty = network(points), network.penalty
        else:
            logits, penalty = network(points, with_penalty=True)
        (logits.square().mean() + penalty).backward()
        optimiser.step()

    return run


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def time_backbones(names, task, points, repeats):
    row("Backbone", "Step", "Literal, ms", "Ours", "Ours with the plugin")
    row(*["---"] * 5)
    for name in names:
        plain, plugged = (sggnets.create_model(each, task=task) for each in (name, f"sgg-{name}"))
        networks = Literal(copy.deepcopy(plain)), plain, plugged
        for step in (inference, training):
            literal, *ours = best_times([step(network, points) for network in networks], repeats)
            ratios = (f"{literal / seconds:.1f}x" for seconds in ours)
            row(f"`{name}`", step.__name__, f"{1000 * literal / len(points):.0f}", *ratios)


def time_prediction(points, repeats):
    predictor, literal = sggnets.load("modelnet40", "cpu"), Literal(sggnets.create_model("dgcnn"))
    row("Clouds", "Literal `dgcnn`, ms", "`sggnet` with preprocessing, ms", "Ratio")
    row(*["---"] * 4)
    for batch in (points[:1], points):
        arrays = list(batch.numpy())
        functions = inference(literal, batch), lambda a=arrays: list(predictor.predict_many(a))
        theirs, ours = (1000 * each / len(batch) for each in best_times(functions, 4 * repeats))
        row(str(len(batch)), f"{theirs:.0f}", f"{ours:.1f}", f"{theirs / ours:.0f}x")


def main():
    if any(os.environ.get(name) != value for name, value in ALLOCATOR.items()):
        os.execve(sys.executable, sys.orig_argv, os.environ | ALLOCATOR)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbones", nargs="*", default=BACKBONES, choices=BACKBONES)
    parser.add_argument("--task", default=TASKS[0], choices=TASKS)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--points", type=int, default=1024)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    torch.manual_seed(0)
    # On a surface, as real clouds are.
    points = torch.nn.functional.normalize(torch.randn(options.batch, options.points, 3), dim=2)
    points *= torch.tensor([1.0, 0.7, 0.4])
    print(
        f"{options.task}, {options.batch} x {options.points} points, torch {torch.__version__}, "
        f"{torch.get_num_threads()} threads, {platform.machine()}\n"
    )
    time_backbones(options.backbones, options.task, points, options.repeats)
    print()
    time_prediction(points, options.repeats)


main()
