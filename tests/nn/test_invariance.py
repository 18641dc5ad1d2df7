import pytest
import torch
from helpers import clouds, moved, scramble_norms, symmetric_shapes
from torch import nn

from examples.attach_to_subsampling import Pyramid
from sggnets import InputError, attach, create_model, make_invariant, ops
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
    assert upright.up == "y"
    with pytest.raises(AssertionError):
        assert_rotation_invariant(upright)


@pytest.mark.parametrize("channels", [3, 6])
def test_channels_first_needs_no_option(channels):
    network, points = nn.Sequential(nn.Conv1d(channels, 4, 1)).double().eval(), clouds(2, 64)
    colours = torch.rand(2, 64, channels - 3).double()
    example, turned = (torch.cat([each, colours], 2).mT for each in (points, moved(points, 1)))
    for invariant in make_invariant(network), make_invariant(attach(network, "0", example)):
        torch.testing.assert_close(invariant(turned), invariant(example))
        assert_rotation_invariant(invariant, example if channels > 3 else None)
    with pytest.raises(AssertionError, match="moved the output"):
        assert_rotation_invariant(network, example)


def test_an_unclear_layout_is_refused():
    with pytest.raises(InputError, match="`channels_first`"):
        make_invariant(nn.Identity())(torch.rand(2, 40, 48))
    with pytest.raises(InputError, match="`channels_first`"):
        assert_rotation_invariant(nn.Identity(), torch.rand(2, 40, 48))
    with pytest.raises(InputError, match="expected points of shape"):
        make_invariant(nn.Identity(), channels_first=False)(torch.rand(2, 3, 256))


class Awkward(nn.Module):
    """Invariant, but it samples at random, takes further arguments and runs only in float32."""

    def __init__(self, leak=0.0):
        super().__init__()
        self.layer, self.leak = nn.Linear(2, 4), leak

    def forward(self, points, category, *, gain):
        xyz, normals = points.float()[:, torch.randperm(64)[:16]].split(3, dim=2)
        xyz = xyz - xyz.mean(1, keepdim=True)
        x = torch.stack([xyz.norm(dim=2) + self.leak * xyz[..., 0], (xyz * normals).sum(2)], 2)
        return gain * self.layer(x).amax(1) + 0.01 * category[:, None]


def test_the_check_copes_with_an_awkward_network_and_still_sees_its_faults():
    arguments = torch.rand(3, 64, 6), torch.arange(3)
    sound, leaking = Awkward(), Awkward(leak=0.2)
    state = torch.get_rng_state()
    assert_rotation_invariant(sound, *arguments, gain=2, normals=True)
    assert_rotation_invariant(make_invariant(leaking, normals=True), arguments, gain=2)
    for network, normals in (leaking, True), (sound, False):
        with pytest.raises(AssertionError, match="moved the output"):
            assert_rotation_invariant(network, *arguments, gain=2, normals=normals)
    assert torch.equal(torch.get_rng_state(), state)


class WithNormals(nn.Module):
    def forward(self, points, normals):
        return points * normals


@pytest.mark.parametrize("channels_first", [False, True])
def test_normals_in_the_second_argument(channels_first):
    arguments = torch.rand(2, 2, 40, 3).unbind()
    options = {"normals": True, "channels_first": channels_first}
    assert_rotation_invariant(make_invariant(WithNormals(), normals=True), *arguments, **options)
    with pytest.raises(AssertionError, match="moved the output"):
        assert_rotation_invariant(make_invariant(WithNormals()), *arguments, **options)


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
    model = scramble_norms(create_model("sggnet", task="part-segmentation")).double().eval()
    points = clouds(2, 300)
    with ops.use_twins():
        expected = model(points)
    torch.testing.assert_close(model(points), expected, rtol=0, atol=1e-10)
