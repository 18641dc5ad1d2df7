"""Every model, in every task."""

import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from helpers import clouds, moved, scramble_norms

from sggnets import InputError, create_model, list_models
from sggnets.names import TASKS
from sggnets.testing import assert_rotation_invariant

every_model = pytest.mark.parametrize("name", list_models())
every_task = pytest.mark.parametrize("task", TASKS)


def warmed(name, task="classification", **options):
    """In evaluation mode, with the statistics of real inputs and no layer left at zero."""
    model = scramble_norms(create_model(name, 4, task=task, **options)).double()
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm1d):
            norm.momentum = 1.0
    with torch.no_grad():
        model(clouds(4, 36, seed=1), torch.randn(4, 36, model.config.feature_channels))
    return model.eval().requires_grad_(False)


@every_model
@every_task
def test_batches_of_one_and_three_train(name, task):
    model = create_model(name, 4, task=task, num_features=2)
    for batch in (1, 3):
        inputs = clouds(batch, 33, torch.float32), torch.rand(batch, 33, 2), torch.arange(batch)
        with torch.autocast("cpu", torch.bfloat16, enabled=batch == 1):
            logits, penalty = model(*inputs, with_penalty=True)
        assert logits.shape == ((batch, 4) if task == "classification" else (batch, 33, 4))
        assert (penalty > 0) == ("parot" in name)
        model.zero_grad()
        (logits.square().mean() + penalty).backward()
        assert all(weight.grad.isfinite().all() for weight in model.parameters())


@every_model
@every_task
def test_it_overfits_a_tiny_batch(name, task):
    model, points = create_model(name, 2, task=task), clouds(2, 32, torch.float32)
    points[:, :8] *= 0.2  # A core, in a shell of outer points.
    points[:, 8:] = F.normalize(torch.randn(2, 24, 3), dim=2) * torch.tensor([1, 0.7]).view(2, 1, 1)
    labels = torch.arange(2) if task == "classification" else (points.norm(dim=2) > 0.5).long()
    optimiser = torch.optim.Adam(model.parameters(), 2e-3)
    for _ in range(60):
        loss = F.cross_entropy(model(points).movedim(-1, 1), labels)
        if loss < 0.15:
            break
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    assert loss < 0.15


@every_model
@every_task
def test_it_saves_loads_and_ignores_the_rest_of_the_batch(name, task):
    model, fresh, points = (
        warmed(name, task),
        create_model(name, 4, task=task).double(),
        clouds(3, 36),
    )
    fresh.load_state_dict(safetensors.torch.load(safetensors.torch.save(model.state_dict())))
    torch.testing.assert_close(fresh.eval()(points[1:2]), model(points)[1:2])


@every_model
@every_task
def test_invariance(name, task):
    model = warmed(name, task, invariant=True, normals=True, num_features=1)
    points, features, order = clouds(2, 36), torch.randn(2, 36, 4).double(), torch.randperm(36)
    assert_rotation_invariant(model, points, features, normals=True, trials=1)
    expected, units = model(points, features), 1 if task == "scene-segmentation" else 1000
    actual = model(units * points[:, order], features[:, order])
    torch.testing.assert_close(actual, expected if actual.ndim == 2 else expected[:, order])


@every_task
@pytest.mark.parametrize("name", ["riconvpp", "sgg-riconvpp", "sggnet"])
@pytest.mark.parametrize("flat", [False, True])
def test_invariance_without_the_option(name, task, flat):
    points = clouds(2, 700 if name == "sggnet" else 100) * torch.tensor([1, 1, 1 - flat])
    assert_rotation_invariant(warmed(name, task), moved(points, 9), trials=1)


@pytest.mark.parametrize("task", TASKS[1:])
@pytest.mark.parametrize("context", [False, True])
@pytest.mark.parametrize("width", [8, 50])
def test_sggnet_segments_at_any_width(task, context, width):
    assert_rotation_invariant(warmed("sggnet", task, width=width, context=context), trials=1)


@pytest.mark.parametrize("name", ["sgg-dgcnn", "sggnet"])
def test_upright_and_scale_keeping_forms_see_what_they_should(name):
    model, points = warmed(name, invariant=True, up="y", keep_scale=True), clouds(2, 200)
    assert_rotation_invariant(model, points, up="y")
    for changed in (moved(points), 1.3 * points, points * torch.tensor([-1, 1, 1])):
        assert (model(changed) - model(points)).abs().max() > 1e-3


@every_model
def test_degenerate_clouds_give_finite_logits(name):
    points = clouds(3, 32, torch.float32)
    points[0], points[1], points[2] = 1, points[1, :, :1], points[2, :4].repeat(8, 1)
    assert create_model(name).eval()(points).isfinite().all()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@every_model
@every_task
def test_a_gpu_gives_the_same(name, task):
    model, points = warmed(name, task, invariant=True), clouds(2, 200)
    expected = model(points)
    torch.testing.assert_close(model.cuda()(points.cuda()).cpu(), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: create_model("resnet"), "unknown model 'resnet': expected one of pointnet2"),
        (lambda: create_model("dgcnn", task="detection"), "one of classification"),
        (lambda: create_model("sggnet", context=True), "context is for segmenters"),
        (lambda: create_model("dgcnn", sgg_k=3), "unknown option of dgcnn"),
        (lambda: create_model("sgg-pointnet2", sgg_widths=[3]), r"like \[32, 64\]"),
        (lambda: create_model("dgcnn")(torch.rand(2, 3, 100)), r"\[B, N, 3\], got \[2, 3, 100\]"),
        (lambda: create_model("sggnet")(torch.rand(2, 9, 3)), "at least 32 points, got 9"),
        (lambda: create_model("sggnet", normals=True)(torch.rand(1, 40, 3)), r"shape \[1, 40, 3\]"),
    ],
)
def test_errors_say_what_was_expected(call, message):
    with pytest.raises(InputError, match=message):
        call()
