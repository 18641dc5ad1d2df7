"""PyG's ways of calling a network, with clouds of unequal size."""

import pytest
import torch
from torch import nn
from torch_geometric.data import Batch, Data

from sggnets import InputError, attach, make_invariant
from sggnets.nn import CanonicalPose, SGGOptions
from sggnets.testing import assert_rotation_invariant


class Thin(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 8)

    def forward(self, pos, batch):
        kept = torch.arange(len(pos)).flip(0)[::2]
        return self.layer(pos[kept]), pos[kept], batch[kept]


class TakesTensors(nn.Module):
    def __init__(self):
        super().__init__()
        self.thin = Thin()

    def forward(self, pos, batch):
        return self.thin(pos, batch)[0]


class TakesFeatures(TakesTensors):
    def forward(self, x, pos, batch):
        return super().forward(pos, batch) * x.prod(1).mean()


class TakesData(TakesTensors):
    def forward(self, data):
        return super().forward(data.pos, data.batch)


def ragged(*sizes):
    return Batch.from_data_list(
        [Data(pos=torch.rand(size, 3).double() + size, y=torch.tensor([1])) for size in sizes]
    )


CALLS = {
    TakesData: lambda data: (data,),
    TakesTensors: lambda data: (data.pos, data.batch),
    TakesFeatures: lambda data: (torch.ones_like(data.pos), data.pos, data.batch),
}


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (TakesData, SGGOptions()),
        (TakesTensors, SGGOptions(k=4, aggregation="sum", components=("phi", "d"))),
        (TakesFeatures, SGGOptions(as_printed=True, printed_pairing="distance", depth=2)),
    ],
)
def test_each_cloud_gets_the_features_that_it_would_get_alone(kind, options):
    network, data = kind().double().eval(), ragged(90, 12, 70)
    plugged = attach(network, "thin", CALLS[kind](ragged(64, 64)), width=2, options=options)
    arguments = CALLS[kind](data)
    assert torch.equal(plugged(*arguments), network(*arguments))

    (tap,) = plugged.taps
    nn.init.normal_(tap.projection.weight)
    added = plugged(*arguments) - network(*arguments)
    _, pos, batch = network.thin(data.pos, data.batch)
    for cloud in range(3):
        origin = data.pos[data.batch == cloud].mean(0).view(1, 1, 3)
        expected = tap.projection(tap.sgg(pos[batch == cloud][None], origin))[0]
        torch.testing.assert_close(added[batch == cloud], expected)

    assert_rotation_invariant(make_invariant(plugged), *arguments)
    with pytest.raises(AssertionError, match="moved the output"):
        assert_rotation_invariant(plugged, *arguments)


def test_it_trains_with_a_lone_point_and_takes_keywords():
    data = ragged(50, 2, 40)
    plugged = attach(TakesTensors().double(), "thin", (data.pos, data.batch), width=2)
    make_invariant(plugged)(batch=data.batch, pos=data.pos).square().sum().backward()
    assert all(weight.grad.isfinite().all() for weight in plugged.parameters())
    assert plugged.taps[0].projection.weight.grad.any()


def test_data_is_posed_cloud_by_cloud_with_its_normals_and_their_copies():
    data = ragged(50, 30)
    data.normal, colour = torch.randn(80, 3).double(), torch.rand(80, 1).double()
    data.x = torch.cat([colour, data.pos, data.normal], 1)
    before = data.clone()
    posed = make_invariant(nn.Identity().eval())(data)
    for cloud in range(2):
        rows = data.batch == cloud
        pos, normal = CanonicalPose(normals=True).eval()(
            data.pos[None, rows], data.normal[None, rows]
        )
        torch.testing.assert_close(posed.pos[rows], pos[0])
        torch.testing.assert_close(posed.normal[rows], normal[0])
    assert torch.equal(posed.x, torch.cat([colour, posed.pos, posed.normal], 1))
    torch.testing.assert_close(data.to_dict(), before.to_dict())


class Unnamed(nn.Module):
    def forward(self, a, b, c=None):
        return a


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.rand(9, 3), torch.rand(9, 3), torch.zeros(9).long()), "under the name pos"),
        ((torch.rand(9, 3), torch.tensor([4, 9])), "named batch"),
        ((torch.rand(9, 3), torch.arange(9) % 2), "named batch"),
    ],
)
def test_unclear_calls_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        make_invariant(Unnamed())(*arguments)
