"""Our operators against their peers, on one cloud. Every time includes building any index."""

from functools import partial

import faiss
import numpy as np
import pynanoflann
import torch
import torch_quickfps
from scipy.spatial import KDTree

from sggnets import ops
from sggnets.experiments.costs import ellipsoids

from .timing import best_times, heading, row

SIZES = (1024, 4096, 16384, 131072, 1_000_000)
K = 20
# faiss's exact search measures every pair, and would take hours past this.
_MOST_FOR_FAISS = 16384


def _nanoflann(points):
    tree = pynanoflann.KDTree(n_neighbors=K)
    tree.fit(points)
    return tree.kneighbors(points, n_jobs=torch.get_num_threads())[1]


def _scipy(points):
    return KDTree(points).query(points, K, workers=torch.get_num_threads())[1]


def _faiss(points):
    return faiss.knn(points, points, K)[1]


def _cells(ours, *peers):
    return f"{1000 * ours:.2f}", *(f"{each / ours:.1f}x" for each in peers)


def knn(options):
    heading("Points", f"kNN, k = {K}, ms", "pynanoflann", "SciPy", "faiss")
    for size in SIZES:
        points = ellipsoids(1, size)
        peers = [_nanoflann, _scipy, _faiss][: 3 if size <= _MOST_FOR_FAISS else 2]
        same = np.sort(ops.knn(points, K)[0]) == np.sort(_scipy(points[0].numpy()))
        assert same.mean() > 0.999  # SciPy rounds in float64, and so breaks near ties its own way.
        steps = [partial(peer, points[0].numpy()) for peer in peers]
        times = best_times([partial(ops.knn, points, K), *steps], options.rounds)
        row(f"{size:,}", *_cells(*times), *["not run"] * (3 - len(peers)))


def sampling(options):
    heading("Points", "Samples", "Farthest points, ms", "torch-quickfps")
    for size in SIZES:
        points = ellipsoids(1, size)
        for count in sorted({512, size // 2 if size < 10**5 else size // 10}):
            # Its tree's height is the user's to choose, so it gets the best of three.
            heights = [max(1, size.bit_length() // 2 + change) for change in (-3, -1, 1)]
            peers = [partial(torch_quickfps.sample_idx, points, count, h, 0) for h in heights]
            steps = [partial(ops.farthest_points, points, count), *peers]
            ours, *theirs = best_times(steps, options.rounds)
            row(f"{size:,}", f"{count:,}", *_cells(ours, min(theirs)))


def descriptor(options):
    heading("Points", "Its search, k = 30, ms", "The descriptor with that search")
    for size in SIZES:
        points = ellipsoids(1, size)
        steps = [
            partial(ops.knn, points, 30, exclude_self=True),
            partial(ops.spherical_descriptor, points),
        ]
        row(f"{size:,}", *_cells(*best_times(steps, options.rounds)))
