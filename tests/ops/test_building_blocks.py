"""What several kernels stand on."""

import numba
import numpy as np
import pytest
import torch

from sggnets.ops.kernels import simd
from sggnets.ops.kernels.simd import LANES, load, store_selected
from sggnets.ops.kernels.tree import build_tree
from sggnets.ops.repeats import once_each, once_each_twin


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize("by_table", [False, True])
def test_selected_lanes_are_stored_in_order_on_any_processor(monkeypatch, dtype, by_table):
    monkeypatch.setattr(simd, "HAS_AVX512", simd.HAS_AVX512 and not by_table)

    @numba.njit
    def keep_positive(rows, out):
        for row in range(len(rows)):
            lanes = load(rows, row * LANES, LANES)
            store_selected(out, row * out.shape[1], lanes > 0, lanes)

    masks = np.arange(2**LANES)[:, None] >> np.arange(LANES) & 1
    rows = (masks * np.arange(1, LANES + 1)).astype(dtype)
    out = np.full((len(rows), LANES + 1), -1, dtype)
    keep_positive(rows, out)
    expected = np.take_along_axis(rows, (1 - masks).argsort(axis=1, kind="stable"), axis=1)
    np.testing.assert_array_equal(out[:, :-1][expected > 0], expected[expected > 0])
    assert (out[:, -1] == -1).all()


@pytest.mark.parametrize(("size", "leaf"), [(17, 16), (1000, 16), (20011, 16), (20011, 208)])
@pytest.mark.parametrize("kind", ["scattered", "sorted", "ties", "equal", "infinite"])
def test_each_node_of_the_tree_is_halved_along_an_axis(size, leaf, kind):
    points = {
        "scattered": torch.randn(size, 3),
        "sorted": torch.randn(size, 3).sort(0).values,
        "ties": torch.randint(3, (size, 3)).float(),
        "equal": torch.ones(size, 3),
        "infinite": torch.randn(size, 3) / (torch.rand(size, 3) < 0.7),
    }[kind]
    (planes,), (order,), (boxes,), _ = build_tree(points[None], leaf)
    np.testing.assert_array_equal(np.sort(order[:size]), np.arange(size))
    np.testing.assert_array_equal(planes.T, points[order])
    waiting = [(1, 0, len(order) // leaf)]
    while waiting:
        node, first, last = waiting.pop()
        own, middle = planes[:, first * leaf : last * leaf], (first + last) // 2
        assert boxes[node].tolist() == [*own.min(axis=1), *own.max(axis=1)]
        if last - first > 1:
            assert (boxes[2 * node, 3:] <= boxes[2 * node + 1, :3]).any()
            waiting += [(2 * node, first, middle), (2 * node + 1, middle, last)]


@pytest.mark.parametrize("once", [once_each, once_each_twin])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_each_point_counts_once(once, dtype):
    points = (torch.randint(4, (3, 500, 3)) * torch.randn(3, 500, 3).sign()).to(dtype)  # With -0.
    for cloud, counted in zip(points, once(points), strict=True):
        assert sorted(cloud[counted].tolist()) == sorted(map(list, set(map(tuple, cloud.tolist()))))
