import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import trimesh
from helpers import blob, lollipop, rotation, write_classes, write_labelled_tables

import sggnets
from sggnets import InputError
from sggnets.cli.main import main
from sggnets.data.dataset import Request
from sggnets.data.sources import read_dataset
from sggnets.data.splits import split_off
from sggnets.io.formats import arrays


def save(folder, *names):
    random = np.random.default_rng(0)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(folder / name, blob("disc", random, random.integers(20, 3000)))


def summary(dataset):
    names = dataset.class_names
    return {key: [names[s.labels] for s in split.samples] for key, split in dataset.splits.items()}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a/1.xyz", "b/deep/er/1.TXT"], {"train": ["a", "b"]}),
        (["train/a/1.xyz", "train/b/1.xyz", "Test/b/2.xyz"], {"train": ["a", "b"], "test": ["b"]}),
        (
            ["a/train/1.xyz", "b/train/1.xyz", "a/val/2.xyz"],
            {"train": ["a", "b"], "validation": ["a"]},
        ),
        (["car/1.xyz", "train/1.xyz"], {"train": ["car", "train"]}),
    ],
)
def test_layouts_with_stray_files(tmp_path, names, expected):
    save(tmp_path, *names)
    for stray in (".DS_Store", "._1.xyz", "Thumbs.db", "README.txt", "photo.jpg"):
        (tmp_path / names[0]).with_name(stray).write_bytes(b"\0\5")
    (tmp_path / "labels.csv").write_text("file,class\n")
    assert summary(read_dataset(tmp_path)) == expected


def test_copies_never_straddle_a_split(tmp_path):
    write_classes(tmp_path / "train", 6)
    for path in sorted(tmp_path.glob("train/*/*.npy")):
        copy = np.random.default_rng(0).permutation(np.load(path)) @ rotation() * 1000 + 5e5
        np.savetxt(path.with_suffix(".xyz"), copy, "%.3f")
    for seed in range(5):
        kept, held = split_off(read_dataset(tmp_path).splits["train"], 0.3, seed)
        assert len(held) == 8
        assert not {s.name[:-4] for s in kept.samples} & {s.name[:-4] for s in held.samples}
    (tmp_path / "test/rod").mkdir(parents=True)
    (tmp_path / "train/rod/0.xyz").rename(tmp_path / "test/rod/other.xyz")
    assert len(read_dataset(tmp_path).splits["train"]) == 22


def test_the_cache_reads_only_what_changed(tmp_path, monkeypatch):
    read_dataset(write_classes(tmp_path, 2))
    path, read, original = tmp_path / "rod/1.npy", set(), arrays.read_npy
    monkeypatch.setattr(
        arrays, "read_npy", lambda path, *more: read.add(path) or original(path, *more)
    )
    before, points = path.stat(), np.random.default_rng(0).random((100, 3))
    np.save(path, points)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    sample = read_dataset(tmp_path).splits["train"].samples[-1]
    assert read == {path}
    assert isinstance(sample.points.base, np.memmap)
    np.testing.assert_allclose(sample.points, points - points.mean(0), atol=1e-6)


def test_label_fields_make_a_segmentation_set(tmp_path):
    folder = write_labelled_tables(tmp_path / "data", lollipop, 3)
    dataset = read_dataset(folder)
    assert (dataset.task, dataset.class_names) == ("part-segmentation", ["7", "30"])
    assert dataset.splits["train"].samples[0].labels[[0, -1]].tolist() == [1, 0]
    ignoring = read_dataset(folder, Request(ignore_labels=("7",)))
    assert ignoring.splits["train"].samples[0].labels[[0, -1]].tolist() == [0, -1]


def test_errors_name_the_file(tmp_path):
    with pytest.raises(InputError, match="nowhere: no such folder"):
        read_dataset(tmp_path / "nowhere")
    with pytest.raises(InputError, match="no point files"):
        read_dataset(tmp_path)
    save(tmp_path, "loose.xyz")
    with pytest.raises(InputError, match=r"loose\.xyz: it has no label field"):
        read_dataset(tmp_path)
    np.save(write_classes(tmp_path, 1) / "rod/dot.npy", np.ones((50, 3)))
    with pytest.raises(InputError, match=r"dot\.npy: it has no extent"):
        read_dataset(tmp_path)


def test_eval_is_the_test_split_and_spellings_of_a_class_are_one(tmp_path):
    composed, decomposed = "St\u00fchle", "stu\u0308hle"
    save(tmp_path, f"train_set/{composed}/1.xyz", "train_set/b/1.xyz", f"eval/{decomposed}/1.xyz")
    assert summary(read_dataset(tmp_path)) == {"train": [composed, "b"], "test": [composed]}
    save(tmp_path, "extra/b/2.xyz")
    with pytest.raises(InputError, match="is extra a class"):
        read_dataset(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="needs names of any bytes")
def test_a_latin_1_name_becomes_valid_text(tmp_path):
    save(tmp_path, os.fsdecode(b"t\xfcr/\xe4.xyz"), "b/1.xyz")
    assert read_dataset(tmp_path).class_names == ["b", "t\\xfcr"]


def test_sites_of_labelled_files_are_no_classes(tmp_path):
    for seed, site in enumerate(("site_a", "site_b")):
        write_labelled_tables(tmp_path / site, lollipop, 1, seed)
    assert read_dataset(tmp_path).class_names == ["7", "30"]
    (tmp_path / "site_a").rename(tmp_path / "chairs")
    with pytest.raises(InputError, match="Say which to learn"):
        read_dataset(tmp_path)
    assert read_dataset(tmp_path, Request(task="classification")).class_names == [
        "chairs",
        "site_b",
    ]


def test_kitti_sequences_with_and_without_labels(tmp_path):
    random = np.random.default_rng(0)
    for sequence in ("00", "01", "11", "12"):
        points, labels = lollipop(random)
        (folder := tmp_path / sequence / "velodyne").mkdir(parents=True)
        np.c_[points, random.random(200)].astype("<f4").tofile(folder / "000000.bin")
        if sequence < "11":
            (folder := tmp_path / sequence / "labels").mkdir()
            (np.r_[0, labels[1:]] + (5 << 16)).astype("<u4").tofile(folder / "000000.label")
    found = sggnets.inspect(tmp_path)
    assert {name: each["train"] for name, each in found["classes"].items()} == {"7": 200, "30": 198}
    assert [each["reason"] for each in found["skipped"]] == ["in a folder without label files"] * 2


@pytest.mark.parametrize("per", ["vertices", "triangles_center"])
def test_a_label_file_beside_a_mesh(tmp_path, per):
    mesh = trimesh.creation.icosphere(2)
    mesh.export(tmp_path / "a.off")
    np.savetxt(tmp_path / "a.seg", getattr(mesh, per)[:, 2] > 0, "%d")
    (sample,) = read_dataset(tmp_path).splits["train"].samples
    clear = np.abs(sample.points[:, 2]) > 0.3
    np.testing.assert_array_equal(sample.labels[clear], sample.points[clear, 2] > 0)


def test_one_label_field_holds_for_every_file(tmp_path):
    random = np.random.default_rng(0)
    for number in range(3):
        points, labels = lollipop(random)
        own = labels > 10 if number else np.zeros(200)
        np.savez(tmp_path / f"{number}.npz", points=points, label=1 * own, classification=labels)
    assert read_dataset(tmp_path).class_names == ["0", "1"]
    np.savez(tmp_path / "3.npz", points=points + 1, classification=labels)
    with pytest.raises(InputError, match=r"3\.npz: it has no field label.*classification"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("size", [0.2, 1, 30])
def test_copies_are_recognised_after_an_export_and_other_samples_are_not(tmp_path, size):
    (tmp_path / "train/a").mkdir(parents=True)
    (tmp_path / "test/a").mkdir(parents=True)
    save(tmp_path, "train/b/other.xyz")
    box = trimesh.creation.box(size * np.array([1.01, 0.617, 0.43]))
    for number in range(20):
        points = trimesh.sample.sample_surface(box, 1024, seed=number)[0]
        np.save(tmp_path / f"train/a/{number}.npy", points)
        if number < 10:
            copy = points[::-1] @ (rotation(number) if number % 2 else np.eye(3))
            np.savetxt(tmp_path / f"test/a/{number}.xyz", copy, "%.3f")
    left_out = read_dataset(tmp_path).findings.left_out
    assert sorted(int(Path(name).stem) for name in left_out) == list(range(10))


def test_a_mesh_is_recognised_with_its_faces_in_another_order(tmp_path):
    mesh = trimesh.creation.icosphere(2)
    mesh.vertices *= np.random.default_rng(0).uniform(0.8, 1.2, (len(mesh.vertices), 1))
    save(tmp_path, "a/1.xyz", "b/1.xyz")
    mesh.export(tmp_path / "a/2.ply")
    trimesh.Trimesh(mesh.vertices, mesh.faces[::-1]).export(tmp_path / "b/2.stl")
    (conflict,) = read_dataset(tmp_path).findings.conflicts
    assert [Path(name).name for name in conflict] == ["2.ply", "2.stl"]


def test_inspect_and_train_say_what_was_understood(tmp_path, capsys):
    data = write_classes(tmp_path / "data")
    save(data, "rare/1.xyz")
    (data / "rod/dimensions.csv").write_text("length,width,height\n" + "1,2,3\n4,5,7\n" * 9)
    (data / "rod/photo.jpg").write_bytes(b"\0")
    shutil.copy(data / "rod/0.npy", data / "disc/copy.npy")
    main(["inspect", str(data)])
    printed = capsys.readouterr().out
    for expected in (
        "data: classification, with 3 classes",
        "Skipped 1 (a table without coordinates)",
        "photo.jpg",
        "Copies under different classes, 1",
        "lacks: rare",
        "--units",
    ):
        assert expected in printed
    assert re.search(r"rare +1 +0", printed)
    main(["train", str(data), "--out", str(tmp_path / "run"), "--epochs", "1", "--points", "32"])
    out, err = capsys.readouterr()
    assert err.startswith(printed)
    assert "covers no rare" in out
