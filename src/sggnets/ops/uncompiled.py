"""A search of large clouds that needs no compiling: SciPy's tree, held to the kernels' results."""

import numpy as np
import torch
from torch import Tensor

# Beyond the k that are asked for, so that a tie at the k-th seldom reaches the last of them.
_SPARE = 2
_DOUBLINGS = 5


def tree_knn(points: Tensor, k: int, queries: Tensor, exclude_self: bool) -> Tensor | None:
    """`knn` of one cloud's finite `[N, 3]` points, over `k + 1`. None if very many of them tie."""
    from scipy.spatial import KDTree

    cloud, asked = points.numpy(), queries.numpy()
    tree, out = KDTree(cloud, balanced_tree=False), np.empty((len(asked), k), np.int64)
    rows, count = np.arange(len(asked)), k + 1 + _SPARE
    for _ in range(_DOUBLINGS):
        count, some = min(count, len(cloud)), asked[rows]
        reach, near = tree.query(some, count, workers=torch.get_num_threads())
        near.sort(axis=1)
        x, y, z = (some[:, None, axis] - cloud[:, axis][near] for axis in range(3))
        squared = x * x + y * y + z * z
        if exclude_self:
            squared[near == rows[:, None]] = np.inf
        order = squared.argsort(axis=1, kind="stable")[:, :k]
        out[rows] = np.take_along_axis(near, order, axis=1)
        # The tree rounds differently, so a point that it left out must be clearly farther.
        last = np.take_along_axis(squared, order[:, -1:], axis=1)[:, 0]
        unsure = (last >= (1 - 1e-5) * reach[:, -1] ** 2) & (count < len(cloud))
        rows, count = rows[unsure], 2 * count
        if not len(rows):
            return torch.from_numpy(out)
    return None
