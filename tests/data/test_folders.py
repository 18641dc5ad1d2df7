import os

import numpy as np
import pytest
from helpers import blob, lollipop, rotation, write_classes, write_labelled_tables

from sggnets import InputError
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
    before, points = path.stat(), np.load(path) * 2
    np.save(path, points)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    sample = read_dataset(tmp_path).splits["train"].samples[-1]
    assert read == {path}
    assert isinstance(sample.points.base, np.memmap)
    np.testing.assert_allclose(np.ptp(sample.points, axis=0), np.ptp(points, axis=0), atol=1e-6)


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
