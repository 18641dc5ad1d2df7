"""Scoring a network on a split, in one process or several."""

import atexit
import gc
import importlib
import os

import torch
from accelerate import Accelerator
from torch import Tensor

from ..data.dataset import Split
from ..inference.engine import Engine
from ..io.progress import progress_bar
from ..io.runs import RunConfig
from ..models import PointNetwork
from ..pipeline.rotations import turned
from .metrics import Tally


def create_accelerator() -> Accelerator:
    """CUDA if there is one, else the CPU: the geometry needs float64, which MPS lacks."""
    if "WORLD_SIZE" in os.environ and not torch.distributed.is_initialized():
        # Imported any later, its default arguments would keep the group alive for ever.
        importlib.import_module("torch.distributed.nn")
        atexit.register(_leave_group)
    return Accelerator(cpu=not torch.cuda.is_available())


def _leave_group() -> None:
    """A thread of the group that frees a tensor while Python shuts down aborts the process."""
    if torch.distributed.is_initialized():
        gc.collect()
        torch.distributed.destroy_process_group()


def score(
    model: PointNetwork,
    run: RunConfig,
    split: Split,
    rotations: Tensor,
    accelerator: Accelerator,
    title: str | None = None,
) -> Tally:
    """Count each cloud once, turned by its own of the `[S, 3, 3]` rotations."""
    engine, tally = Engine(model, run), Tally(run)
    size = 1 if run.task == "scene-segmentation" else engine.batch_size
    normals = "normals" in run.preprocessing.features
    starts = range(0, len(split), size)[accelerator.process_index :: accelerator.num_processes]
    with progress_bar(title is not None and accelerator.is_main_process) as bar:
        for start in bar.track(starts, description=title or ""):
            rows = range(start, min(start + size, len(split)))
            samples = [turned(split.samples[row], rotations[row].numpy(), normals) for row in rows]
            for sample, answer in zip(samples, engine.answer(samples), strict=True):
                tally.add(torch.from_numpy(sample.labels), answer.labels, sample.category)
    tally.confusion, tally.shapes = (
        accelerator.reduce(counts.to(accelerator.device), "sum").cpu()
        for counts in (tally.confusion, tally.shapes)
    )
    return tally
