import multiprocessing

import numpy as np
import pytest
import torch
from helpers import clouds, lattice
from scipy.spatial.distance import cdist

from sggnets import InputError, ops


def brute_knn(points, queries, k, exclude_self=False):
    distances = cdist(queries, points, "sqeuclidean")
    if exclude_self:
        np.fill_diagonal(distances, np.inf)
    return distances.argsort(axis=1, kind="stable")[:, :k]


@pytest.mark.parametrize("channels", [3, 7])
@pytest.mark.parametrize("exclude_self", [False, True])
@pytest.mark.parametrize(("size", "k"), [(2, 1), (17, 16), (123, 20), (700, 3), (300, 130)])
def test_knn_is_brute_force_with_ties_to_the_lower_index(device, channels, exclude_self, size, k):
    for points in (lattice(2, size, channels), torch.randn(2, size, channels).double()):
        found = ops.knn(points.to(device), k, exclude_self=exclude_self).cpu()
        for cloud, indices in zip(points.numpy(), found.numpy(), strict=True):
            np.testing.assert_array_equal(indices, brute_knn(cloud, cloud, k, exclude_self))


@pytest.mark.parametrize("channels", [3, 5])
def test_knn_of_other_queries_in_several_blocks(device, channels):
    points, queries = lattice(2, 2100, channels), lattice(2, 1100, channels)
    found = ops.knn(points.to(device), 4, queries.to(device)).cpu()
    np.testing.assert_array_equal(found[1], brute_knn(points[1], queries[1], 4))


@pytest.mark.parametrize("kind", ["ties", "sorted line", "clusters and a stray"])
def test_the_tree_gives_the_twins_answers_on_large_awkward_clouds(kind):
    points = {
        "ties": torch.randint(12, (1, 9001, 3)).float(),
        "sorted line": torch.arange(9001.0)[None, :, None] * torch.tensor([0.01, 0.0, 0.0]),
        "clusters and a stray": torch.randn(1, 9001, 3) ** 5
        + 1e4 * (torch.arange(9001) == 7)[:, None],
    }[kind]
    queries = points[:, :300] + torch.randint(2, (1, 300, 1)) * 0.5

    def results():
        searches = ops.knn(points, 33, queries), ops.ball_query(points, 0.5, 20, queries)
        return *searches, ops.farthest_points(points, 2000)

    with ops.use_twins():
        expected = results()
    torch.testing.assert_close(results(), expected, rtol=0, atol=0)


def test_knn_of_one_repeated_point(device):
    assert ops.knn(torch.ones(1, 500, 3, device=device), 3)[0].tolist() == [[0, 1, 2]] * 500


@pytest.mark.parametrize("size", [1, 15, 16, 200])
def test_farthest_points_is_the_greedy_rule(device, size):
    for points in (lattice(3, size), clouds(3, size)):
        start = torch.randint(size, (3,))
        found = ops.farthest_points(points.to(device), size, start.to(device)).tolist()
        for cloud, first, indices in zip(points.numpy(), start.tolist(), found, strict=True):
            distances, chosen = cdist(cloud, cloud, "sqeuclidean"), [first]
            while len(chosen) < size:
                gaps = distances[chosen].min(0)
                gaps[chosen] = -1
                chosen.append(int(gaps.argmax()))
            assert indices == chosen


@pytest.mark.parametrize(("radius", "k"), [(0.0, 2), (1.0, 8), (2.0, 100), (9.0, 17)])
def test_ball_query_takes_the_lowest_indices(device, radius, k):
    points, queries = lattice(2, 70), lattice(2, 20) * 2
    found = ops.ball_query(points.to(device), radius, k, queries.to(device)).tolist()
    for cloud, centres, balls in zip(points, queries, found, strict=True):
        for distances, members in zip(cdist(centres, cloud), balls, strict=True):
            inside = np.flatnonzero(distances <= radius).tolist() or [distances.argmin()]
            assert members == (inside + inside[:1] * k)[:k]


@pytest.mark.parametrize("bad", [torch.nan, torch.inf, -torch.inf, 3e38])
@pytest.mark.parametrize("rows", [slice(0, 1), slice(5, 30), slice(None)])
def test_indices_stay_valid_on_values_that_are_not_finite(device, bad, rows):
    points = clouds(2, 600, torch.float32).to(device)
    points[:, rows] = bad
    distinct = [
        ops.knn(points, 39, exclude_self=True),
        ops.knn(points.repeat(1, 1, 2), 20),
        ops.farthest_points(points, 600),
    ]
    for indices in [*distinct, ops.ball_query(points, 0.3, 8)]:
        assert 0 <= indices.min() <= indices.max() < 600
    assert all((indices.sort().values.diff() > 0).all() for indices in distinct)


def test_autocast_changes_no_geometry(device):
    points, features = clouds(2, 200, torch.float32).to(device), torch.randn(2, 200, 32).to(device)

    def results():
        return (
            ops.knn(features, 9),
            ops.spherical_descriptor(points),
            ops.farthest_points(points, 50),
        )

    expected = results()
    with torch.autocast(device, torch.bfloat16):
        torch.testing.assert_close(results(), expected, rtol=0, atol=0)
    assert ops.spherical_descriptor(points.bfloat16()).dtype == torch.float32


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_threads_change_nothing_and_survive_a_fork():
    points, threads = clouds(4, 1000, torch.float32), torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        expected = ops.knn(points, 8)
        torch.set_num_threads(3)
        assert torch.equal(ops.knn(points, 8), expected)
        assert torch.get_num_threads() == 3
        loader = torch.utils.data.DataLoader(
            [0],
            num_workers=1,
            collate_fn=lambda _: ops.knn(points, 8),
            multiprocessing_context="fork",
            timeout=60,
        )
        assert torch.equal(next(iter(loader)), expected)
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.knn(torch.rand(10, 3), 2), r"\[B, N, C\], got \[10, 3\]"),
        (lambda: ops.knn(torch.rand(1, 5, 3), 5, exclude_self=True), "at least 6 points, got 5"),
        (lambda: ops.knn(torch.rand(2, 5, 3), 2, torch.rand(1, 5, 3)), "queries for 2 clouds"),
        (lambda: ops.farthest_points(torch.rand(1, 3, 9), 2), r"\[B, N, 3\], got \[1, 3, 9\]"),
        (lambda: ops.farthest_points(torch.rand(1, 5, 3), 6), "from 1 to the cloud's 5"),
        (lambda: ops.farthest_points(torch.rand(1, 5, 3), 2, torch.tensor([5])), "from 0 to 4"),
        (lambda: ops.ball_query(torch.ones(1, 5, 3).long(), 1, 2), "floating-point"),
        (lambda: ops.gather_reduce(torch.rand(1, 5, 3), torch.full((1, 2, 2), 5)), "from 0 to 4"),
        (lambda: ops.spherical_descriptor(torch.rand(1, 30, 3)), "at least 31 points, got 30"),
    ],
)
def test_errors_say_what_was_expected(call, message):
    with pytest.raises(InputError, match=message):
        call()
