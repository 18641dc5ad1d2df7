import math

import numpy as np
import pytest
import torch
from helpers import clouds, degenerate_clouds, moved

from sggnets import spherical_descriptor


def by_the_equations(points, k, as_printed, pairing):
    """Eq. 1-6 one point at a time, sharing no code with the library."""
    points, epsilon, norm = points - points.mean(0), 5e-5 * as_printed, np.linalg.norm
    out = np.empty((len(points), k, 3))
    for i, p in enumerate(points):
        edges = points[np.argsort(norm(points - p, axis=1))[1 : k + 1]] - p
        u = edges - np.outer(edges @ p / (p @ p + epsilon), p)
        for j, edge in enumerate(edges):
            others = np.delete(np.arange(k), j)
            sines = np.cross(edge, edges[others]) @ p / norm(p)
            cosines = edges[others] @ edge - (edges[others] @ p) * (edge @ p) / (p @ p)
            turns = np.arctan2(sines, cosines) % math.tau
            phi = turns.min()
            if as_printed:
                following = u[others[turns.argmin()] if pairing == "angle" else (j + 1) % k]
                phi = math.acos(u[j] @ following / (norm(u[j]) * norm(following) + epsilon))
            out[i, j] = norm(edge), math.acos(p @ edge / (norm(p) * norm(edge) + epsilon)), phi
    return out


@pytest.mark.parametrize(
    ("as_printed", "pairing"), [(False, "angle"), (True, "angle"), (True, "distance")]
)
@pytest.mark.parametrize("k", [2, 16, 30, 37])
def test_matches_the_equations(device, k, as_printed, pairing):
    points = clouds(1, 90) + 3
    expected = by_the_equations(points[0].numpy(), k, as_printed, pairing)
    actual = spherical_descriptor(
        points.to(device), k, as_printed=as_printed, printed_pairing=pairing
    )
    np.testing.assert_allclose(actual[0].cpu(), expected, atol=1e-9)


@pytest.mark.parametrize("repeats", [1, 2])
def test_the_printed_form_is_free_of_pose(repeats):
    points = clouds(2, 60).repeat(1, repeats, 1)
    upright, turned = (
        spherical_descriptor(each, as_printed=True) for each in (points, moved(points))
    )
    torch.testing.assert_close(turned.sort(2).values, upright.sort(2).values, rtol=0, atol=1e-8)


def test_float32_is_close_to_float64(device):
    points = clouds(2, 300, torch.float32).to(device)
    errors = (spherical_descriptor(points) - spherical_descriptor(points.double())).abs()
    assert errors[..., :2].max() < 1e-4
    assert errors[..., 2].quantile(0.999) < 1e-4  # Azimuths within rounding error share their turn.


@pytest.mark.parametrize("seed", range(3))
def test_pose_and_order_change_nothing(device, seed):
    points, order = clouds(2, 150, seed=seed).to(device), torch.randperm(150)
    expected = spherical_descriptor(points)
    actual = spherical_descriptor(moved(points, seed)[:, order])
    torch.testing.assert_close(actual, expected[:, order], rtol=0, atol=1e-9)
    assert (spherical_descriptor(-points)[..., 2] - expected[..., 2]).abs().mean() > 0.05


@pytest.mark.parametrize("name", degenerate_clouds())
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_degenerate_clouds_are_finite_and_free_of_pose(device, name, dtype):
    points = degenerate_clouds()[name][None].to(device)
    upright, turned = (spherical_descriptor(each.to(dtype), 12) for each in (points, moved(points)))
    assert upright.isfinite().all()
    assert spherical_descriptor(points.to(dtype), 12, as_printed=True).isfinite().all()
    assert (upright[..., 2].sum(2) - math.tau).abs().max() < 1e-5
    torch.testing.assert_close(turned, upright, rtol=0, atol=1e-3)


def test_a_sample_keeps_the_origin_of_its_cloud():
    points, origin = clouds(1, 60), torch.tensor([[[2.0, 0.0, 0.0]]]).double()
    theta = spherical_descriptor(points, 1, origin=origin)[0, :, 0, 1]
    edges = points[0, torch.cdist(points[0], points[0]).argsort()[:, 1]] - points[0]
    torch.testing.assert_close(theta.cos(), torch.cosine_similarity(edges, (points - origin)[0]))
