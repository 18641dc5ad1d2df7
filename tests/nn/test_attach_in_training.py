"""Attached networks under PyTorch's ways of running a module."""

import copy
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
import torch
from torch import distributed, nn
from torch.utils.checkpoint import checkpoint

from examples.attach_to_subsampling import Pyramid
from sggnets import attach, make_invariant
from sggnets.nn import SGGOptions


def live(network, after, example):
    """Attached, with projections that are not zero."""
    plugged = attach(network, after, example, width=2, options=SGGOptions(k=4))
    for tap in plugged.taps:
        nn.init.normal_(tap.projection.weight)
    return plugged


class Thinning(nn.Module):
    """No module sees the points that `stage` works on."""

    def __init__(self):
        super().__init__()
        self.embed, self.stage, self.head = nn.Linear(3, 8), nn.Linear(8, 8), nn.Linear(8, 2)
        self.reentrant, self.meeting = None, None

    def forward(self, points):
        kept = points[..., :1].topk(16, dim=1).indices
        centres = points.gather(1, kept.expand(-1, -1, 3))
        x = self.embed(points).gather(1, kept.expand(-1, -1, 8)) + centres.sum(2, keepdim=True)
        if self.meeting is not None:
            self.meeting.wait()
        if self.reentrant is None:
            x = self.block(x)
        else:
            x = checkpoint(self.block, x, use_reentrant=self.reentrant)
        return self.head(x.amax(1))

    def block(self, x):
        return self.stage(x).tanh()


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpoints_give_the_same_gradients_for_two_calls_and_one_backward(reentrant):
    network, batches = Thinning(), torch.rand(2, 3, 40, 3)
    network.reentrant = reentrant
    plugged = live(network, ["embed", "stage"], batches[0])
    plain = copy.deepcopy(plugged)
    plain.network.reentrant = None
    for each in (plugged, plain):
        (each(batches[0]) * each(batches[1]) + each.network(batches[0])).sum().backward()
    for actual, expected in zip(plugged.parameters(), plain.parameters(), strict=True):
        assert expected.grad.any()
        torch.testing.assert_close(actual.grad, expected.grad)


def test_threads_replicas_and_the_bare_network_do_not_disturb_each_other():
    batches = torch.rand(4, 2, 40, 3)
    plugged = live(Thinning().eval(), ["embed", "stage"], batches[0])
    # As DataParallel's: shallow copies, which share their dictionaries of hooks.
    replica = copy.copy(plugged)
    modules = [plugged, plugged, replica, plugged.network]
    expected = [module(points) for module, points in zip(modules, batches, strict=True)]
    plugged.network.meeting = Barrier(4, timeout=60)
    with ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(lambda module, points: module(points), modules, batches))
    torch.testing.assert_close(actual, expected)


def test_ddp_finds_no_unused_parameter_under_autocast(tmp_path):
    points = torch.rand(2, 40, 3)
    network = make_invariant(attach(Thinning(), ["embed", "stage"], points, width=2))
    distributed.init_process_group("gloo", (tmp_path / "store").as_uri(), rank=0, world_size=1)
    try:
        parallel = nn.parallel.DistributedDataParallel(network)
        for _ in range(2):  # It complains in the step after.
            with torch.autocast("cpu", torch.bfloat16):
                parallel(points).sum().backward()
    finally:
        distributed.destroy_process_group()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())
    assert all(tap.projection.weight.grad.any() for tap in network.network.taps)


def test_it_compiles_as_one_graph():
    points = torch.rand(2, 40, 3)
    plugged = live(Thinning().eval(), "stage", points)
    whole = torch.__version__ >= "2.13"  # Earlier compilers cannot read a module's attributes.
    compiled = torch.compile(plugged, backend="eager", fullgraph=whole)
    torch.testing.assert_close(compiled(points), plugged(points))
    with torch.compiler.set_stance("fail_on_recompile" if whole else "default"):
        torch.testing.assert_close(compiled(2 * points), plugged(2 * points))


def test_it_exports_for_any_batch_and_size():
    network = make_invariant(live(Pyramid(3), ["stage1", "stage2"], torch.rand(2, 128, 3)))
    network = network.double().eval()
    shapes = {"points": {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}}
    program = torch.export.export(network, (torch.rand(2, 128, 3).double(),), dynamic_shapes=shapes)
    points = torch.rand(3, 201, 3).double()
    torch.testing.assert_close(program.module()(points), network(points))
