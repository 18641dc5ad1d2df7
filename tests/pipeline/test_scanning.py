from dataclasses import replace

import torch
import torch.nn.functional as F

from sggnets.pipeline.batch import IGNORED, Batch
from sggnets.pipeline.corruptions import add_noise, add_outliers
from sggnets.pipeline.scanning import OBJECT_SCANNER, Scanner, one_sided, simulate_scans, sparsify

FLAWLESS = Scanner(view=0, occlusion=0, background=0, noise=0, outliers=0)


def spheres(count, size=2000):
    """Of radius about 5, far from the origin; a point's features and label are its place."""
    points = 5 * F.normalize(torch.randn(count, size, 3), dim=2) + 100
    return Batch(points, points.clone(), torch.arange(size).expand(count, -1), torch.arange(count))


def test_noise_and_outliers_are_shares_of_the_radius():
    batch = spheres(3)
    assert abs((add_noise(batch, 0.02).points - batch.points).std() - 0.1) < 0.01
    points, _, labels, _ = add_outliers(batch, 0.1)
    moved = (points != batch.points).any(2)
    assert torch.equal(moved, labels == IGNORED)
    assert abs(moved.float().mean() - 0.1) < 0.02
    assert abs((points[moved] - 100).norm(dim=1).mean() - 3.75) < 0.25  # That of a full ball.


def test_a_view_of_a_sphere_is_one_half_from_any_side():
    view, kept = one_sided(spheres(200))
    assert torch.equal(view.points, view.features)
    assert kept.tolist() == [len(labels.unique()) for labels in view.labels]
    assert 0.35 < kept.float().mean() / 2000 < 0.55
    middles = (view.points - 100).mean(1)
    assert middles.norm(dim=1).min() > 2
    assert middles.mean(0).norm() < 0.5


def test_only_the_asked_share_of_clouds_changes():
    batch = spheres(400, 200)
    changed = simulate_scans(batch, replace(OBJECT_SCANNER, view=1), 0.3).batch
    assert abs((changed.points != batch.points).any((1, 2)).float().mean() - 0.3) < 0.07
    assert torch.equal(changed.category, batch.category)


def test_a_scan_shows_the_side_that_faces_its_camera():
    scans = simulate_scans(spheres(50), replace(FLAWLESS, view=1, from_above=1), up=1)
    sight = scans.cameras[..., 2]
    assert (F.normalize((scans.batch.points - 100).mean(1)) * sight).sum(1).max() < -0.9
    assert sight[:, 1].max() <= 0
    torch.testing.assert_close(scans.cameras.det(), torch.ones(50))


def test_a_pixel_gives_at_most_one_point():
    scans = simulate_scans(spheres(5, 8000), replace(FLAWLESS, view=1, pixels=(20, 20)))
    assert scans.sizes.min() > 250
    assert scans.sizes.max() < 20 * 20


def test_a_floor_lies_under_the_shape_and_has_its_own_normals_and_no_labels():
    batch = spheres(60, 500)
    points, normals, labels, _ = simulate_scans(
        batch, replace(FLAWLESS, background=1), up=1, normals=True
    ).batch
    floor = (labels == IGNORED) & (normals[..., 1] == 1)
    assert 20 < floor.any(1).sum() < 50
    assert torch.equal(points[..., 1][floor], batch.points[..., 1].amin(1)[floor.nonzero()[:, 0]])
    assert torch.equal(labels != IGNORED, (points == batch.points).all(2))


def test_a_footless_scan_lacks_the_lowest_points():
    batch = spheres(20, 500)
    scans = simulate_scans(batch, replace(FLAWLESS, footless=1))
    above = batch.points[..., 2] >= scans.batch.points[..., 2].amin(1, keepdim=True)
    assert torch.equal(above.sum(1), scans.sizes)
    assert 330 < scans.sizes.float().mean() < 470


def test_noise_makes_no_new_points_of_repeats():
    batch = spheres(4, 100)
    batch = batch._replace(points=batch.points[:, torch.arange(100) % 40])
    counted = (torch.arange(100) < 40).expand(4, -1)
    scans = simulate_scans(batch, replace(FLAWLESS, noise=1), counted=counted)
    assert [len(cloud.unique(dim=0)) for cloud in scans.batch.points] == [40] * 4


def test_sparse_clouds_come_in_every_density():
    thinned = sparsify(spheres(400, 1000), torch.full((400,), 800), 0.5)
    sizes = torch.tensor([len(labels.unique()) for labels in thinned.labels])
    assert thinned.labels.max() == 799
    assert abs((sizes == 800).float().mean() - 0.5) < 0.08
    assert sizes.min() >= 48
    assert torch.histc(sizes.float().log2(), 4, 5.5, 9.5).min() > 15
