"""The Triton kernels against their twins: on a GPU if there is one, else in the interpreter."""

import os
import subprocess
import sys

import pytest
import torch
from helpers import clouds, degenerate_clouds, lattice

from sggnets import ops

triton = pytest.importorskip("triton")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture
def both(monkeypatch):
    """A call's results with Triton and with the twins, having seen that a kernel did run."""
    from sggnets.ops.triton import descriptor, gather, launch, search

    if DEVICE == "cpu" and triton.__version__.startswith("3.6"):
        pytest.skip("this Triton's interpreter cannot run a loop under NumPy 2.4")
    launched = []

    def record(*arguments, **constants):
        launched.append(launch.launch(*arguments, **constants))

    for module in (descriptor, gather, search):
        monkeypatch.setattr(module, "launch", record)

    def run(call):
        launched.clear()
        with ops.use_triton():
            actual = call()
        assert launched
        with ops.use_twins():
            return actual, call()

    return run


def hard_clouds(size):
    """One in general position, one full of ties, and one with values that are not finite."""
    points = torch.cat([clouds(1, size, torch.float32), lattice(1, size), torch.randn(1, size, 3)])
    points[2, ::4], points[2, 1::9, 0] = torch.nan, torch.inf
    return points.to(DEVICE)


@pytest.mark.parametrize(
    ("size", "count", "k", "exclude_self"),
    [(2, 2, 1, True), (9, 33, 3, False), (70, 3, 20, True), (70, 2, 40, False)],
)
def test_knn(both, size, count, k, exclude_self):
    points = hard_clouds(size)
    queries = points.repeat(1, 4, 1)[:, :count]
    assert torch.equal(*both(lambda: ops.knn(points, k, queries, exclude_self=exclude_self)))


@pytest.mark.parametrize(("radius", "k"), [(0.0, 2), (1.0, 8), (9.0, 140)])
def test_ball_query(both, radius, k):
    points, queries = hard_clouds(150), 2 * hard_clouds(11)
    assert torch.equal(*both(lambda: ops.ball_query(points, radius, k, queries)))


@pytest.mark.parametrize("size", [1, 45])
def test_farthest_points(both, size):
    points, start = hard_clouds(size), torch.randint(size, (3,), device=DEVICE)
    assert torch.equal(*both(lambda: ops.farthest_points(points, size, start)))


@pytest.mark.parametrize("name", degenerate_clouds())
@pytest.mark.parametrize("k", [1, 12])
def test_descriptor(both, name, k):
    points = degenerate_clouds()[name].float().to(DEVICE)
    points = torch.stack([points, 3 * points.flip(0)])
    centres, neighbours = (
        (points - points.mean(1, True))[:, :21],
        ops.knn(points, k + 1)[:, :21, 1:],
    )
    results = both(lambda: ops.edge_descriptor(points, neighbours, centres))
    torch.testing.assert_close(*results, rtol=0, atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("reduce", ["max", "sum"])
@pytest.mark.parametrize("channels", [1, 70])
def test_gather_reduce_and_its_gradient(both, dtype, reduce, channels):
    values = lattice(3, 23, channels).to(DEVICE, dtype).requires_grad_()
    neighbours = torch.randint(23, (3, 11, 5), device=DEVICE)
    grad = lattice(3, 11, channels).to(values)

    def results():
        out = ops.gather_reduce(values, neighbours, reduce)
        return out, *torch.autograd.grad(out, values, grad)

    torch.testing.assert_close(*both(results), rtol=0, atol=0)


COMPILE = """
import inspect, sys, torch, triton
from triton.backends.compiler import GPUTarget
from sggnets.ops.triton import descriptor, gather, search

TYPES = {torch.float32: "*fp32", torch.bfloat16: "*bf16", torch.int32: "*i32", torch.int64: "*i64"}

def compile_only(kernel, programs, *arguments, **options):
    signature, constants = {}, {}
    for (name, parameter), value in zip(inspect.signature(kernel.fn).parameters.items(), arguments):
        if parameter.annotation is triton.language.constexpr:
            signature[name], constants[name] = "constexpr", value
        else:
            signature[name] = {int: "i32", float: "fp32"}.get(type(value)) or TYPES[value.dtype]
    source = triton.compiler.ASTSource(kernel, signature, constants)
    target = GPUTarget("cuda", int(sys.argv[1]), 32)
    assert triton.compile(source, target, options | {"enable_fp_fusion": False}).asm["cubin"]
    print(kernel.__name__)

descriptor.launch = gather.launch = search.launch = compile_only
points, values = torch.empty(2, 1024, 3), torch.empty(2, 1024, 64, dtype=torch.bfloat16)
neighbours = search.knn(points, 30, points, True)
descriptor.describe_edges(points, neighbours, points, torch.empty(2))
search.ball_query(points, 0.2, 32, points)
search.farthest_points(points, 512, torch.empty(2, dtype=torch.int64))
for largest in (False, True):
    out, sources = gather.gather_reduce(values, neighbours, largest)
    gather.gather_reduce_backward(out, sources, values.float(), largest)
"""


@pytest.mark.parametrize("architecture", ["80", "90"])
def test_every_kernel_compiles(architecture, tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output(
        [sys.executable, "-c", COMPILE, architecture], env=environment
    )
    assert len(printed.split()) == 8
