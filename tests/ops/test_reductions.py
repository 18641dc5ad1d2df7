import copy

import pytest
import torch
import torch.nn.functional as F
from helpers import scramble_norms

from sggnets import ops

TOLERANCE = {torch.float64: 1e-10, torch.float32: 1e-3, torch.bfloat16: 3e-2}


def assert_close(actual, expected, dtype):
    for a, b in zip(actual, expected, strict=True):
        assert (a.double() - b).abs().max() <= TOLERANCE[dtype] * (1 + b.abs().max())


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("reduce", ["max", "sum"])
@pytest.mark.parametrize("channels", [1, 16, 37])
def test_gather_reduce_is_indexing_then_reducing(device, dtype, reduce, channels):
    values = torch.randn(3, 23, channels, device=device).to(dtype).requires_grad_()
    neighbours = torch.randint(23, (3, 11, 5), device=device)
    exact = values.detach().double().requires_grad_()
    edges = torch.stack([cloud[indices] for cloud, indices in zip(exact, neighbours, strict=True)])
    expected = edges.max(2).values if reduce == "max" else edges.sum(2)
    actual, grad = ops.gather_reduce(values, neighbours, reduce), torch.randn_like(expected)
    assert actual.dtype == dtype
    assert_close(
        [actual, *torch.autograd.grad(actual, values, grad.to(dtype))],
        [expected, *torch.autograd.grad(expected, exact, grad)],
        dtype,
    )


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("slope", [0.0, 0.2, 1.0])
@pytest.mark.parametrize(("keep", "pool"), [(True, True), (True, False), (False, True)])
def test_norm_pool_is_norm_activation_and_max(device, dtype, training, slope, keep, pool):
    edges = (torch.randn(3, 41, 7, 19, device=device) + 5).to(dtype).requires_grad_()
    norm = scramble_norms(torch.nn.BatchNorm1d(19)).to(device, dtype).train(training)
    plain, exact = copy.deepcopy(norm).double(), edges.detach().double().requires_grad_()
    activated = F.leaky_relu(plain(exact.view(-1, 19)), slope).view(exact.shape)

    def results(outputs, inputs, layer):
        wanted = [output for output, asked in zip(outputs, (keep, pool), strict=True) if asked]
        loss = sum((output * 0.1).sin().sum() for output in wanted)
        return [
            *wanted,
            *torch.autograd.grad(loss, [inputs, *layer.parameters()]),
            *layer.buffers(),
        ]

    assert_close(
        results(ops.norm_pool(edges, norm, slope, keep=keep, pool=pool), edges, norm),
        results((activated, activated.max(2).values), exact, plain),
        dtype,
    )


def test_norm_pool_rounds_bfloat16_as_pytorch_does():
    edges, norm = torch.randn(50, 9, 35).bfloat16(), scramble_norms(torch.nn.BatchNorm1d(35))
    exact = ops.norm_pool(edges.float(), copy.deepcopy(norm), 0.2)
    torch.testing.assert_close(
        ops.norm_pool(edges, norm, 0.2), [x.bfloat16() for x in exact], rtol=0, atol=0
    )


def test_a_single_row_trains_on_the_running_statistics(device):
    norm, row = scramble_norms(torch.nn.BatchNorm1d(4)).to(device), torch.randn(1, 4, device=device)
    expected = copy.deepcopy(norm).eval()(row)
    torch.testing.assert_close(ops.norm_pool(row, norm, 1.0, pool=False)[0], expected)
    assert norm.num_batches_tracked == 0


def test_nan_is_not_hidden_by_a_maximum(device):
    values = torch.tensor([[[1.0], [torch.nan], [2.0]]], device=device)
    assert ops.gather_reduce(values, torch.arange(3, device=device).view(1, 1, 3)).isnan()
    assert ops.norm_pool(values, torch.nn.BatchNorm1d(1).to(device).eval())[1].isnan()


@pytest.mark.parametrize("rows", [1, 6, 53, 385, 800])
@pytest.mark.parametrize(("depth", "width"), [(1, 1), (35, 70), (64, 128)])
def test_dense_is_the_three_layers_in_turn(device, rows, depth, width):
    linear, norm = torch.nn.Linear(depth, width), scramble_norms(torch.nn.BatchNorm1d(width))
    layers = torch.nn.Sequential(linear, norm, torch.nn.LeakyReLU(0.2)).to(device).eval()
    x = torch.randn(rows, depth, device=device)
    with torch.no_grad():
        actual = ops.dense(x, linear.weight, linear.bias, norm, 0.2)
        assert_close([actual], [layers.double()(x.double())], torch.float32)


def test_gather_blend_is_a_weighted_sum(device):
    values = torch.randn(2, 9, 21, device=device).double().requires_grad_()
    neighbours, weights = torch.randint(9, (2, 30, 3)).to(device), torch.rand(2, 30, 3).to(values)
    matrix = values.new_zeros(2, 30, 9).scatter_add(2, neighbours, weights)

    def results(out):
        return out, *torch.autograd.grad(out.sin().sum(), values)

    actual = results(ops.gather_blend(values, neighbours, weights))
    torch.testing.assert_close(actual, results(matrix @ values))


@pytest.mark.parametrize("extras", [False, True])
def test_linear_is_the_matrix_product(device, extras):
    tensors = [torch.randn(2, 90, 700).mT[..., 5:], torch.randn(70, 170)[:, ::2]]
    tensors += [torch.randn(70), torch.randn(2, 700, 70)] * extras
    x, weight, *added = exact = [each.double().to(device).requires_grad_() for each in tensors]
    expected = x @ weight.T + sum(added)

    def actual():
        x, weight, bias, onto, *_ = (*(each.float() for each in exact), None, None)
        return ops.linear(x, weight, bias, onto=onto)

    def results(out):
        return out, *torch.autograd.grad(out.sin().sum(), exact)

    assert_close(results(actual()), results(expected), torch.float32)
    with torch.no_grad():
        assert_close([actual()], [expected], torch.float32)
