import os

import numpy as np
import pytest

from sggnets import InputError, read_cloud
from sggnets.io.listing import list_folder

POINTS = "0.5 1 2\n1.5 0 2\n2.5 1 0\n0.5 3 1\n"
LABELS = "1\n2\n2\n1\n"


def make(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def listed(root):
    listing = list_folder(root)

    def name(path):
        return path.relative_to(root).as_posix()

    return (
        [name(path) for path in listing.clouds],
        {name(cloud): name(file) for cloud, file in listing.labels.items()},
        {name(path): reason for path, reason in listing.skipped},
    )


@pytest.mark.parametrize(
    "pairs",
    [
        {"a.xyz": "a.labels", "B.txt": "b.SEG", "c.pts": "c.txt", "d.txt": "d_labels.txt"},
        {"cup/points/1.pts": "cup/points_label/1.seg", "mug/points/1.pts": "mug/gt/1.seg"},
        {"off/train/1.off": "labels/train/1.txt", "off/test/1.off": "labels/test/1.txt"},
        {"00/velodyne/0.bin": "00/labels/0.label", "01/velodyne/0.bin": "01/labels/0.label"},
        {"train_data/1.txt": "train_label/1.txt", "test_data/1.txt": "test_label/1.txt"},
        {"scans/a.ply": "truth/a.txt"},
        {"a.ply": "labels/a.txt"},
    ],
)
def test_label_files_find_their_clouds(tmp_path, pairs):
    make(tmp_path, dict.fromkeys(pairs, POINTS) | dict.fromkeys(pairs.values(), LABELS))
    assert listed(tmp_path) == (sorted(pairs), pairs, {})


def test_everything_unused_has_a_reason(tmp_path):
    clouds = ["00/velodyne/0.bin", "cup/1.txt", "mug/1.txt", "two.xyz"]
    skipped = {
        "README.txt": "documentation",
        "00/poses.txt": "a record of KITTI's sensors",
        "00/predictions/0.label": "a label file without a cloud",
        "cup/photo.jpg": "not a point format",
        "labels/1.txt": "a label file that fits more than one cloud",
        "labels/9.txt": "a label file without a cloud",
        "two.seg": "not the only label file of its cloud",
        "two.labels": "not the only label file of its cloud",
    }
    make(tmp_path, dict.fromkeys([*clouds, ".a.xyz"], POINTS) | dict.fromkeys(skipped, LABELS))
    assert listed(tmp_path) == (clouds, {}, skipped)


def test_links_pipes_and_odd_names(tmp_path):
    root, latin = tmp_path / "data", os.fsdecode(b"t\xfcr.xyz")
    make(tmp_path, {f"data/real/{latin}": POINTS, "outside/b.xyz": POINTS})
    links = {"loop": "loop", "gone.xyz": "nowhere", "up": "..", "again": "real", "real/back": ".."}
    for name, target in (links | {"linked": "../outside"}).items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe.txt")
    clouds, _, skipped = listed(root)
    assert (clouds, set(skipped)) == (["linked/b.xyz", f"real/{latin}"], {*links, "pipe.txt"})
    assert len(read_cloud(root / "real" / latin).points) == 4
    for function in (list_folder, read_cloud):
        with pytest.raises(InputError, match="loop"):
            function(root / "loop")


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read every folder")
def test_a_locked_folder_is_skipped(tmp_path):
    (tmp_path / "locked").mkdir(mode=0)
    assert listed(tmp_path) == ([], {}, {"locked": "a folder that cannot be read"})


@pytest.mark.parametrize(
    ("name", "data", "labels"),
    [
        ("a.label", np.array([40, 50 + (7 << 16), 0, 259], "<u4").tobytes(), [40, 50, np.nan, 259]),
        ("a.label", b"1\r\n2\r\n3\r\n4\r\n\r\n", [1, 2, 3, 4]),
        ("a.label", "1\n2\n3\n4".encode("utf-16"), [1, 2, 3, 4]),
        ("a.seg", b"1.0e+00\n2.0e+00\n\n4.0e+00\n", [1, 2, np.nan, 4]),
        ("a.txt", b"label\nleg\nback rest\nleg\n\n", ["leg", "back rest", "leg", ""]),
    ],
)
def test_a_label_file_takes_the_place_of_the_label_field(tmp_path, name, data, labels):
    make(tmp_path, {"a.xyz": "x y z Label\n" + POINTS.replace("\n", " 9\n")})
    (tmp_path / name).write_bytes(data)
    cloud = read_cloud(tmp_path / "a.xyz", labels=tmp_path / name)
    assert list(cloud.fields) == ["label"]
    np.testing.assert_array_equal(cloud.labels(), labels)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("1\n2\n3\n", "3 labels for the 4 points"), ("", "0 labels"), (POINTS, "one label a line")],
)
def test_a_label_file_that_does_not_fit_is_refused(tmp_path, text, cause):
    make(tmp_path, {"a.xyz": POINTS, "a.seg": text})
    with pytest.raises(InputError, match=rf"a\.seg.*{cause}"):
        read_cloud(tmp_path / "a.xyz", labels=tmp_path / "a.seg")


def test_a_pointcept_scene_is_one_cloud(tmp_path):
    (scene := tmp_path / "train" / "scene0000_00").mkdir(parents=True)
    arrays = {
        "coord": np.eye(3),
        "color": 255 * np.eye(3, dtype=np.uint8),
        "normal": -np.eye(3),
        "strength": [[0.5], [0.25], [1]],
        "segment20": [3, -1, 5],
        "segment200": [30, 40, 50],
    }
    for name, array in arrays.items():
        np.save(scene / name, array)
    assert listed(tmp_path) == (["train/scene0000_00"], {}, {})
    cloud = read_cloud(scene)
    np.testing.assert_array_equal([cloud.points, cloud.colours, -cloud.normals], [np.eye(3)] * 3)
    np.testing.assert_array_equal(cloud.labels(), [3, np.nan, 5])
    assert cloud.fields["intensity"].tolist() == [0.5, 0.25, 1]
    np.save(scene / "segment20", [1, 2])
    with pytest.raises(InputError, match=r"segment20\.npy has 2 rows for 3 points"):
        read_cloud(scene)
