"""Layers that are hooked, replaced or parametrised are called, in every network."""

import copy
from contextlib import ExitStack

import pytest
import torch
from helpers import clouds, scramble_norms
from torch import nn
from torch.nn.modules import module as all_modules
from torch.nn.utils import parametrizations, parametrize, prune
from torch.utils.hooks import RemovableHandle

from sggnets import create_model, list_models, ops
from sggnets.names import TASKS
from sggnets.nn import SGGConv
from sggnets.nn.edge_conv import EdgeConv
from sggnets.nn.layers import Chain, Dense, Linear, pool_edges, pool_rows

# Each has its plain form's code, and the last is `sggnet` with other sizes.
NAMES = [name for name in list_models()[:-1] if name.startswith("sgg")]


class Wrapped(nn.Module):
    """Hides all of a module but its call, as adapters do."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, *inputs):
        return self.inner(*inputs)


def replace(network, kind, make):
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, kind):
                setattr(parent, name, make(child))


def results(network, batch=3):
    """Outputs in training, the gradients and statistics that it leaves, and outputs after it."""
    torch.manual_seed(1)
    inputs = clouds(batch, 32), torch.rand(batch, 32, 1), torch.arange(batch)
    logits = network.train()(*inputs)
    gradients = torch.autograd.grad(logits.sin().mean(), list(network.parameters()))
    with torch.no_grad():
        return [logits, *gradients, *network.buffers(), network.eval()(*inputs)]


def watch(modules, called):
    for module in modules:
        module.register_forward_hook(lambda module, *_: called.add(module))


def network_of(name, task):
    return scramble_norms(create_model(name, 4, task=task, num_features=1)).double()


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", NAMES)
def test_every_hook_fires_and_changes_nothing(name, task):
    network, called = network_of(name, task), set()
    expected = results(copy.deepcopy(network))
    # A backbone's pose is for `invariant`, and a list cannot be called.
    unused = getattr(network, "pose", None)
    modules = {m for m in network.modules() if m is not unused and not isinstance(m, nn.ModuleList)}
    watch(modules, called)
    torch.testing.assert_close(results(network), expected, rtol=1e-5, atol=1e-6)
    assert called == modules


@pytest.mark.parametrize("task", TASKS[:2])
@pytest.mark.parametrize("name", NAMES)
def test_a_hook_on_one_kind_of_module_is_enough(name, task):
    network = network_of(name, task).eval().requires_grad_(False)
    inputs = clouds(1, 32), torch.rand(1, 32, 1)
    expected, called = network(*inputs), []
    for kind in (Linear, nn.BatchNorm1d, Dense, Chain, SGGConv):
        modules = {module for module in network.modules() if isinstance(module, kind)}
        with ExitStack() as hooks:
            for module in modules:
                hooks.enter_context(module.register_forward_pre_hook(lambda m, _: called.append(m)))
            called.clear()
            torch.testing.assert_close(network(*inputs), expected)
        assert set(called) == modules


@pytest.mark.parametrize("task", TASKS[:2])
@pytest.mark.parametrize("name", NAMES)
def test_any_layer_can_be_wrapped(name, task):
    network = network_of(name, task).eval().requires_grad_(False)
    inputs = clouds(1, 32), torch.rand(1, 32, 1)
    expected = network(*inputs)
    for kind in (Linear, nn.BatchNorm1d, Dense, Chain, SGGConv):
        replace(network, kind, Wrapped)
        torch.testing.assert_close(network(*inputs), expected)
        replace(network, Wrapped, lambda wrapped: wrapped.inner)


class Doubled(Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class Squared(nn.Module):
    def forward(self, weight):
        return weight * weight


def pruned(layer):
    prune.l1_unstructured(layer.linear, "weight", 0.5)
    layer.linear.weight_orig.data *= 3  # As a step of training would; only a call updates `weight`.


CHANGES = {
    "forward hook": lambda layer: layer.linear.register_forward_hook(lambda m, _, y: y.sin()),
    "pre-hook": lambda layer: layer.norm.register_forward_pre_hook(lambda m, x: x[0].sin()),
    "backward hook": lambda layer: layer.norm.register_full_backward_hook(
        lambda m, grads, _: (2 * grads[0],)
    ),
    "backward pre-hook": lambda layer: layer.linear.register_full_backward_pre_hook(
        lambda m, grads: (2 * grads[0],)
    ),
    "global hook": lambda layer: all_modules.register_module_forward_hook(
        lambda m, _, y: y.sin() if isinstance(m, Linear) else None
    ),
    "patched forward": lambda layer: setattr(layer.norm, "forward", torch.sin),
    "subclass": lambda layer: setattr(layer, "linear", Doubled(6, 8).double()),
    "pruned": pruned,
    "parametrised": lambda layer: parametrize.register_parametrization(
        layer.norm, "weight", Squared()
    ),
    "weight norm": lambda layer: parametrizations.weight_norm(layer.linear),
    "SyncBatchNorm": lambda layer: nn.SyncBatchNorm.convert_sync_batchnorm(layer),
    "GroupNorm": lambda layer: setattr(layer, "norm", nn.GroupNorm(2, 8).double()),
    "Identity": lambda layer: setattr(layer, "norm", nn.Identity()),
    "no statistics": lambda layer: setattr(
        layer, "norm", nn.BatchNorm1d(8, affine=False, track_running_stats=False)
    ),
}


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_has_its_effect(change, training):
    conv = scramble_norms(EdgeConv([3, 8])).double()
    layer, x = conv.chain[0], clouds(2, 20).requires_grad_()
    neighbours = ops.knn(x, 4)
    own = x[:, :, None].expand(-1, -1, 4, -1)
    edges = torch.cat([ops.gather(x, neighbours) - own, own], dim=3)

    def with_gradient(out):
        return out, *torch.autograd.grad(out.sin().sum(), x, retain_graph=True)

    with ExitStack() as hooks:
        if isinstance(handle := CHANGES[change](layer), RemovableHandle):
            hooks.enter_context(handle)
        conv.train(training)
        outputs = conv(x, neighbours), pool_edges([conv.chain], edges), pool_rows(layer, edges)
        rows = layer.norm(layer.linear(edges).flatten(0, 2)).view(2, 20, 4, 8)
        expected = with_gradient(nn.functional.leaky_relu(rows, 0.2).max(2).values)
        for out in (*outputs, layer(edges).max(2).values):
            torch.testing.assert_close(with_gradient(out), expected)


def test_synchronised_norms_train_on_a_batch_of_one():
    network = network_of("sgg-dgcnn", TASKS[0])
    synchronised = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(network))
    torch.testing.assert_close(results(synchronised, 1), results(network, 1), rtol=1e-5, atol=1e-6)
