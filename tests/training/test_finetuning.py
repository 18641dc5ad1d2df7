"""Starting from another run, or from a public checkpoint."""

import numpy as np
import pytest
import torch
from helpers import QUICK, blob, room, write_classes, write_labelled_tables

import sggnets
from sggnets.training.loop import Trainer


@pytest.mark.parametrize("backbone", ["dgcnn", "pointnet2"])
def test_a_backbone_that_gains_the_plugin_starts_at_its_answers(tmp_path, monkeypatch, backbone):
    data = write_classes(tmp_path / "data", 4)
    sggnets.train(data, tmp_path / "plain", model=backbone, **QUICK)
    monkeypatch.setattr(Trainer, "_step", lambda _: None)
    sggnets.train(
        data, tmp_path / "wide", model=f"sgg-{backbone}", finetune=tmp_path / "plain", **QUICK
    )
    points = blob("rod", np.random.default_rng(9))
    plain, wide = (sggnets.load(tmp_path / name).predict(points) for name in ("plain", "wide"))
    np.testing.assert_allclose(wide.probabilities, plain.probabilities, atol=1e-4)


def test_layers_that_start_afresh_are_named(tmp_path, capsys):
    options = QUICK | {"quiet": False, "epochs": 1, "features": "position"}
    sggnets.train(
        write_classes(tmp_path / "data"), tmp_path / "run", finetune="modelnet40", **options
    )
    assert "has no weights for: stem.linear." in capsys.readouterr().err


def test_a_scene_model_keeps_its_tiles_unless_the_data_is_of_another_scale(tmp_path):
    options = QUICK | {"task": "scene-segmentation", "epochs": 1}
    data = write_labelled_tables(tmp_path / "data", room, 2)
    sggnets.train(data, tmp_path / "first", tile=1.7, model="sggnet", **options)
    for units, tile in (("m", 1.7), ("mm", 1.0)):
        sggnets.train(data, tmp_path / units, finetune=tmp_path / "first", units=units, **options)
        pipeline = sggnets.load(tmp_path / units).config.pipeline
        assert pipeline.tiling.diameter == pipeline.unit_length == pytest.approx(tile)


def test_a_users_network_starts_from_its_own_unplugged_run(tmp_path, monkeypatch):
    monkeypatch.setattr(sggnets.models.registry, "_registered", {})

    class Net(torch.nn.Module):
        def __init__(self, num_classes):
            super().__init__()
            self.stage, self.head = torch.nn.Linear(3, 8), torch.nn.Linear(8, num_classes)

        def forward(self, points):
            return self.head(self.stage(points).amax(1))

    sggnets.register_model("plain")(Net)
    sggnets.register_model("plugged")(
        lambda n: sggnets.attach(Net(n), "stage", torch.rand(2, 40, 3))
    )
    data = write_classes(tmp_path / "data", 4)
    sggnets.train(data, tmp_path / "a", model="plain", **QUICK)
    options = QUICK | {"learning_rate": 0, "seed": 1}
    sggnets.train(data, tmp_path / "b", model="plugged", finetune=tmp_path / "a", **options)
    points = torch.rand(2, 64, 3)
    first, second = (sggnets.load(tmp_path / name).model(points) for name in "ab")
    torch.testing.assert_close(second, first)
