"""Which files are labelled together, which lend them surroundings, and which process does what."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..errors import InputError
from ..io.formats.las import Outline, read_outline
from ..names import Array
from ..pipeline.pipeline import Conventions, Pipeline
from .inputs import Input
from .scans import ground_of

# Small neighbours are labelled as one scene, of up to this many pieces' points.
_PIECES_PER_JOB = 4
# Files that share more of the smaller one's area are scans of one place, and no neighbours.
_MOST_OVERLAP = 0.25
# Bounds of this many times another file's area are a far stray's doing, and say nothing of it.
_STRETCHED = 100
_FEWEST_BYTES_A_POINT = 8
_FILES_PER_ROUND = 256


class Team(Protocol):
    """The processes that share the work."""

    @property
    def rank(self) -> int: ...

    @property
    def size(self) -> int: ...

    def gather(self, value: Any) -> list[Any]: ...


class Member(NamedTuple):
    number: int  # Among the inputs
    path: Path
    points: int  # As its header says, or as many as its size may hold


class Job(NamedTuple):
    """Files to label as one scene: `streamed` in pieces, or else one that is read whole."""

    members: Sequence[Member]
    lenders: Sequence[Member] = ()
    streamed: bool = False

    @property
    def points(self) -> int:
        return sum(each.points for each in (*self.members, *self.lenders))


def plan_jobs(
    files: Sequence[Input], pipeline: Pipeline, stated: Conventions, limit: int
) -> list[Job]:
    """In order of their first files. They depend on neither threads nor processes."""
    members: list[Member] = []
    outlines: dict[int, Outline] = {}
    systems = defaultdict(list)
    for number, file in enumerate(files):
        points = 0
        with suppress(InputError, OSError, ValueError):  # It will be reported in its turn.
            points = file.path.stat().st_size // _FEWEST_BYTES_A_POINT
            is_las = file.path.suffix.lower() in (".las", ".laz") and file.path.is_file()
            if pipeline.context and is_las:
                outline = outlines[number] = read_outline(file.path)
                points, axes = outline.points, ground_of(outline.declared, pipeline, stated).axes
                if outline.system and axes == [0, 1] and np.isfinite(outline.bounds).all():
                    systems[outline.system].append(number)
        members.append(Member(number, file.path, points))

    jobs: list[Job] = []
    for numbers in systems.values():
        ground = ground_of(outlines[numbers[0]].declared, pipeline, stated)
        bounds = np.array([ground.places(outlines[number].bounds) for number in numbers])
        jobs += _joint_jobs([members[number] for number in numbers], bounds, limit)
    joined = {member.number for job in jobs for member in job.members}
    jobs += [
        Job([each], streamed=each.number in outlines and each.points > limit)
        for each in members
        if each.number not in joined
    ]
    return sorted(jobs, key=lambda job: job.members[0].number)


def _joint_jobs(members: list[Member], bounds: Array, limit: int) -> Iterator[Job]:
    """For those files of one reference system that have neighbours. `bounds` are places."""
    neighbours = _neighbours(bounds)
    if not (pairs := [(one, other) for one, some in enumerate(neighbours) for other in some]):
        return
    from scipy.sparse import coo_array, csgraph  # Here, so that `sgg predict` starts sooner.

    graph = coo_array((np.ones(len(pairs)), tuple(np.array(pairs).T)), (len(members),) * 2)
    groups = csgraph.connected_components(graph, directed=False)[1]
    waiting = [np.flatnonzero(groups == each) for each in np.flatnonzero(np.bincount(groups) > 1)]
    centres = bounds.mean(axis=1)
    while waiting:
        group = waiting.pop()
        if len(group) > 1 and sum(members[n].points for n in group) > _PIECES_PER_JOB * limit:
            along = centres[group, np.ptp(centres[group], axis=0).argmax()]
            waiting += np.array_split(group[np.argsort(along, kind="stable")], 2)
            continue
        lenders = {other for one in group for other in neighbours[one]} - set(group)
        yield Job([members[n] for n in sorted(group)], [members[n] for n in sorted(lenders)], True)


def _neighbours(bounds: Array) -> list[Array]:
    """For each file, those within reach. One that overlaps another has none, and is none."""
    lows, highs = bounds[:, 0], bounds[:, 1]
    areas = (highs - lows).prod(axis=1)
    near, overlapping = [], np.zeros(len(bounds), bool)
    for number, (low, high) in enumerate(bounds):
        shared = np.minimum(highs, high) - np.maximum(lows, low)  # Negative across a gap
        others = np.flatnonzero((shared > -1).all(axis=1))
        near.append(others := others[others != number])
        smaller = np.minimum(areas[others], areas[number])
        same_place = shared[others].clip(0).prod(axis=1) > _MOST_OVERLAP * smaller
        overlapping[number] = (same_place & (areas[others] < _STRETCHED * areas[number])).any()
    return [
        others[:0] if overlapping[number] else others[~overlapping[others]]
        for number, others in enumerate(near)
    ]


def deal(jobs: Sequence[Job], processes: int, limit: int) -> list[list[list[Job]]]:
    """For each round, each process's jobs. They meet after each, so that none waits for long."""
    rounds: list[list[list[Job]]] = []
    loads = np.full(processes, np.inf)
    for job in jobs:
        if loads.min() >= 1:
            rounds.append([[] for _ in range(processes)])
            loads[:] = 0
        rank = int(loads.argmin())
        rounds[-1][rank].append(job)
        points = sum(member.points for member in job.members)
        loads[rank] += max(points / (_PIECES_PER_JOB * limit), 1 / _FILES_PER_ROUND)
    return rounds
