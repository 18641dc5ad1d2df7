import csv
import struct

import laspy
import numpy as np
import pytest
import trimesh
from helpers import SHARED, needs_shared, rotation

from sggnets import InputError, read_cloud

POINTS = np.array([[1.5, -2.25, 3.0], [4.125, 5.0, -6.5], [-7.75, 8.5, 9.25], [0.5, 1000.25, 2.0]])


def table(separator=" ", before="", end="\n", row="{}", decimal="."):
    lines = (
        separator.join(str(value).replace(".", decimal) for value in point) for point in POINTS
    )
    return before + "".join(row.format(line) + end for line in lines)


def ply(count, body, kind="ascii"):
    properties = "".join(f"property float {name}\n" for name in ("x", "y", "z", "scalar_Label"))
    return (
        f"ply\nformat {kind} 1.0\nelement vertex {count}\n{properties}end_header\n".encode() + body
    )


@pytest.mark.parametrize("kind", ["ascii", "binary_big_endian"])
def test_ply_label_fields(tmp_path, kind):
    body = b"1 2 3 7\n4 5 6 9\n" if kind == "ascii" else struct.pack(">8f", 1, 2, 3, 7, 4, 5, 6, 9)
    (tmp_path / "a.ply").write_bytes(ply(2, body, kind))
    labels = read_cloud(tmp_path / "a.ply").labels()
    assert labels.tolist() == [7, 9]
    assert labels.dtype.isnative


@pytest.mark.parametrize("suffix", ["off", "obj", "stl", "ply", "glb"])
def test_meshes_are_sampled_by_area_and_turn_with_the_file(tmp_path, suffix):
    box, turn = trimesh.creation.box((1, 2, 4)), rotation()
    box.export(tmp_path / f"a.{suffix}")
    trimesh.Trimesh(box.vertices @ turn * 1000, box.faces, process=False).export(
        tmp_path / f"b.{suffix}"
    )
    upright, turned = read_cloud(tmp_path / f"a.{suffix}"), read_cloud(tmp_path / f"b.{suffix}")
    on_face = np.isclose(np.abs(upright.points), [0.5, 1, 2], atol=1e-7, rtol=0)
    np.testing.assert_allclose(on_face.mean(0), np.array([8, 4, 2]) / 14, atol=0.002)
    np.testing.assert_allclose(np.abs(upright.normals), on_face, atol=1e-6)
    np.testing.assert_allclose(turned.points, upright.points @ turn * 1000, atol=1e-3)


def las_bytes(tmp_path, suffix):
    las = laspy.create(point_format=0)
    las.x, las.y, las.z = np.random.default_rng(0).random((3, 500))
    las.write(tmp_path / f"whole{suffix}")
    return (tmp_path / f"whole{suffix}").read_bytes()


def claim_billions(las):
    return las[:107] + struct.pack("<I", 4_000_000_000) + las[111:]


PCD = "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\n"
PCD += "WIDTH {0}\nHEIGHT 1\nPOINTS {0}\nDATA {1}\n"
BOX = trimesh.creation.box()
BAD = {
    "empty.ply": lambda _: b"",
    "words.xyz": lambda _: b"this is\nnot a cloud\n",
    "two-columns.csv": lambda _: b"1,2\n3,4\n",
    "ragged.xyz": lambda _: b"1 2 3\n4 5 6\n7 8 9\n1 2",
    "stray-word.csv": lambda _: b"x,y,z,i\n1,2,3,1\n4,oops,6,1\n7,8,9,1\n",
    "all-nan.xyz": lambda _: b"nan nan nan\n",
    "short.pts": lambda _: b"9\n1 2 3\n4 5 6\n",
    "short.ply": lambda _: ply(3, b"1 2 3 7\n"),
    "cut-row.ply": lambda _: ply(2, b"1 2 3 7\n4 5 6"),
    "billions.ply": lambda _: ply(9_000_000_000, b"1 2 3 7\n"),
    "billions-binary.ply": lambda _: ply(9_000_000_000, bytes(32), "binary_little_endian"),
    "short.pcd": lambda _: PCD.format(3, "ascii").encode() + b"1 2 3\n4 5 6\n",
    "billions.pcd": lambda _: PCD.format(9_000_000_000, "binary").encode() + bytes(24),
    "bomb.pcd": lambda _: (
        PCD.format(2, "binary_compressed").encode()
        + struct.pack("<II", 8, 4_000_000_000)
        + bytes(8)
    ),
    "billions.off": lambda _: b"OFF\n9000000000 1 0\n0 0 0\n",
    "short.off": lambda _: BOX.export(file_type="off").encode()[:-20],
    "bad-face.off": lambda _: b"OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 7\n",
    "flat.obj": lambda _: b"v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3\n",
    "short.stl": lambda _: BOX.export(file_type="stl")[:-30],
    "billions.stl": lambda _: bytes(80) + struct.pack("<I", 4_000_000_000) + bytes(50),
    "short.glb": lambda _: BOX.export(file_type="glb")[:-30],
    "short.las": lambda folder: las_bytes(folder, ".las")[:-200],
    "short.laz": lambda folder: las_bytes(folder, ".laz")[:-200],
    "billions.las": lambda folder: claim_billions(las_bytes(folder, ".las")),
    "billions.laz": lambda folder: claim_billions(las_bytes(folder, ".laz")),
    "short.bin": lambda _: bytes(30),
    "cloud.jpg": lambda _: table().encode(),
    **{
        f"a-table.{s}": lambda _: table().encode()
        for s in ["ply", "pcd", "las", "e57", "off", "obj", "stl", "glb", "step", "npy", "npz"]
    },
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_gets_one_line_with_its_name(tmp_path, name, capfd):
    (tmp_path / name).write_bytes(BAD[name](tmp_path))
    with pytest.raises(InputError, match=name) as error:
        read_cloud(tmp_path / name)
    assert "\n" not in str(error.value)
    assert capfd.readouterr() == ("", "")


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a file was unpickled",)


def test_nothing_is_unpickled(tmp_path):
    trap = np.array([[Trap()] * 3], dtype=object)
    np.save(tmp_path / "a.npy", trap)
    np.savez(tmp_path / "a.npz", points=trap)
    for name in ("a.npy", "a.npz"):
        with pytest.raises(InputError, match=name):
            read_cloud(tmp_path / name)


def manifest():
    path = SHARED / "files" / "MANIFEST.tsv"
    return (
        list(csv.DictReader(path.read_text().splitlines(), delimiter="\t")) if path.exists() else []
    )


@needs_shared
@pytest.mark.parametrize("entry", manifest(), ids=lambda entry: entry["file"])
def test_files_written_by_real_tools(entry):
    points = read_cloud(SHARED / "files" / entry["file"], samples=100_000).points
    bounds = np.array([entry["bbox_min"].split(), entry["bbox_max"].split()], float)
    if entry["kind"] == "cloud":
        assert len(points) == int(entry["finite_points"])
    slack = 1e-5 if entry["kind"] == "cloud" else 0.02 * np.ptp(bounds, axis=0).max()
    np.testing.assert_allclose([points.min(0), points.max(0)], bounds, rtol=1e-8, atol=slack)
