"""Every public operator, on arguments that are each mangled in turn, and then two at a time.

A call must be refused with `InputError` by kernel and twin alike, or give the same from both.
"""

import copy
import random
from contextlib import nullcontext
from itertools import combinations

import pytest
import torch
from helpers import clouds, scramble_norms
from torch import nn

from sggnets import InputError, ops
from sggnets.nn.edge_conv import EdgeConv

B, N, M, K, C, D = 2, 13, 9, 4, 5, 7


def floats(*shape):
    return torch.randn(shape)


def indices(*shape):
    return torch.randint(N, shape)


def norm(channels):
    return scramble_norms(nn.BatchNorm1d(channels)).eval()


def chain(edges, weight, bias, first, last_weight, last, pooling, slope, counts, **terms):
    layers = [ops.EdgeLayer(weight, bias, first), ops.EdgeLayer(last_weight, None, last, pooling)]
    return ops.edge_chain(edges, layers, slope, ops.PointTerms(**terms), counts)


def examples():
    """Valid keywords for each operator."""
    points, values, near = clouds(B, N, torch.float32), floats(B, N, C), indices(B, M, K)
    linear = {"x": values, "weight": floats(D, C), "bias": floats(D)}
    return {
        "ball_query": {"points": points, "radius": 0.3, "k": K, "queries": points[:, :M]},
        "centroid": {"points": points},
        "dense": linear | {"norm": norm(D), "slope": 0.2},
        "edge_chain": {
            "edges": floats(B, M, K, C),
            "weight": floats(D, C),
            "bias": floats(D),
            "first": norm(D),
            "last_weight": floats(3, D),
            "last": norm(3),
            "pooling": "max",
            "slope": 0.2,
            "counts": torch.full((B, M), K),
            "layer": 0,
            "neighbours": near,
            "others": floats(B, N, D),
            "own": floats(B, M, D),
        },
        "edge_descriptor": {"points": points, "neighbours": near, "centres": points[:, :M] + 1},
        "farthest_points": {"points": points, "count": M, "start": indices(B)},
        "gather": {"values": values, "indices": near},
        "gather_blend": {"values": values, "neighbours": near, "weights": floats(B, M, K)},
        "gather_reduce": {"values": values, "neighbours": near, "reduce": "max"},
        "knn": {"points": points, "k": K, "queries": points[:, :M], "exclude_self": True},
        "linear": linear | {"onto": floats(B, N, D)},
        "norm_pool": {"edges": floats(B, M, K, C), "norm": norm(C), "slope": 0.2, "keep": True},
        "spherical_descriptor": {"points": points, "k": K, "origin": floats(B, 1, 3)},
    }


def mangled_tensors(tensor):
    for dim, size in enumerate(tensor.shape):
        yield tensor.narrow(dim, 0, size - 1)
        yield tensor.narrow(dim, 0, 0)
        yield tensor.narrow(dim, 0, 1)
        yield torch.cat([tensor, tensor.narrow(dim, 0, 1)], dim)
        yield tensor.repeat_interleave(2, dim)[(slice(None),) * dim + (slice(None, None, 2),)]
    yield from (tensor[0], tensor[None], tensor[..., None], tensor.flatten()[0])
    yield from (tensor[:1].expand_as(tensor), tensor.to("meta"), tensor.numpy(), tensor.tolist())
    yield from (tensor.to(kind) for kind in (torch.bool, torch.int32, torch.complex64))
    if tensor.is_floating_point():
        yield tensor.double()
        return
    yield tensor.float()
    for value in (-1, N, 2**40, -(2**63)):
        changed = tensor.clone()
        changed.view(-1)[0] = value
        yield changed


def mangled_norms(layer):
    size = layer.num_features
    yield from (norm(size - 1), norm(size + 1), norm(size).double(), norm(size).to("meta"), None)
    for name in ("weight", "bias", "running_mean", "running_var"):
        changed = norm(size)
        getattr(changed, name).data = torch.ones(size - 1)
        yield changed
    yield from (nn.BatchNorm1d(size, affine=False), nn.BatchNorm1d(size, track_running_stats=False))


def mangled(value):
    if isinstance(value, torch.Tensor):
        return list(mangled_tensors(value))
    if isinstance(value, nn.Module):
        return list(mangled_norms(value))
    return [-1, 0, 1, 2, N, N + 1, 1.5, float("nan"), None, "mean"]


def outcome(name, arguments, backend, training):
    """The results, and in training the gradients of the floating-point arguments; or None."""
    arguments, leaves = dict(arguments), []
    for key, value in arguments.items():
        if isinstance(value, nn.Module):
            arguments[key] = copy.deepcopy(value).train(training)
        elif training and isinstance(value, torch.Tensor) and key in ("x", "values", "others"):
            arguments[key] = value.detach().requires_grad_(value.is_floating_point())
            leaves.append(arguments[key])
    with backend(), torch.set_grad_enabled(training):
        try:
            results = (chain if name == "edge_chain" else getattr(ops, name))(**arguments)
        except InputError:
            return None
        results = list(results) if isinstance(results, tuple) else [results]
        if leaves and results[0].requires_grad:
            results += torch.autograd.grad(results[0].sin().sum(), leaves)
    return [each.detach().flatten() for each in results if not each.is_meta]


def test_every_operator_has_an_example():
    assert {name for name in ops.__all__ if name.islower() and "use_" not in name} == {*examples()}


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("name", list(examples()))
def test_mangled_arguments_are_refused_or_right(name, training):
    valid, draw = examples()[name], random.Random(0)
    assert outcome(name, valid, nullcontext, training) is not None
    options = {key: mangled(value) for key, value in valid.items()}
    changes = [{key: value} for key in options for value in options[key]]
    for pair in combinations(options, 2):
        changes += [{key: draw.choice(options[key]) for key in pair} for _ in range(4)]
    for change in changes:
        kernel, twin = (
            outcome(name, valid | change, backend, training)
            for backend in (nullcontext, ops.use_twins)
        )
        assert (kernel is None) == (twin is None), change
        if kernel is not None:
            torch.testing.assert_close(kernel, twin, rtol=1e-3, atol=1e-3, msg=str(change))


@pytest.mark.parametrize("index", [-1, N])
@pytest.mark.parametrize("name", ["gather", "gather_blend", "gather_reduce", "edge_descriptor"])
def test_an_index_never_reaches_another_cloud(device, name, index):
    if device != "cpu":
        pytest.skip("a GPU does not report values to the host")
    arguments = examples()[name]
    arguments["indices" if name == "gather" else "neighbours"][int(index < 0), 0, 0] = index
    with pytest.raises(InputError, match=f"from 0 to {N - 1}"):
        getattr(ops, name)(**arguments)


@pytest.mark.parametrize("index", [-1, N])
def test_nor_does_it_in_a_graph(index):
    compiled = torch.compile(ops.gather, backend="eager", fullgraph=True)
    with pytest.raises(RuntimeError, match="out of bounds"):
        compiled(floats(3, N, C), torch.tensor([[0], [index], [0]]))


def test_the_checks_let_vmap_through():
    values, near = floats(3, B, N, C), indices(3, B, M)
    expected = torch.stack([*map(ops.gather, values, near)])
    assert torch.equal(torch.vmap(ops.gather)(values, near), expected)


@pytest.mark.parametrize("widths", [[C, D], [C, D, D]])
def test_edge_conv_refuses_what_does_not_fit(widths):
    conv, x, near = EdgeConv(widths), floats(B, N, C), indices(B, N, K)
    for arguments in ((x[:1], near), (x, near[:, 1:]), (x[..., 1:], near), (x, near - N)):
        with pytest.raises(InputError):
            conv(*arguments)
