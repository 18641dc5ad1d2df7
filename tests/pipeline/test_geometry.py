import numpy as np
import pytest
import torch
from helpers import clouds, moved
from scipy import stats
from scipy.spatial.transform import Rotation

from sggnets.pipeline import augment, sampling
from sggnets.pipeline.batch import Batch, Sample
from sggnets.pipeline.cleaning import distinct_rows
from sggnets.pipeline.rotations import change_up, random_rotations
from sggnets.pipeline.tiles import Tiling, sort_by_x


def test_free_rotations_are_uniform_and_seeded():
    turns, again = (
        random_rotations(4000, generator=torch.Generator().manual_seed(1)) for _ in range(2)
    )
    assert torch.equal(turns, again)
    np.testing.assert_allclose(
        turns @ turns.mT, np.broadcast_to(np.eye(3), turns.shape), atol=1e-12
    )
    angles = Rotation.from_matrix(turns.numpy()).magnitude()
    assert stats.kstest(angles, lambda a: (a - np.sin(a)) / np.pi).pvalue > 0.01
    assert all(
        stats.kstest(each, stats.uniform(-1, 2).cdf).pvalue > 0.001 for each in turns.flatten(1).T
    )


@pytest.mark.parametrize(("up", "axis"), [("x", 0), ("y", 1), ("z", 2)])
def test_z_rotations_turn_about_the_up_axis(up, axis):
    vectors = Rotation.from_matrix(random_rotations(2000, "z", up).numpy()).as_rotvec()
    assert np.abs(np.delete(vectors, axis, 1)).max() < 1e-12
    assert stats.kstest(vectors[:, axis], stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > 0.01
    assert torch.equal(random_rotations(1, "none", up)[0], torch.eye(3).double())
    assert (change_up(up, "y")[axis].tolist(), np.linalg.det(change_up(up, "y"))) == ([0, 1, 0], 1)


def test_augmentation_keeps_normals_and_labels_with_their_points():
    points = torch.nn.functional.normalize(torch.randn(4, 300, 3), dim=2)
    batch = augment.stretch(Batch(points, points, (points[..., 1] > 0).long()), 0.5, True, 1, True)
    squared_factors = (batch.points / points)[:, :1].square()
    points, normals, labels, _ = augment.shuffle(augment.point_dropout(batch, 0.8))
    torch.testing.assert_close(
        normals, torch.nn.functional.normalize(points / squared_factors, dim=2)
    )
    assert torch.equal(labels, (points[..., 1] > 0).long())


@pytest.mark.parametrize("most_candidates", [300, 2**18])
def test_even_samples_depend_on_the_shape_alone(monkeypatch, most_candidates):
    monkeypatch.setattr(sampling, "_MOST_CANDIDATES", most_candidates)
    points, order = clouds(1, 1000), torch.randperm(1000)
    again = sampling.even_sample(moved(points)[:, order] * 1000, 64)
    assert torch.equal(order[again], sampling.even_sample(points, 64))


def test_distinct_points():
    points = np.random.default_rng(0).integers(4, size=(500, 3)) + 5e6
    rows, places = distinct_rows(points)
    assert len(rows) == len(np.unique(points, axis=0))
    np.testing.assert_array_equal(points[rows][places], points)


@pytest.mark.parametrize("upright", [True, False])
def test_tiles_overlap_and_label_every_point_once(upright):
    points = np.random.default_rng(0).random((3000, 3)) * (6, 3, 2)
    points[:5] *= 1000  # Strays, far from everything.
    tiles = list(Tiling(2.0, upright).cover(points, 256))
    assert sorted(np.concatenate([tile.labelled for tile in tiles])) == list(range(3000))
    assert all(0 < len(t.seen) <= 256 and np.ptp(points[t.seen, 0]) <= 2 for t in tiles)
    assert any(set(tile.seen) - set(tile.labelled) for tile in tiles)


def test_a_sparse_scene_gives_small_tiles_at_once():
    random = np.random.default_rng(0)
    scene = sort_by_x(Sample(random.random((50, 3)) * 1e6, None, np.arange(50)))
    assert {len(Tiling(0.001).random_tile(scene, 64, random).points) for _ in range(50)} == {1}
