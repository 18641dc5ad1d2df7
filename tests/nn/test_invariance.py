import pytest
import torch
from helpers import clouds, moved, symmetric_shapes
from torch import nn

from examples.attach_to_subsampling import Pyramid
from sggnets import create_model, make_invariant, ops
from sggnets.nn import CanonicalPose
from sggnets.ops.eigen import eigenvectors
from sggnets.ops.frames import face_axes
from sggnets.pipeline.rotations import random_rotations
from sggnets.testing import assert_rotation_invariant


def test_the_check_fails_on_plain_dgcnn_and_on_a_constant():
    with pytest.raises(AssertionError, match="moved the output"):
        assert_rotation_invariant(create_model("dgcnn"))
    with pytest.raises(AssertionError, match="same for every cloud"):
        assert_rotation_invariant(nn.Threshold(9, 0))


def test_any_network_becomes_invariant():
    assert_rotation_invariant(make_invariant(Pyramid(5)))
    assert_rotation_invariant(
        make_invariant(nn.Conv1d(3, 4, 1), channels_first=True), channels_first=True
    )
    assert_rotation_invariant(upright := make_invariant(Pyramid(5), up="y"), up="y")
    with pytest.raises(AssertionError):
        assert_rotation_invariant(upright)


@pytest.mark.parametrize("up", [None, "x", "y", "z"])
def test_the_pose_is_a_rotation_that_normals_follow(up):
    points = clouds(8, 100)
    centred = points - points.mean(1, keepdim=True)
    posed, normals = CanonicalPose(up=up, keep_scale=True, normals=True)(points, centred)
    turn = torch.linalg.lstsq(centred, normals).solution
    torch.testing.assert_close(turn @ turn.mT, torch.eye(3).double().expand(8, 3, 3))
    assert (turn.det() > 0).all()
    assert (posed - normals).norm(dim=2).max() < 0.004 * centred.norm(dim=2).max()
    if up:
        torch.testing.assert_close(normals[..., "xyz".index(up)], centred[..., "xyz".index(up)])


def shapes():
    line = torch.linspace(-1, 1, 50)[:, None] * torch.ones(3)
    return {name: torch.from_numpy(p) for name, p in symmetric_shapes().items()} | {
        "line": line.double()
    }


@pytest.mark.parametrize("name", shapes())
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_symmetric_shape_gets_one_pose(name, dtype):
    points, pose = shapes()[name][None], CanonicalPose().eval()
    expected = pose(points.to(dtype))[0].double()
    for seed in range(3):
        actual = pose(moved(points, seed)[:, torch.randperm(points.shape[1])].to(dtype))[0].double()
        gaps = actual - ops.gather(expected, ops.knn(expected, 1, actual)[..., 0])
        assert gaps.abs().max() < (1e-3 if dtype == torch.float32 else 1e-8)


def test_eigenvectors_match_lapack(device):
    factors = torch.randn(50, 3, 3, dtype=torch.float64, device=device)
    factors[:10, 0], factors[10], factors[11] = 0, 0, torch.eye(3)
    matrices = factors.mT @ factors
    vectors, values = eigenvectors(matrices), torch.linalg.eigvalsh(matrices).flip(1)
    torch.testing.assert_close(vectors * values[:, None] @ vectors.mT, matrices, rtol=0, atol=1e-12)
    torch.testing.assert_close(vectors.mT @ vectors, torch.eye(3).to(vectors).expand(50, 3, 3))


def test_face_axes_are_square_to_an_angle_bracket(device):
    faces = torch.eye(3).double()[torch.arange(600) % 2]
    points = torch.rand(600, 3).double() * (1 - faces) * torch.tensor([1.0, 1.2, 3.0])
    turns = random_rotations(5)
    points, normals = ((points - points.mean(0)) @ turns).to(device), (faces @ turns).to(device)
    axes = face_axes(points, (normals[..., None] * normals[..., None, :]).flatten(2))
    assert (turns @ axes.cpu()).abs().amax(1).min() > 0.999


def test_sggnets_kernels_equal_their_twins():
    model, points = create_model("sggnet", task="part-segmentation").double().eval(), clouds(2, 300)
    with ops.use_twins():
        expected = model(points)
    torch.testing.assert_close(model(points), expected, rtol=0, atol=1e-10)
