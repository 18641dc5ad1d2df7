"""Recognises one cloud in another pose, order, unit or file, so that it never straddles a split.

A signature is a row of numbers that none of those changes: the shares of the cloud's variance along
two of its axes, and quantiles of its points' distances from their centroid. Its last number is how
far rounding in the file may have moved the others. A cloud may have several signatures.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ..io.cloud import Cloud
from ..names import Array
from ..pipeline.batch import Sample
from ..pipeline.cleaning import distinct_rows
from ..pipeline.pipeline import Pipeline, Prepared

_QUANTILES = np.linspace(0, 1, 32)
# Above the error of a file with five digits; below the difference of two samples of one surface.
_TOLERANCE = 5e-5
# Fewer vertices than this do not tell one mesh from another.
_FEWEST_VERTICES = 50


def _radii_and_spreads(points: Array) -> tuple[Array, Array, float]:
    """In multiples of the third result, the root mean square of the radii."""
    centred = points - points.mean(axis=0, dtype=np.float64)
    radii = np.sqrt(np.einsum("ij,ij->i", centred, centred))
    size = max(np.sqrt(np.mean(radii**2)), 1e-300)
    spreads = np.linalg.eigvalsh(centred.T @ centred / (len(points) * size**2))
    return radii / size, spreads[:2], size


def signature(points: Array, rounding: float = 0.0) -> Array:
    """Of `[N, 3]` points whose coordinates were rounded to multiples of `rounding`."""
    radii, spreads, size = _radii_and_spreads(points)
    quantiles = np.interp(_QUANTILES * (len(radii) - 1), np.arange(len(radii)), np.sort(radii))
    # Two samples of one surface must stay apart; they differ by about 1 over the root of N.
    widest = max(0.35 / np.sqrt(len(points)), 0.002)
    tolerance = max(min(1.5 * rounding / size, widest), _TOLERANCE)
    return np.array([*spreads, *quantiles, tolerance], np.float32)


def _rounding(points: Array) -> float:
    """The step between the values that a file's coordinates can have."""
    some = points[:: max(1, len(points) // 200)]
    single = np.array_equal(some.astype(np.float32), some)
    error = np.abs(some).max() * float(np.finfo(np.float32 if single else np.float64).eps)
    # A small model with round sizes was not rounded.
    for decimals in range(0 if len(points) >= 100 else 2, 7):
        steps = (some - some[0]) * 10.0**decimals
        if np.abs(steps - steps.round()).max() < min(4 * error * 10.0**decimals + 1e-6, 0.1):
            return 10.0**-decimals
    return error


def file_signatures(cloud: Cloud, prepared: Prepared) -> Array:
    """Of its points without strays; of those with their repeats, which rounding can make; and of
    its mesh's vertices, whose faces another format may list in another order.
    """
    forms = [cloud.points[prepared.rows]]
    if len(prepared.rows) + prepared.sample.strays < len(cloud.points):
        forms.append(cloud.points[~prepared.left_out])
    rounding = _rounding(forms[0])
    if cloud.mesh is not None:
        vertices = cloud.mesh.vertices[np.isfinite(cloud.mesh.vertices).all(axis=1)]
        vertices = vertices[distinct_rows(vertices)[0]]
        rounding = _rounding(vertices)
        forms += [vertices] if len(vertices) >= _FEWEST_VERTICES else []
    return np.stack([signature(points, rounding) for points in forms])


def signatures(samples: Sequence[Sample]) -> tuple[Array, Array]:
    """All their signatures, and the number of the sample that each belongs to."""
    own = [signature(s.points)[None] if s.signatures is None else s.signatures for s in samples]
    return np.concatenate(own), np.arange(len(own)).repeat([len(rows) for rows in own])


class Index:
    """Finds signatures among known ones."""

    def __init__(self, known: Array) -> None:
        self.known, self.tree = known, KDTree(known[:, :-1])
        self.widest = known[:, -1].max()

    def matches(self, wanted: Array) -> Array:
        """The known rows that are one signature's cloud."""
        near = self.tree.query_ball_point(wanted[:-1], wanted[-1] + self.widest, p=np.inf)
        rows = np.array(near, np.int64)
        gaps = np.abs(self.known[rows, :-1] - wanted[:-1]).max(axis=1)
        return rows[gaps <= np.maximum(self.known[rows, -1], wanted[-1])]


def copy_groups(samples: Sequence[Sample]) -> list[int]:
    """A number for each sample, which copies share."""
    marks, owners = signatures(samples)
    index, links = Index(marks), []
    done = np.zeros(len(marks), bool)
    for row, mark in enumerate(marks):
        if not done[row]:  # So that many copies of one cloud take linear time.
            found = index.matches(mark)
            done[found] = True
            links.append(np.stack([np.full(len(found), owners[row]), owners[found]]))
    starts, ends = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(len(starts)), (starts, ends)), shape=(len(samples),) * 2)
    return connected_components(graph, directed=False)[1].tolist()


def fingerprint(class_names: list[str], samples: Sequence[Sample]) -> str:
    """Changes with any value of a prepared data set."""
    digest = hashlib.sha256(repr(class_names).encode())
    for sample in samples:
        for array in (sample.points, sample.labels, sample.features):
            digest.update(b"" if array is None else array.tobytes())
    return digest.hexdigest()[:16]


class TrainedOn:
    """The clouds that a run was trained on, from their signatures."""

    def __init__(self, known: Array) -> None:
        # Run formats 1 and 2 have six other numbers, of all the distinct points, strays included.
        self.six_numbers = known.shape[1] == 6
        self.index = Index(np.c_[known, np.full(len(known), 2e-5)] if self.six_numbers else known)

    def has(self, cloud: Cloud, prepared: Prepared) -> bool:
        if self.six_numbers:
            marks = _six_numbers(cloud.points[distinct_rows(cloud.points)[0]])[None]
        else:
            marks = file_signatures(cloud, prepared)
        return any(len(self.index.matches(mark)) for mark in marks)

    def has_most(self, samples: Sequence[Sample], pipeline: Pipeline) -> bool:
        """Judged by a few. Of a file, a sample may hold only a part, so the file is read again."""
        found, plain = [], Pipeline(pipeline.points)
        for sample in samples[:: 1 + len(samples) // 8]:
            is_file = sample.signatures is not None
            cloud = pipeline.read(sample.name) if is_file else Cloud(sample.points.astype(float))
            found.append(self.has(cloud, plain.prepare(cloud)))
        return bool(np.mean(found) >= 0.5)


def _six_numbers(points: Array) -> Array:
    radii, spreads, _ = _radii_and_spreads(points)
    summary = radii.mean(), radii.min(), 1 / radii.max().clip(1), np.sin(7 * radii).mean()
    return np.array([*spreads, *summary, 0])
