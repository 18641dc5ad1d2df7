"""Our data and augmentations in a plain PyTorch loop."""

import numpy as np
import pytest
import torch
from helpers import lollipop, room, write_classes, write_labelled_tables
from torch.utils.data import DataLoader

import sggnets
from sggnets import InputError, transforms

CHANGES = [getattr(transforms, name) for name in transforms.__all__ if name != "random_rotations"]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_folder_gives_batches_in_the_unit_ball(tmp_path, workers):
    write_classes(tmp_path / "train", 3)
    write_classes(tmp_path / "test", 2, seed=1)
    dataset = sggnets.load_dataset(tmp_path, points=128)
    (batch,) = DataLoader(dataset, batch_size=6, num_workers=workers)
    assert (batch["points"].shape, batch["points"].dtype) == ((6, 128, 3), torch.float32)
    assert [dataset.class_names[label] for label in batch["label"]] == ["disc"] * 3 + ["rod"] * 3
    torch.testing.assert_close(batch["points"].norm(dim=2).amax(1), torch.ones(6))
    assert len(sggnets.load_dataset(tmp_path, "test")) == 4
    with pytest.raises(InputError, match="no validation split"):
        sggnets.load_dataset(tmp_path, "validation")


def test_points_keep_their_labels_and_features(tmp_path):
    folder = write_labelled_tables(tmp_path / "data", lollipop, 2)
    item = sggnets.load_dataset(folder, points=64, features=["position"])[0]
    assert item["features"].shape == (64, 3)
    assert torch.equal(item["label"] == 1, item["features"][:, 2] > 1.5 / 2.1)


def test_a_scene_gives_its_tiles(tmp_path):
    folder = write_labelled_tables(tmp_path / "data", room, 1)
    dataset = sggnets.load_dataset(folder, task="scene-segmentation", tile=2, points=64)
    assert len(dataset) >= 15  # Cells of 1.3 on a floor of 4
    for item in dataset:
        assert item["points"][:, 2].min() == 0
        assert (item["points"][item["label"] == 0, 2] < 0.01).all()


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("shape", [(200,), (30, 200)])
def test_transforms_take_tensors_and_items_alike(change, shape):
    points, labels = torch.randn(*shape, 3), torch.arange(200).expand(shape)
    features = labels[..., None].float()
    torch.manual_seed(1)
    tensor = change(torch.cat([points, features], -1))
    torch.manual_seed(1)
    item = change({"points": points, "features": features, "label": labels, "other": 7})
    assert torch.equal(tensor, torch.cat([item["points"], item["features"]], -1))
    assert ((item["label"] == item["features"][..., 0]) | (item["label"] == -1)).all()
    assert item["other"] == 7
    assert len(shape) == 1 or not torch.equal(item["points"], points)


def test_the_z_protocol_keeps_heights_and_turns_normals_along():
    points = torch.randn(5, 40, 3)
    turned = transforms.rotate(torch.cat([points, points], 2), "z", up="y", normals=True)
    torch.testing.assert_close(turned[..., :3], turned[..., 3:])
    torch.testing.assert_close(turned[..., 1], points[..., 1])
    np.testing.assert_allclose(turned[..., :3].norm(dim=2), points.norm(dim=2), rtol=1e-5)
    with pytest.raises(InputError, match=r"\[N, 3\] or \[B, N, 3\]"):
        transforms.rotate(torch.randn(40, 2))
