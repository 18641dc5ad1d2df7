import copy
import pickle
import random
import runpy
import threading
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import clouds
from torch import nn
from torch.nn.utils import parametrizations, prune

from examples.attach_to_subsampling import Pyramid
from sggnets import InputError, attach, ops


@pytest.mark.parametrize("name", ["attach_to_pyg", "attach_to_subsampling"])
def test_the_examples_check_themselves(name, capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"), run_name="__main__")
    assert capsys.readouterr().out


class Stage(nn.Module):
    """Keeps the last 16 points, with as many channels, so that the shape shows no layout."""

    def __init__(self, style):
        super().__init__()
        self.style = style
        self.layer = nn.Conv1d(3, 16, 1) if style == "convolution" else nn.Linear(3, 16)

    def forward(self, points):
        kept = points[:, -16:]
        if self.style == "convolution":
            return kept.mT, self.layer(kept.mT)
        x = self.layer(kept)
        return {
            "alone": x,
            "transposed": x.mT,
            "flat": x.flatten(0, 1),
            "dict": {"x": x, "normals": torch.ones_like(kept), "pos": kept},
        }[self.style]


@pytest.mark.parametrize("style", ["alone", "transposed", "flat", "dict", "convolution"])
def test_features_land_on_their_own_points(style):
    network, points = nn.Sequential(Stage(style)).double().eval(), clouds(2, 40)
    plugged = attach(network, "0", clouds(3, 50))

    def features(module):
        x = module(points)
        x = x["x"] if style == "dict" else x[1] if style == "convolution" else x
        return (x.mT if style in ("transposed", "convolution") else x).reshape(2, 16, 16)

    assert torch.equal(features(plugged), features(network))
    (tap,) = plugged.taps
    nn.init.normal_(tap.projection.weight)
    expected = tap.projection(tap.sgg(points[:, -16:], points.mean(1, keepdim=True)))
    torch.testing.assert_close(features(plugged) - features(network), expected)


def test_channels_first_input_and_untouched_statistics():
    network, points = nn.Sequential(nn.Conv1d(3, 8, 1), nn.BatchNorm1d(8)), torch.rand(2, 3, 40)
    before = copy.deepcopy(network.state_dict())
    plugged = attach(network, ["1"], points)
    torch.testing.assert_close(network.state_dict(), before)
    assert plugged.training
    assert torch.equal(plugged(points), network(points))


def test_it_saves_loads_and_copies(tmp_path):
    points = clouds(2, 256, torch.float32)
    plugged, fresh = (attach(Pyramid(3), ["stage1", "stage2"], points).eval() for _ in range(2))
    for tap in plugged.taps:
        nn.init.normal_(tap.projection.weight)
    safetensors.torch.save_model(plugged, tmp_path / "weights")
    safetensors.torch.load_model(fresh, tmp_path / "weights")
    assert not torch.equal(plugged(points), plugged.network(points))
    assert torch.equal(fresh(points), plugged(points))
    assert torch.equal(copy.deepcopy(plugged)(points), plugged(points))
    assert torch.equal(pickle.loads(pickle.dumps(plugged))(points), plugged(points))
    assert {"network.stage1.conv.weight", "taps.1.projection.weight"} <= set(plugged.state_dict())
    assert "taps.0.sgg.convs.3.chain.0.norm.running_var" in plugged.state_dict()


class Host(nn.Module):
    """One layer, `stage`, with any code around it. `body` returns the stage's output."""

    def __init__(self, stage, body):
        super().__init__()
        self.stage, self.body = stage, body

    def forward(self, *args):
        return self.body(self.stage, *args)


def assert_lands(network, example, points, own, /, spread=lambda x: x, origin=None, **keywords):
    """Attached with `example`, it adds to its output the features of the points `own`."""
    plugged = attach(network.double().eval(), "stage", example, width=2, **keywords)
    assert torch.equal(plugged(points), network(points))
    (tap,) = plugged.taps
    nn.init.normal_(tap.projection.weight)
    origin = points.mean(1, keepdim=True) if origin is None else origin
    expected = spread(tap.projection(tap.sgg(own, origin)))
    added = plugged(points) - network(points)
    torch.testing.assert_close(added, expected.expand_as(added))
    return plugged


def by_axis(points, axis=0):
    return ops.gather(points, points[..., axis].argsort(1))


def test_square_features_of_a_layer_that_does_not_show_their_layout():
    mix, points = torch.randn(3, 32).double(), clouds(2, 32)
    last = Host(nn.Tanh(), lambda stage, p: stage(p @ mix))
    first = Host(nn.Tanh(), lambda stage, p: stage((p @ mix).mT))
    assert_lands(last, points, points, points)
    plugged = assert_lands(first, points, points, points, lambda x: x.mT)
    assert "after stage: output in layout BCN, 32 channels, points from the input" in str(plugged)


REORDERINGS = {"flip": lambda p: p.flip(1), "roll": lambda p: p.roll(1, 1), "sort": by_axis}


@pytest.mark.parametrize("name", REORDERINGS)
def test_a_stage_that_reorders_all_its_points(name):
    reorder, points = REORDERINGS[name], clouds(3, 50)
    inner = Host(nn.Linear(3, 8), lambda layer, p: layer(reorder(p)))
    # An example that is in order already must not hide the sorting.
    assert_lands(
        Host(inner, lambda stage, p: stage(p)), by_axis(clouds(2, 40)), points, reorder(points)
    )


def test_of_two_orders_the_one_that_the_features_have_is_taken():
    def body(stage, p):
        x = stage.stage(by_axis(p, 0))
        return stage(x, by_axis(p, 1))

    points = clouds(2, 40)
    network = Host(Host(nn.Linear(3, 8), lambda _, x, other: x.tanh()), body)
    assert_lands(network, points, points, by_axis(points, 0))


@pytest.mark.parametrize(
    "reorder", [lambda x: x.flip(1), lambda x: torch.cat([x[:, :30], x[:, 30:].flip(1)], 1)]
)
def test_features_reordered_without_their_points_are_refused_until_those_are_named(reorder):
    inner, points = Host(nn.Linear(3, 8), lambda layer, p: reorder(layer(p))), clouds(2, 40)
    network = Host(inner, lambda stage, p: stage(p)).double()
    with pytest.raises(InputError, match="could not be verified; name them with `points`"):
        attach(network, "stage", points)
    assert_lands(network, points, points, reorder(points), points=lambda p, *_: reorder(p))


def test_a_stage_that_shuffles_only_in_training_is_refused():
    def body(layer, p):
        return layer(p)[:, torch.randperm(40)] if layer.training else layer(p)

    with pytest.raises(InputError, match="`points`"):
        attach(
            Host(Host(nn.Linear(3, 8), body), lambda stage, p: stage(p)),
            "stage",
            torch.rand(2, 40, 3),
        )


def test_points_that_the_network_has_moved():
    def thinned(p):
        return 2 * (p - p.mean(1, keepdim=True))[:, ::2]

    network, points = Host(nn.Linear(3, 8), lambda stage, p: stage(thinned(p))), clouds(2, 64)
    own = thinned(points)
    assert_lands(network, points, points, own, origin=own.mean(1, keepdim=True))


def test_pooling_that_passes_over_the_centre():
    def pooled(layer, p):
        return ops.gather(layer(p), ops.knn(p, 16, p[:, ::2])).amax(2)

    network, points = (
        Host(Host(nn.Linear(3, 16), pooled), lambda stage, p: stage(p)),
        clouds(2, 128),
    )
    assert_lands(network, points, points, points[:, ::2])


@pytest.mark.parametrize("batch_first", [True, False])
def test_attention_gets_the_features_and_its_map_does_not(batch_first):
    mix, points = torch.randn(3, 8).double(), clouds(2, 40)

    def turn(x):
        return x if batch_first else x.transpose(0, 1)

    def body(stage, p):
        return stage(*[turn(p @ mix)] * 3)[0]

    network = Host(nn.MultiheadAttention(8, 2, batch_first=batch_first), body)
    assert_lands(network, points, points, points, turn)
    with pytest.raises(InputError, match=r"no gradient comes back to stage's output\[1\]"):
        attach(network, "stage", points, output=1)


def test_a_layer_inside_a_fused_transformer_keeps_its_plugin_in_inference():
    network = nn.Sequential(nn.Linear(3, 8), nn.TransformerEncoderLayer(8, 2, 8, batch_first=True))
    points = torch.rand(2, 40, 3)
    plugged = attach(network.eval(), "1.self_attn", points, width=2)
    nn.init.normal_(plugged.taps[0].projection.weight)
    expected = plugged(points)
    with torch.no_grad():
        torch.testing.assert_close(plugged(points), expected)
        assert not torch.allclose(network(points), expected, atol=0.01)


@pytest.mark.parametrize("order", [(0, 3, 1, 2), (0, 3, 2, 1), (0, 1, 2, 3), (0, 1, 3, 2)])
def test_edge_tensors(order):
    def edges(layer, p):
        return layer(ops.gather(p, ops.knn(p, 5)) - p[:, :, None]).permute(order)

    network, points = Host(Host(nn.Linear(3, 8), edges), lambda stage, p: stage(p)), clouds(3, 50)
    assert_lands(network, clouds(2, 40), points, points, lambda x: x[:, :, None].permute(order))


def test_what_the_user_names_is_used():
    inner = Host(
        nn.Linear(3, 32), lambda layer, p: {"a": layer(p), "b": layer(p.detach().round()).mT}
    )
    network, points = Host(inner, lambda stage, p: stage(p)["b"]), clouds(2, 32)
    keywords = {"output": {"stage": "b"}, "layout": "BCN", "points": "input"}
    assert_lands(network, points, points, points, lambda x: x.mT, **keywords)


def test_a_layer_that_runs_twice_uses_the_points_of_each_call():
    network = Host(nn.Linear(3, 8), lambda stage, p: torch.cat([stage(p), stage(p[:, ::2])], 1))
    points = clouds(2, 64)
    plugged = attach(network.double().eval(), "stage", points)
    (tap,), origin = plugged.taps, points.mean(1, keepdim=True)
    nn.init.normal_(tap.projection.weight)
    expected = [tap.projection(tap.sgg(own, origin)) for own in (points, points[:, ::2])]
    torch.testing.assert_close(plugged(points) - network(points), torch.cat(expected, 1))


def test_attaching_again_keeps_the_first_plugin():
    points = torch.rand(2, 40, 3)
    first = attach(nn.Sequential(nn.Sequential(nn.Linear(3, 8))).eval(), "0.0", points, width=2)
    nn.init.normal_(first.taps[0].projection.weight)
    assert torch.equal(attach(first, "network.0", points, width=2)(points), first(points))


class Restless(nn.Module):
    """Samples by three generators, keeps state, and holds what cannot be copied."""

    def __init__(self):
        super().__init__()
        self.first = prune.l1_unstructured(nn.Linear(3, 8), "weight", 0.2)
        self.stage = parametrizations.weight_norm(nn.Linear(8, 8))
        self.register_buffer("steps", torch.zeros(()))
        self.layers, self.lock, self.last = [self.first, self.stage], threading.Lock(), None

    def forward(self, points):
        self.steps += 1
        start = random.randrange(4) + np.random.randint(4)
        x = self.last = points[:, torch.randperm(points.shape[1])[start : start + 32]]
        for layer in self.layers:
            x = layer(x)
        return x


def generator_states():
    return torch.get_rng_state().tolist(), np.random.get_state()[1:][1], random.getstate()


def test_probing_leaves_no_mark_on_a_network_that_samples_at_random():
    network, points = Restless(), torch.rand(2, 64, 3)
    before = generator_states()
    with torch.no_grad():
        plugged = attach(network, ["first", "stage"], points).eval()
    assert generator_states() == before
    assert network.steps == 0
    assert network.last is None
    assert all(weight.grad is None for weight in network.parameters())

    tap = plugged.taps[1]
    nn.init.normal_(tap.projection.weight)
    output = plugged(points)
    added = tap.projection(tap.sgg(network.last, points.mean(1, keepdim=True)))
    torch.testing.assert_close(output, network.stage(network.first(network.last)) + added)
    assert network.steps == 1


def test_a_stage_that_thins_only_clouds_larger_than_the_example():
    network, points = Host(nn.Linear(3, 8), lambda stage, p: stage(p[:, :40])), clouds(2, 50)
    assert_lands(network, clouds(2, 40), points, points[:, :40])


def test_a_call_unlike_the_example_is_refused():
    network = nn.Sequential(Host(nn.Linear(3, 8), lambda layer, p: layer(p)[:, :40]))
    plugged = attach(network, "0", torch.rand(2, 40, 3))
    with pytest.raises(InputError, match="expected points of shape"):
        plugged(torch.rand(2, 3, 40))
    with pytest.raises(InputError, match="does not fit what the example showed"):
        plugged(torch.rand(2, 50, 3))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"after": "stage9"}, "one of stage1"),
        ({"after": "classifier"}, "for each point"),
        ({"after": ["stage1", "stage1"]}, "different submodules"),
        ({"layout": "BXN"}, "`layout` must be"),
        ({"layout": {"stage2": "BCN"}}, "stage in `layout`"),
        ({"output": 1}, "`output` names none"),
        ({"points": "input", "layout": "BCN"}, "`points` does not lead"),
        ({"example": torch.rand(2, 40, 48)}, "`input_channels_first`"),
        ({"example": torch.full((2, 40, 3), torch.nan)}, "finite"),
        ({"example": np.zeros((2, 40, 3))}, "floating-point tensor"),
    ],
)
def test_errors(keywords, message):
    with pytest.raises(InputError, match=message):
        attach(Pyramid(3), **{"after": "stage1", "example": torch.rand(2, 128, 3), **keywords})
