"""The clouds that a calibration is fitted on, and what the trained network makes of them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..inference.batching import in_batches
from ..models import PointNetwork
from ..names import AXES, MIN_POINTS
from ..pipeline.batch import IGNORED, Sample, collate
from ..pipeline.pipeline import Pipeline
from ..pipeline.rotations import rotate_sample
from ..pipeline.scanning import Scanner, simulate_scans
from ..runs.config import RunConfig
from ..runs.folder import seed_torch
from ..tasks.base import Answer
from ..tasks.novelty import Evidence
from .processes import Processes
from .scoring import draw_rotations

Change = Callable[[Sample, Pipeline, np.random.Generator], Sample]

# Of all the clouds of one call.
_POINTS_KEPT = 60_000
_MOST_HALVINGS = 4
_TILES_IN_A_PART = 30


class Cases(NamedTuple):
    """An answer for each of some objects, or for some of the labelled points of each cloud."""

    probabilities: Tensor  # [A, C]
    right: Tensor  # bool [A]
    clouds: Tensor  # [A]: whose answer each is
    evidence: Evidence | None  # For each cloud, if they are objects

    @property
    def of_objects(self) -> Evidence:
        assert self.evidence is not None
        return self.evidence


def unchanged(sample: Sample, pipeline: Pipeline, random: np.random.Generator) -> Sample:
    return sample


def thinned(sample: Sample, pipeline: Pipeline, random: np.random.Generator) -> Sample:
    size = min(len(sample.points), pipeline.points) / 2 ** random.uniform(1, _MOST_HALVINGS)
    return sample.select(random.permutation(len(sample.points))[: max(MIN_POINTS, round(size))])


def scanned(sample: Sample, pipeline: Pipeline, random: np.random.Generator) -> Sample:
    sample = sample.select(random.permutation(len(sample.points))[: 4 * pipeline.points])
    with torch.random.fork_rng(devices=[]):
        seed_torch(int(random.integers(2**32)))
        up, normals = AXES.index(pipeline.network_up), pipeline.has_normals
        scans = simulate_scans(collate([sample]), Scanner(), up=up, normals=normals)
    points, features, labels = (
        None if part is None else part[0].numpy() for part in scans.batch[:3]
    )
    assert points is not None
    assert labels is not None
    scan = sample._replace(points=points, features=features, labels=labels)
    return scan.select(np.arange(int(scans.sizes)))


def part_of_scene(scene: Sample, pipeline: Pipeline, random: np.random.Generator) -> Sample:
    """The points about a random one, on the ground plan."""
    gaps = np.abs(scene.points[:, :2] - random.choice(scene.points)[:2]).max(1)
    return scene.select(np.sort(gaps.argsort()[: _TILES_IN_A_PART * pipeline.points]))


class Examiner(NamedTuple):
    """Every draw follows from the run's seed, whatever the number of processes."""

    model: PointNetwork
    run: RunConfig
    processes: Processes

    @torch.no_grad()
    def ask(self, samples: Sequence[Sample], change: Change = unchanged) -> Cases:
        """Each cloud is changed, and then turned as in training. All processes get all answers."""
        run, processes, pipeline = self.run, self.processes, self.run.pipeline
        task = replace(run.task, calibration=None, in_detail=True)
        seed, protocol = run.training.get("seed", 0), run.training.get("rotation", "none")
        rotations = draw_rotations(run, [protocol], len(samples), seed)[protocol].numpy()
        share = _POINTS_KEPT / sum(len(sample.points) for sample in samples)

        def pose(row: int) -> tuple[int, Sample]:
            sample = change(samples[row], pipeline, np.random.default_rng([seed, row]))
            return row, rotate_sample(sample, rotations[row], pipeline.has_normals)

        own: dict[int, Cases] = {}
        posed = map(pose, range(processes.rank, len(samples), processes.size))
        for batch in in_batches(posed, pipeline, lambda each: len(each[1].points)):
            answers = task.answer(self.model, pipeline, [each for _, each in batch], progress=False)
            for (row, sample), answer in zip(batch, answers, strict=True):
                most = max(1, round(share * len(samples[row].points)))
                own[row] = _cases(row, sample, answer, most)
        found = {row: cases for each in processes.gather(own) for row, cases in each.items()}
        probabilities, right, clouds, evidence = zip(
            *(found[row] for row in sorted(found)), strict=True
        )
        return Cases(
            torch.cat(probabilities),
            torch.cat(right),
            torch.cat(clouds),
            evidence[0] and Evidence._make(map(torch.cat, zip(*evidence, strict=True))),
        )


def _cases(row: int, sample: Sample, answer: Answer, most: int) -> Cases:
    assert answer.probabilities is not None
    truth = torch.tensor(sample.labels).reshape(-1)
    kept = torch.from_numpy(np.random.default_rng(row).permutation(len(truth)))
    kept = kept[truth[kept] != IGNORED][:most]
    return Cases(
        answer.probabilities.reshape(len(truth), -1)[kept].float(),
        answer.labels.reshape(-1)[kept] == truth[kept],
        torch.full_like(kept, row),
        answer.evidence and Evidence._make(part.clone() for part in answer.evidence),
    )
