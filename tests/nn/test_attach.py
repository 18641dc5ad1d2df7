import copy
import runpy
from pathlib import Path

import pytest
import safetensors.torch
import torch
from helpers import clouds
from torch import nn

from examples.attach_to_subsampling import Pyramid
from sggnets import InputError, attach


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


@pytest.mark.parametrize(
    ("name", "message"), [("stage9", "one of stage1"), ("classifier", "for each point")]
)
def test_errors(name, message):
    with pytest.raises(InputError, match=message):
        attach(Pyramid(3), [name], torch.rand(2, 256, 3))
