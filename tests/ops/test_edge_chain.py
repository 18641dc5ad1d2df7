import copy

import pytest
import torch
import torch.nn.functional as F
from helpers import scramble_norms

from sggnets import ops
from sggnets.nn.layers import Chain

# The widths; the layer that the point terms join; which layers pool; K.
CHAINS = [
    ([3, 5, 37], None, [1], 7),
    ([0, 16, 96], 0, [1], 20),
    ([8, 32, 64, 70], 2, [2], 9),
    ([25, 130], 0, [0], 130),
    ([3, 4, 4, 80, 17], 1, [0, 2, 3], 30),
    ([6, 9], None, [0], 1),
]


def directly(edges, chain, joined, pooled, neighbours, others, own):
    outputs = []
    for number, layer in enumerate(chain):
        edges = F.linear(edges, layer.linear.weight, layer.linear.bias)
        if number == joined:
            edges = edges + torch.stack([*map(torch.Tensor.__getitem__, others, neighbours)])
            edges = edges + own[:, :, None]
        edges = F.leaky_relu(layer.norm(edges.flatten(0, 2)), 0.2).view(edges.shape)
        outputs += [edges.max(2).values] * (number in pooled)
    return torch.cat(outputs, 2)


@pytest.mark.filterwarnings("ignore:Initializing zero-element")
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize("mode", ["training", "padded", "frozen", "inference"])
@pytest.mark.parametrize(("widths", "joined", "pooled", "k"), CHAINS)
@pytest.mark.parametrize("has_own", [True, False])
def test_equals_the_layers_one_by_one(device, dtype, mode, widths, joined, pooled, k, has_own):
    exact = scramble_norms(Chain(widths, bias=k % 2 == 1)).to(device).double()
    exact.train(mode in ("training", "padded"))
    chain, width = copy.deepcopy(exact).to(dtype), widths[1 + (joined or 0)]
    edges, neighbours = torch.randn(3, 21, k, widths[0]) + 1, torch.randint(50, (3, 21, k))
    counts = torch.randint(1, k + 1, (3, 21)) if mode in ("padded", "inference") else None
    if counts is not None:
        real = torch.arange(k) < counts[..., None]
        edges = edges.where(real[..., None], edges[:, :, :1])
        neighbours, counts = neighbours.where(real, neighbours[..., :1]), counts.to(device)
    inputs = [edges, torch.randn(3, 50, width), torch.randn(3, 21, width)]
    edges, others, own = inputs = [each.to(device).double() for each in inputs]
    own *= has_own
    wanted = [edges] * (counts is None and widths[0] > 0)
    wanted += [others, own][: 1 + has_own] * (joined is not None)
    neighbours, wanted = neighbours.to(device), [each.requires_grad_() for each in wanted]

    def results(out, module):
        if mode == "inference":
            return [out]
        weights = [weight for weight in module.parameters() if weight.numel()]
        grads = torch.autograd.grad(out.sin().sum(), [*wanted, *weights])
        return [out, *grads, *module.buffers()]

    layers = [layer.on_edges("max" if n in pooled else None) for n, layer in enumerate(chain)]
    terms = ops.PointTerms(joined, neighbours, others.to(dtype), own.to(dtype) if has_own else None)
    with torch.set_grad_enabled(mode != "inference"):
        out = ops.edge_chain(
            edges.to(dtype), layers, 0.2, None if joined is None else terms, counts
        )
    expected = results(directly(edges, exact, joined, pooled, neighbours, others, own), exact)
    tolerance = 1e-9 if dtype == torch.float64 else 1e-3
    for a, b in zip(results(out, chain), expected, strict=True):
        assert (a - b).abs().max() <= tolerance * (1 + b.abs().max())


@pytest.mark.parametrize("threads", [2, 3, 8])
@pytest.mark.parametrize("joined", [0, 1])
def test_threads_split_a_cloud_without_changing_the_gradients(threads, joined):
    chain, edges = Chain([3, 64, 64]).double(), torch.randn(2, 301, 16, 3).double()
    others = torch.randn(2, 40, 64).double().requires_grad_()
    terms = ops.PointTerms(joined, torch.randint(40, (2, 301, 16)), others)

    def gradients(threads):
        torch.set_num_threads(threads)
        out = ops.edge_chain(edges, [chain[0].on_edges(), chain[1].on_edges("max")], terms=terms)
        return torch.autograd.grad(out.sin().sum(), [others, *chain.parameters()])

    before = torch.get_num_threads()
    try:
        torch.testing.assert_close(gradients(threads), gradients(1))
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("gradients", [False, True])
def test_nan_is_not_hidden_by_the_maximum(device, gradients):
    edges, layer = torch.randn(1, 2, 5, 3, device=device), Chain([3, 4]).to(device).eval()[0]
    edges[0, 1, 2] = torch.nan
    with torch.set_grad_enabled(gradients):
        out = ops.edge_chain(edges, [layer.on_edges("max")])
    assert out[0].isnan().tolist() == [[False] * 4, [True] * 4]


def test_what_does_not_fit_is_refused():
    edges, layers = torch.randn(1, 2, 5, 3), [Chain([3, 4])[0].on_edges("max")]
    terms = ops.PointTerms(0, torch.full((1, 2, 5), 6), torch.randn(1, 7, 4))
    with pytest.raises(ValueError, match=r"weight must be .* \[C, 2\]"):
        ops.edge_chain(edges[..., :2], layers)
    with pytest.raises(ValueError, match=r"others must be .* \[1, N, 4\]"):
        ops.edge_chain(edges, layers, terms=terms._replace(others=torch.randn(1, 7, 3)))
    with pytest.raises(ValueError, match="from 0 to 6"):
        ops.edge_chain(edges, layers, terms=terms._replace(neighbours=-terms.neighbours))
