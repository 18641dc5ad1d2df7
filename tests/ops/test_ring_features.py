import pytest
import torch
import torch.nn.functional as F
from helpers import clouds

from sggnets import ops
from sggnets.ops.ring_features import (
    near_moments,
    near_moments_twin,
    ring_features,
    ring_features_twin,
)


@pytest.mark.parametrize("k", [1, 8, 16, 37])
def test_kernels_equal_their_twins(k):
    points, axes = clouds(2, 60), F.normalize(torch.randn(2, 60, 3).double(), dim=2)
    neighbours = ops.knn(points, k, points[:, :25])
    inputs = points, axes, points[:, :25], axes[:, :25], neighbours
    torch.testing.assert_close(ring_features(*inputs), ring_features_twin(*inputs))
    torch.testing.assert_close(near_moments(*inputs[::2]), near_moments_twin(*inputs[::2]))


@pytest.mark.parametrize("value", [0.0, torch.nan])
def test_a_ring_without_an_order_keeps_all_its_members(value):
    points = torch.full((1, 20, 3), value)
    neighbours = torch.arange(20).expand(1, 20, 20)
    ordered = ring_features(points, points, points, points, neighbours)[1]
    assert torch.equal(ordered.sort().values, neighbours)
