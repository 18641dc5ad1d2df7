import torch
import torch.nn.functional as F

from sggnets.pipeline.batch import IGNORED, Batch
from sggnets.pipeline.corruptions import add_noise, add_outliers, corrupt, one_sided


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
    changed = corrupt(batch, 0.3)
    assert abs((changed.points != batch.points).any((1, 2)).float().mean() - 0.3) < 0.07
    assert torch.equal(changed.category, batch.category)
