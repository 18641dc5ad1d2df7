import pytest
import torch
from helpers import clouds, symmetric_shapes

from sggnets import ops
from sggnets.ops.shape_features import describe_edges, describe_shape


@pytest.mark.parametrize("up", [None, 1])
@pytest.mark.parametrize("symmetric", [False, True])
def test_kernels_equal_their_twins(up, symmetric):
    points = torch.from_numpy(symmetric_shapes()["nut"])[None] if symmetric else clouds(2, 130)

    def results():
        shape = describe_shape(points, 107, up, keep_units=up is not None)
        neighbours = ops.knn(shape.points, 20, shape.points[:, :27], exclude_self=True)
        return shape.order, shape.size, shape.features, describe_edges(shape, neighbours, 0.7)

    with ops.use_twins():
        expected = results()
    torch.testing.assert_close(results(), expected, rtol=0, atol=1e-7)
