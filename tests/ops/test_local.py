"""The operators of the network for scenes."""

import numpy as np
import pytest
import torch
from helpers import clouds, lattice, moved
from scipy.spatial.distance import cdist

from sggnets import ops
from sggnets.ops.local_descriptor import local_descriptor, local_descriptor_twin
from sggnets.ops.poisson_disk import poisson_disk


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("tied", [False, True])
def test_poisson_disk_is_the_greedy_rule(device, dimensions, tied):
    points = (lattice(2, 300).double() - 2 if tied else 9 * clouds(2, 300))[..., :dimensions]
    for cloud, owners in zip(points, poisson_disk(points.to(device), 1.5).tolist(), strict=True):
        distances, samples = cdist(cloud, cloud), []
        for row, owner in enumerate(owners):
            near = [each for each in samples if distances[row, each] < 1.5]
            assert owner == min(near, key=lambda each: distances[row, each], default=row)
            samples += [] if near else [row]


@pytest.mark.parametrize("upright", [True, False])
def test_the_local_descriptor_equals_its_twin_and_is_invariant(upright):
    points = clouds(2, 200)
    points[:, :20] = points[:, :1]
    neighbours = ops.knn(points, 12, points[:, :50])

    def describe(points):
        return local_descriptor(
            points, points[:, :50], neighbours, 0.1, upright=upright, dtype=torch.float64
        )

    expected = local_descriptor_twin(points, points[:, :50], neighbours, 0.1, upright)
    turn = torch.tensor([[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]], dtype=torch.float64)
    for each in (points, points @ turn + 7 if upright else moved(points)):
        torch.testing.assert_close(describe(each), expected, rtol=0, atol=1e-7)


def test_an_edge_has_its_spherical_coordinates_and_its_distance_from_the_plane():
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 9)] * 2, [0.0]), -1).reshape(-1, 3)
    points = torch.tensor(np.r_[grid, [[0.3, 0.4, 1.2]]])[None]
    everyone = torch.arange(82).view(1, 1, 82)
    edges, patches = local_descriptor(points, points[:, 40:41], everyone, 1.0, upright=True)
    squeeze = 1 / (1 + 1.3 / 4)
    expected = torch.tensor([1.3, 1.2, 0.5, 1.2]) * squeeze
    torch.testing.assert_close(edges[0, 0, -1, [0, 1, 3, 4]], expected, rtol=0.06, atol=0)
    assert patches[0, 0, 6] > 0.9  # The normal points up.
