"""Counting a network's right and wrong answers, in one process or several."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..inference.batching import in_batches
from ..models import PointNetwork
from ..names import Array, Rotation
from ..pipeline.batch import Sample
from ..pipeline.pipeline import Prepared
from ..pipeline.rotations import random_rotations, rotate_sample
from ..runs.config import RunConfig
from ..tasks.base import Answer
from ..tasks.scores import Tally
from .processes import Processes


class Question(NamedTuple):
    row: int  # In its split, which picks its rotations
    prepared: Prepared
    truth: Array  # The cloud's class, or that of each of its points

    @classmethod
    def of_sample(cls, row: int, sample: Sample) -> "Question":
        """For a cloud that was prepared already."""
        rows = np.arange(len(sample.points))
        return cls(row, Prepared(sample, rows, rows, rows < 0), sample.labels)


def draw_rotations(
    run: RunConfig, protocols: Iterable[Rotation], count: int, seed: int
) -> dict[Rotation, Tensor]:
    up = run.pipeline.network_up
    return {
        name: random_rotations(count, name, up, torch.Generator().manual_seed(seed))
        for name in protocols
    }


@torch.no_grad()  # Not inference mode: a tensor that a network caches here may be trained with.
def score(
    model: PointNetwork,
    run: RunConfig,
    questions: Iterable[Question],
    rotations: Mapping[Rotation, Tensor],
    processes: Processes,
    watch: Callable[[Rotation, Question, Answer, Tensor], None] | None = None,
) -> dict[Rotation, Tally]:
    """All processes' counts under each protocol, whose rotations are `[S, 3, 3]`.

    `watch` sees each of this process's answers, with the labels that were counted.
    """
    task, pipeline = run.task, run.pipeline
    tallies = {name: task.create_tally() for name in rotations}
    for batch in in_batches(questions, pipeline, lambda question: len(question.prepared.places)):
        for name, matrices in rotations.items():
            samples = [
                rotate_sample(prepared.sample, matrices[row].numpy(), pipeline.has_normals)
                for row, prepared, _ in batch
            ]
            answers = task.answer(model, pipeline, samples, progress=False)
            for question, answer in zip(batch, answers, strict=True):
                _, prepared, truth = question
                tally, labels = tallies[name], task.labels(answer, prepared)
                expected = torch.from_numpy(truth)
                tally.add(expected, labels, prepared.sample.category)
                tally.add_confidence(expected, labels, task.confidence(answer, prepared))
                if task.refuses:
                    tally.add_verdict(answer.known)
                if watch:
                    watch(name, question, answer, labels)
    for tally in tallies.values():
        for counts in tally.counts:
            counts.copy_(processes.add_up(counts))
    return tallies
