"""Our networks against the literal plain backbones. Times are for each cloud."""

import copy
import multiprocessing
import os
import re
from pathlib import Path
from unittest import mock

import torch

import sggnets
from sggnets.experiments.costs import ellipsoids
from sggnets.names import TASKS

from .literal import Literal
from .timing import best_times, heading, row

# Task, clouds and points; a batch of one cannot train the literal forms' batch norms.
TARGETS = [(TASKS[0], 1, 1024), (TASKS[0], 32, 1024)]
OTHERS = [(TASKS[0], 1, 16384), (TASKS[1], 1, 2048), (TASKS[1], 4, 2048), (TASKS[2], 2, 4096)]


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


def _trio(name, task, device):
    plain, plugged = (sggnets.create_model(n, task=task).to(device) for n in (name, f"sgg-{name}"))
    return Literal(copy.deepcopy(plain)), plain, plugged


def eager(options, shapes=TARGETS):
    heading("Backbone", "Task", "Batch", "Step", "Literal, ms", "Ours", "Ours with the plugin")
    for name in options.backbones:
        for task, batch, size in options.shapes or shapes:
            networks, points = _trio(name, task, options.device), ellipsoids(batch, size)
            for step in (inference, training)[: min(batch, 2)]:
                steps = [step(network, points.to(options.device)) for network in networks]
                literal, *ours = best_times(steps, options.rounds)
                cells = f"`{name}`", task, f"{batch} x {size:,}", step.__name__
                ratios = (f"{literal / seconds:.1f}x" for seconds in ours)
                row(*cells, f"{1000 * literal / batch:.0f}", *ratios)


def other_shapes(options):
    eager(options, OTHERS)


def compiled(options):
    heading("Backbone", "Batch", "Compiled literal, ms", "Ours", "Ours with the plugin")
    for name in options.backbones:
        for task, batch, size in options.shapes or [(TASKS[0], 8, 1024)]:
            torch.compiler.reset()
            literal, *ours = _trio(name, task, options.device)
            literal.compile(dynamic=False, fullgraph=True)
            points = ellipsoids(batch, size).to(options.device)
            steps = [inference(network, points) for network in (literal, *ours)]
            literal, *ours = best_times(steps, options.rounds + 1)
            ratios = (f"{literal / seconds:.1f}x" for seconds in ours)
            row(f"`{name}`", f"{batch} x {size:,}", f"{1000 * literal / batch:.0f}", *ratios)


def _megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def _peak_rises(name, batch):
    rises = []
    for network in _trio(name, TASKS[0], "cpu"):
        training(network, ellipsoids(2, 256))()  # Loads the libraries, and makes the gradients.
        step, before = training(network, ellipsoids(batch, 1024)), _megabytes("VmRSS")
        Path("/proc/self/clear_refs").write_text("5")
        step()
        rises.append(_megabytes("VmHWM") - before)
    return rises


def memory(options, batch=8):
    """The rise in resident memory over a step, with an allocator that keeps nothing. Linux only."""
    heading("Backbone", "Literal training step, MB", "Ours, as a share", "Ours with the plugin")
    allocator = {"MALLOC_MMAP_THRESHOLD_": "65536", "MALLOC_TRIM_THRESHOLD_": "65536"}
    with (
        mock.patch.dict(os.environ, allocator),
        multiprocessing.get_context("spawn").Pool(1) as pool,
    ):
        for name in options.backbones:
            literal, *ours = pool.apply(_peak_rises, (name, batch))
            row(f"`{name}`", f"{literal / batch:.0f}", *(f"{rise / literal:.2f}" for rise in ours))


def prediction(options):
    predictor = sggnets.load("modelnet40", options.device)
    literal = Literal(sggnets.create_model("dgcnn")).to(options.device)
    heading("Clouds", "Literal `dgcnn`, ms", "`sggnet` with preprocessing, ms", "Ratio")
    for batch in (1, 32):
        points = ellipsoids(batch, 1024)
        steps = [
            inference(literal, points.to(options.device)),
            lambda arrays=points.numpy(): list(predictor.predict_many(arrays)),  # noqa: B008
        ]
        theirs, ours = (1000 * each / batch for each in best_times(steps, options.rounds + 1))
        row(batch, f"{theirs:.0f}", f"{ours:.1f}", f"{theirs / ours:.0f}x")
