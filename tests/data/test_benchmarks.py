"""Loaders, on small files made from each benchmark's documented layout."""

import json

import numpy as np
import pytest
import trimesh
from helpers import SHARED, needs_shared, write
from scipy.spatial import KDTree

from sggnets import InputError
from sggnets.data.benchmarks.scanobjectnn import VARIANTS
from sggnets.data.dataset import Request
from sggnets.data.sources import read_dataset

RANDOM = np.random.default_rng(0)


def labels(dataset, split):
    return [sample.labels.tolist() for sample in dataset.splits[split].samples]


def test_modelnet_hdf5(tmp_path):
    points, normals = RANDOM.random((2, 3, 40, 3)).astype(np.float32)
    write(tmp_path / "shape_names.txt", "bed\r\nchair\r\n")
    for split in ("train", "test"):
        write(tmp_path / f"{split}_files.txt", f"data/somewhere/ply_data_{split}0.h5\n")
        write(
            tmp_path / f"ply_data_{split}0.h5",
            {"data": points, "normal": normals, "label": np.uint8([[1], [0], [1]])},
        )
    dataset = read_dataset(tmp_path, Request(features=("normals",)))
    assert (dataset.class_names, dataset.up, labels(dataset, "test")) == (
        ["bed", "chair"],
        "y",
        [1, 0, 1],
    )
    np.testing.assert_array_equal(dataset.splits["train"].samples[2].features, normals[2])
    (tmp_path / "ply_data_test0.h5").write_bytes(b"cut")
    with pytest.raises(InputError, match=r"ply_data_test0\.h5"):
        read_dataset(tmp_path)


def test_modelnet_text(tmp_path):
    folder, rows = (
        tmp_path / "modelnet40",
        np.column_stack([RANDOM.random((50, 3)), np.ones((50, 3))]),
    )
    write(folder / "modelnet40_shape_names.txt", "bed\nnight_stand\n")
    for split, shape in (("train", "night_stand_0001"), ("test", "bed_0002")):
        write(folder / f"modelnet40_{split}.txt", shape)
        write(folder / shape[:-5] / f"{shape}.txt", rows)
    dataset = read_dataset(tmp_path, Request(features=("normals",)))
    assert (labels(dataset, "train"), labels(dataset, "test")) == ([1], [0])
    np.testing.assert_allclose(dataset.splits["test"].samples[0].features, 3**-0.5, rtol=1e-6)


def test_modelnet_meshes(tmp_path):
    glued = trimesh.creation.box().export(file_type="off").replace("OFF\n", "OFF")
    for name in (
        "bed/train/bed_0001",
        "night_stand/train/night_stand_0001",
        "night_stand/test/night_stand_0002",
    ):
        write(tmp_path / f"{name}.off", glued)
    dataset = read_dataset(tmp_path)
    assert (dataset.up, labels(dataset, "train"), labels(dataset, "test")) == ("z", [0, 1], [1])


@pytest.mark.parametrize("form", ["hdf5", "normals", "plain"])
def test_shapenetpart(tmp_path, form):
    points, parts = RANDOM.random((40, 3)).round(5), np.arange(40) % 4 + 12
    for split in ("train", "val", "test"):
        if form == "hdf5":
            write(tmp_path / f"{split}_hdf5_file_list.txt", "a.h5")
            write(
                tmp_path / "a.h5",
                {"data": points[None], "label": np.uint8([[4]]), "pid": np.uint8([parts])},
            )
            continue
        write(tmp_path / "synsetoffset2category.txt", "Chair\t03001627")
        write(
            tmp_path / f"train_test_split/shuffled_{split}_file_list.json",
            json.dumps(["shape_data/03001627/a"]),
        )
        if form == "normals":
            write(tmp_path / "03001627/a.txt", np.column_stack([points, points, parts]))
        else:
            write(tmp_path / "03001627/points/a.pts", points)
            write(tmp_path / "03001627/points_label/a.seg", parts - 11)
    dataset = read_dataset(tmp_path, Request(("validation",)))
    (sample,) = dataset.splits["validation"].samples
    assert (sample.labels.tolist(), list(dataset.parts)[sample.category]) == (
        parts.tolist(),
        "Chair",
    )
    assert (dataset.parts["Chair"], dataset.parts["Table"]) == ([12, 13, 14, 15], [47, 48, 49])
    np.testing.assert_allclose(sample.points, points, atol=1e-6)


def test_scanobjectnn_variants(tmp_path):
    suffixes = [
        "",
        "_augmented25_norot",
        "_augmented25rot",
        "_augmentedrot",
        "_augmentedrot_scale75",
    ]
    files = [("main_split_nobg", ""), *(("main_split", suffix) for suffix in suffixes)]
    for number, (folder, suffix) in enumerate(files):
        for split in ("training", "test"):
            content = {
                "data": RANDOM.random((1, 40, 3)),
                "label": [number],
                "mask": np.zeros((1, 40)),
            }
            write(tmp_path / "h5_files" / folder / f"{split}_objectdataset{suffix}.h5", content)
    assert [labels(read_dataset(tmp_path, Request(subset=name)), "test") for name in VARIANTS] == [
        [n] for n in range(6)
    ]
    hardest = read_dataset(tmp_path / "h5_files" / "main_split")
    assert (labels(hardest, "train"), hardest.class_names[10]) == ([5], "bed")


def test_fg3d(tmp_path):
    write(tmp_path / "Chair_subcategories.txt", "zigzag\nfoot stool\n")
    write(tmp_path / "Chair_off_train.txt", "foot_stool_0001\nzigzag_0001.off\n")
    write(tmp_path / "Chair_off_test.txt", "zigzag_0001\n")
    for name in ("foot_stool_0001", "zigzag_0001"):
        write(
            tmp_path / f"chair_off/nested/{name}.off",
            trimesh.creation.box().export(file_type="off"),
        )
    assert labels(read_dataset(tmp_path), "train") == [1, 0]
    write(tmp_path / "Car_subcategories.txt", "bus\n")
    with pytest.raises(InputError, match="car, chair with `subset`"):
        read_dataset(tmp_path)


def test_s3dis_rooms(tmp_path):
    table = np.column_stack([RANDOM.random((9, 3)), np.full((9, 3), 51)])
    for room in ("Area_1/office_1", "Area_1/hallway_2", "Area_5/office_1"):
        write(tmp_path / room / "Annotations/wall_1.txt", table)
        write(tmp_path / room / "Annotations/stairs_12.txt", "1 2 3 51\x0051 51\n")
    write(tmp_path / "Area_1/.DS_Store", "")
    dataset = read_dataset(tmp_path)
    (room,) = dataset.splits["test"].samples
    assert (room.name, sorted(room.labels)) == ("Area_5_office_1", [2] * 9 + [12])
    np.testing.assert_allclose(room.features, 0.2)
    named = read_dataset(tmp_path, Request(hold_out=("area_1/hallway_2",)))
    assert [room.name for room in named.splits["test"].samples] == ["Area_1_hallway_2"]
    with pytest.raises(InputError, match="no Area_2"):
        read_dataset(tmp_path, Request(hold_out=("Area_2",)))


def test_s3dis_counts_each_object_once(tmp_path):
    wall, other, door = np.random.default_rng(0).random((3, 9, 6)) * (1, 1, 1, 255, 255, 255)
    files = {"wall_3": wall, "wall_3 (1)": wall[::-1], "wall_3 - Copy": wall, "wall_4": other}
    for name, table in (files | {"door_1 (1)": door}).items():
        write(tmp_path / f"Area_5/office_36/Annotations/{name}.txt", table.round(3))
    (room,) = read_dataset(tmp_path, Request(("test",))).splits["test"].samples
    assert sorted(room.labels) == [2] * 18 + [6] * 9


def test_s3dis_blocks_become_whole_rooms(tmp_path):
    points = RANDOM.random((2, 60, 3)) * (1, 1, 3) + np.array([[[0, 0, 0]], [[1, 0, 0]]])
    local = points - np.array([[[0.5, 0.5, 0]], [[1.5, 0.5, 0]]])
    data = np.concatenate(
        [local, np.full_like(points, 0.5), points / points.max((0, 1))], 2
    ).astype(np.float32)
    parts = np.uint8(points[..., 0] > 1.3)
    write(tmp_path / "all_files.txt", "folder/0.h5\nfolder/1.h5\n")
    write(tmp_path / "room_filelist.txt", "Area_1_office_1\n" * 2 + "Area_5_office_1\n" * 2)
    write(tmp_path / "0.h5", {"data": data[[0, 1, 0]], "label": parts[[0, 1, 0]]})
    write(tmp_path / "1.h5", {"data": data[1:], "label": parts[1:]})
    (room,) = read_dataset(tmp_path).splits["test"].samples
    distances, rows = KDTree(points.reshape(-1, 3) - points.mean((0, 1))).query(room.points)
    assert (len(rows), room.labels.tolist()) == (120, parts.reshape(-1)[rows].tolist())
    assert distances.max() < 1e-4


@needs_shared
@pytest.mark.parametrize("suffix", ["", "_normal"])
def test_real_shapenetpart_text(suffix):
    folder = SHARED / "data/samples" / f"shapenetcore_partanno_segmentation_benchmark_v0{suffix}"
    dataset = read_dataset(folder)
    samples = [sample for split in dataset.splits.values() for sample in split.samples]
    assert samples
    assert all(set(s.labels) <= set(list(dataset.parts.values())[s.category]) for s in samples)
