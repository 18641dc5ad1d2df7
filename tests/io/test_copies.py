"""A labelled copy holds all of its input, in every format."""

import csv
import struct
from pathlib import Path

import laspy
import numpy as np
import pye57
import pytest
import trimesh

from sggnets import InputError, read_cloud
from sggnets.io.formats.ply import parse_ply
from sggnets.io.labelled import plan_copy
from sggnets.io.writers import predictions as chunking
from sggnets.io.writers.predictions import Predictions
from sggnets.pictures.views import view_file

UTM = np.array([639_913.26, 5_485_143.14, 84.7])
WORDS, NUMBERS = ["door", "the floor", 'w"a,l;l'], ["2", "6", "40"]
COUNT = 40


@pytest.fixture(autouse=True)
def _several_chunks(monkeypatch):
    monkeypatch.setattr(chunking, "CHUNK", 7)


@pytest.fixture(params=range(2))
def random(request):
    return np.random.default_rng(request.param)


def made_up(count, names, faces=None):
    return Predictions(np.arange(count) % 4 - 1, np.linspace(0, 1, count), names, faces)


def label(source, format=None, names=WORDS, **options):
    """Writes a copy, and checks what holds for all: its rows, fields and predictions."""
    cloud = read_cloud(source, **options)
    mesh, copy = cloud.mesh, plan_copy(cloud, format)
    faces = made_up(len(mesh.faces), names) if mesh else None
    predictions = made_up(len(mesh.vertices if mesh else cloud.rows), names, faces)
    copy.write(path := source.with_name(f"{source.stem}_{copy.suffix}"), predictions)
    back = read_cloud(path)
    if mesh:
        pairs = [(mesh.vertex_fields, back.mesh.vertex_fields, predictions)]
        pairs += [(mesh.face_fields, back.mesh.face_fields, faces)]
        np.testing.assert_array_equal(back.mesh.vertices, mesh.vertices)
        np.testing.assert_array_equal(back.mesh.faces.values, mesh.faces.values)
        np.testing.assert_array_equal(back.mesh.faces.lengths, mesh.faces.lengths)
    else:
        pairs = [(cloud.fields, back.fields, predictions)]
        np.testing.assert_allclose(back.rows, cloud.rows, rtol=1e-15 * (format in ("las", "laz")))
        shown = view_file(path)
        spelt = np.array([*shown.class_names, None])[shown.labels]
        assert (spelt == np.array([*names, None])[predictions.labels][cloud.valid]).all()
    for before, after, added in pairs:
        for name, column in before.items():
            if name in ("prediction", "prediction_confidence"):
                name += "_2" if "prediction_1" in pairs[0][0] else "_1"
            np.testing.assert_array_equal(after[name], column, name)
        values = [2, 6, 40, -1] if names == NUMBERS else [0, 1, 2, -1]
        values = [*names, ""] if after["prediction"].dtype.kind == "U" else values
        np.testing.assert_array_equal(after["prediction"], np.array(values)[added.labels])
        np.testing.assert_allclose(after["prediction_confidence"], added.confidence, atol=1e-6)
    return path


def write_table(path, random, *, mark=",", header=("x", "y", "z"), **more):
    points = (UTM + random.random((COUNT, 3))).round(3)
    rows = [[*point, *cells] for point, *cells in zip(points, *more.values(), strict=True)]
    lines = [[*header, *more]] if header else []
    path.write_text("".join(mark.join(map(str, row)) + "\n" for row in lines + rows), "utf-8")
    return path


def records(random):
    kinds = {"t": "f8", "x": "f4", "y": "f4", "z": "f4", "red": "u1", "ring": "i2", "id": "u4"}
    table = np.zeros(COUNT, list(kinds.items()))
    for name in kinds:
        table[name] = 200 * random.random(COUNT)
    return table


def write_ply(path, random, encoding, *, faces):
    order, table = ">" if "big" in encoding else "<", records(random)
    kinds = ["double", "float", "float", "float", "uchar", "short", "uint"]
    lines = ["ply", f"format {encoding} 1.0", "comment h\xf6he", "obj_info scanner X"]
    lines += ["element camera 1", "property list uchar float pose", f"element vertex {COUNT}"]
    lines += [
        f"property {kind} {name}" for kind, name in zip(kinds, table.dtype.names, strict=True)
    ]
    lines += ["property int prediction", f"element face {faces}", "property uchar flag"]
    lines += ["property list uchar int vertex_indices", "element edge 1", "property int a"]
    rows = [("Bff", 2, 0.5, 1.5), *(("dfffBhIi", *row, 5) for row in table.tolist())]
    for size in random.integers(3, 6, faces):
        rows.append((f"BB{size}i", 9, size, *random.choice(COUNT, size, replace=False)))
    rows.append(("i", 77))
    body = [
        f"{' '.join(map(str, row))}\n".encode()
        if encoding == "ascii"
        else struct.pack(order + code, *row)
        for code, *row in rows
    ]
    path.write_bytes("\n".join([*lines, "end_header\n"]).encode("latin-1") + b"".join(body))
    return path


@pytest.mark.parametrize("faces", [0, 25])
@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_ply_keeps_its_header_and_elements(tmp_path, random, encoding, faces):
    source = write_ply(tmp_path / "a.ply", random, encoding, faces=faces)
    before, after = parse_ply(source), parse_ply(label(label(source), names=NUMBERS))
    kept = [line for line in after.header.lines if line in before.header.lines]
    assert list(dict.fromkeys(kept))[:14] == before.header.lines[:14]
    assert after.columns("camera")["pose"].values.tolist() == [0.5, 1.5]
    assert after.columns("edge")["a"].tolist() == [77]
    assert (after.columns("vertex")["prediction_1"] == 5).all()
    assert view_file(tmp_path / "a__.ply", field="prediction_2").class_names == WORDS


@pytest.mark.parametrize("format", [None, "same", "csv", "npz", "las", "laz"])
def test_a_plain_table_in_any_format(tmp_path, random, format):
    more = {"label": random.integers(9, size=COUNT), "t": np.arange(COUNT) + 2**40}
    source = write_table(tmp_path / "a.txt", random, mark=" ", prediction=np.ones(COUNT), **more)
    source.write_text(f"Site 4\n{source.read_text()}# the end\n")
    path = label(source, format, NUMBERS)
    assert path.suffix == {None: ".ply", "same": ".txt"}.get(format, f".{format}")
    content = (
        str(np.load(path)["sggnets.comments"]).encode() if format == "npz" else path.read_bytes()
    )
    assert b"Site 4" in content
    assert b"the end" in content


@pytest.mark.parametrize(
    "more",
    [
        {"t_ns": np.arange(COUNT) + 1_700_000_000_123_456_789},
        {"t": [f"1700000000.1234567{n:02}" for n in range(COUNT)]},
        {"tag": ["007"] * COUNT},
        {"label": ["floor", "wall"] * (COUNT // 2)},
        {"höhe": range(COUNT)},
        {"gps time": range(COUNT)},
    ],
)
def test_what_ply_cannot_hold_stays_a_table(tmp_path, random, more):
    source = write_table(tmp_path / "a.csv", random, **more)
    before, after = (
        list(csv.reader(p.read_text("utf-8").splitlines())) for p in (source, label(source))
    )
    assert [row[:-2] for row in after] == before
    with pytest.raises(InputError, match=rf"a\.csv: a copy as \.ply .* {next(iter(more))}"):
        label(source, "ply")


def test_floats_with_surplus_digits_become_ply(tmp_path, random):
    np.savetxt(tmp_path / "a.xyz", random.normal(size=(COUNT, 3)))
    assert label(tmp_path / "a.xyz").suffix == ".ply"


@pytest.mark.parametrize("seed", range(40))
def test_tables_keep_their_lines(tmp_path, seed):
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    mark, end = pick(",", ";", "\t", " ", "|"), pick("\n", "\r\n", "\r")
    encoding, header = pick("utf-8", "utf-16-le", "utf-16-be", "latin-1"), pick("", "{}", "# {}")
    last = pick("prediction", "kind") if header else ""
    rows = [[*map(str, random.normal(size=3).round(4)), pick("tür", "wand")] for _ in range(COUNT)]
    rows[5].pop()
    rows[9][0] = pick("nan", "#DIV/0!")
    rows[12] += [] if mark == " " else ["", ""]
    lines = [mark.join(row) for row in rows]
    if mark != "," and pick(True, False):
        lines = [line.replace(".", ",") for line in lines]
    names = [header.format(mark.join(["X", "Y", "Z", last]))] if header else []
    lines = [*pick([], ["Gelände"]), *names, *lines[:20], "", "# more", *names, *lines[20:]]
    start = "\ufeff" if "16" in encoding or (encoding == "utf-8" and pick(True, False)) else ""
    (source := tmp_path / "a.txt").write_bytes(
        (start + end.join(lines) + pick(end, "")).encode(encoding)
    )
    text = label(source, names=pick(WORDS, NUMBERS)).read_bytes().decode(encoding)
    copied = text.removeprefix(start).replace("prediction_1", "prediction").split(end)
    copied = [line for line in copied if header or "prediction" not in line]
    assert text.startswith(start)
    assert all(new.startswith(old.rstrip(mark)) for old, new in zip(lines, copied, strict=False))


@pytest.mark.parametrize("header", [(), ("0", "1", "2", "3")])
@pytest.mark.parametrize("format", [None, "same"])
def test_columns_that_were_named_keep_those_names(tmp_path, random, header, format):
    source = write_table(tmp_path / "a.csv", random, header=(), last=random.random(COUNT))
    source.write_text(",".join(header) + "\n" + source.read_text())
    assert "id" in read_cloud(label(source, format, columns="id,x,y,z")).fields


def test_a_copy_declares_what_its_input_did(tmp_path, random):
    source = write_table(tmp_path / "a.csv", random, header=("E [ft]", "N [ft]", "H [m]"))
    assert read_cloud(path := label(source)).declared.metres == (0.3048, 1)
    assert b"E [ft],N [ft],H [m]" in path.read_bytes()


@pytest.mark.parametrize("format", [None, "same", "csv", "laz"])
def test_arrays(tmp_path, random, format):
    table, points = records(random), random.normal(size=(COUNT, 3)).astype(np.float32)
    np.save(tmp_path / "records.npy", table)
    np.savez(tmp_path / "named.npz", points=points, labels=table["ring"], flag=points[:, 0] > 0)
    np.save(tmp_path / "plain.npy", points)
    paths = [label(tmp_path / name, format) for name in ("records.npy", "named.npz", "plain.npy")]
    if format is None:
        declared = parse_ply(paths[0]).header.elements[0].properties[:-2]
        assert np.dtype([(each.name, each.dtype) for each in declared]) == table.dtype


@pytest.mark.parametrize(
    "more",
    [
        {"pose": np.eye(4)},
        {"name": np.array("chair")},
        {"features": np.ones((COUNT, 5))},
        {"kind": np.array(["a", "bc"] * (COUNT // 2))},
        {"time": np.arange(COUNT) + 2**60},
        {"time": np.arange(COUNT).astype("datetime64[ns]")},
    ],
)
def test_archives_that_ply_cannot_hold_keep_all_arrays(tmp_path, random, more):
    arrays = {"points": random.normal(size=(COUNT, 3))} | more
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    back = np.load(label(label(tmp_path / "a.npz"), names=NUMBERS))
    for name, array in arrays.items():
        np.testing.assert_array_equal(back[name], array, strict=True)


def test_records_make_room_for_predictions(tmp_path, random):
    table = records(random)
    table.dtype.names = (*table.dtype.names[:-1], "prediction")
    np.save(tmp_path / "a.npy", table)
    assert "prediction_1" in np.load(label(tmp_path / "a.npy", "npz"))["points"].dtype.names


@pytest.mark.parametrize("format", [None, "same"])
def test_a_scene_keeps_its_arrays_own_values(tmp_path, random, format):
    (scene := tmp_path / "room.1").mkdir()
    np.save(scene / "coord.npy", random.random((COUNT, 3), np.float32))
    np.save(scene / "segment.npy", segment := np.arange(COUNT) % 3 - 1)
    copy = plan_copy(read_cloud(scene), format)
    copy.write(path := tmp_path / f"a{copy.suffix}", made_up(COUNT, WORDS))
    np.testing.assert_array_equal(read_cloud(path).fields["segment"], segment)
    np.testing.assert_array_equal(read_cloud(path).rows, np.load(scene / "coord.npy"))


def test_kitti(tmp_path, random):
    random.random((COUNT, 4), np.float32).tofile(tmp_path / "a.bin")
    assert read_cloud(label(tmp_path / "a.bin")).fields["intensity"].dtype == np.float32
    with pytest.raises(InputError, match="its field intensity has values"):
        label(tmp_path / "a.bin", "las")


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
@pytest.mark.parametrize(("width", "suffix"), [(1, ".ply"), (3, ".pcd")])
def test_pcd(tmp_path, random, encoding, width, suffix):
    table = np.zeros(COUNT, [("p", "f4", 3), ("rgba", "u4"), ("more", "i2", (width,))])
    table["p"], table["rgba"] = random.random((COUNT, 3)), random.integers(2**32, size=COUNT)
    table["more"], table["p"][3] = random.integers(99, size=(COUNT, width)), np.nan
    header = "# mine\nFIELDS x y z rgba more\nSIZE 4 4 4 4 2\nTYPE F F F U I\n"
    header += (
        f"COUNT 1 1 1 1 {width}\nWIDTH 8\nHEIGHT 5\nVIEWPOINT 1 2 3 1 0 0 0\nDATA {encoding}\n"
    )
    lines = (" ".join(map(str, [*point, rgba, *more])) + "\n" for point, rgba, more in table)
    body = "".join(lines).encode() if encoding == "ascii" else table.tobytes()
    (source := tmp_path / "a.pcd").write_bytes(header.encode() + body)
    path = label(label(source))
    assert path.suffix == suffix
    assert all(line in path.read_bytes() for line in (b"# mine", b"HEIGHT 5", b"VIEWPOINT 1 2 3"))
    if suffix == ".ply":
        np.testing.assert_array_equal(read_cloud(path).fields["rgba"], table["rgba"])


def write_las(path, random, kind=7):
    las = laspy.create(point_format=kind, file_version="1.4" if kind > 5 else "1.2")
    las.header.offsets, las.header.scales = UTM, [0.001] * 3
    las.add_extra_dim(laspy.ExtraBytesParams("echo", "i2", scales=[0.5], offsets=[1], no_data=[-9]))
    las.x, las.y, las.z = (UTM + random.random((COUNT, 3))).T
    las.classification, las.red, las.echo = random.integers(1, 30, (3, COUNT))
    las.vlrs.append(laspy.VLR("someone", 7, "theirs", b"kept"))
    if kind > 5:
        las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("someone", 8, "long", b"\1\2" * 9)])
    las.write(path)
    return path


@pytest.mark.parametrize("kind", [3, 7])
@pytest.mark.parametrize(("suffix", "format"), [(".las", None), (".laz", None), (".laz", "las")])
def test_las_keeps_its_records_and_header(tmp_path, random, suffix, format, kind):
    source = write_las(tmp_path / f"a{suffix}", random, kind)
    original = source.read_bytes()
    source.write_bytes(original := original[:26] + "Gerät".encode("latin-1") + original[31:])
    path = label(label(source, format), names=NUMBERS)
    before, after, copied = laspy.read(source), laspy.read(path), path.read_bytes()
    assert after.header.are_points_compressed == (path.suffix == ".laz")
    assert (copied[:96], copied[107:227]) == (original[:96], original[107:227])
    for name in before.points.array.dtype.names:
        np.testing.assert_array_equal(after.points.array[name], before.points.array[name])
    assert after.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs[0].no_data == -9
    assert after.vlrs.get_by_id("someone")[0].record_data == b"kept"
    assert [each.record_data for each in after.evlrs or []] == [b"\1\2" * 9] * (kind > 5)
    assert view_file(path, field="prediction_1").class_names == WORDS


def test_las_with_bytes_that_nothing_describes(tmp_path, random):
    las = laspy.create(point_format=1, file_version="1.2")
    las.add_extra_dim(laspy.ExtraBytesParams("secret", "17u1"))
    las.x, las.y, las.z = random.random((3, COUNT))
    las.secret = random.integers(256, size=(COUNT, 17))
    las.write(source := tmp_path / "a.las")
    source.write_bytes(source.read_bytes().replace(b"LASF_Spec", b"elsewhere"))
    copied = laspy.read(label(source)).points.array.view(np.uint8).reshape(COUNT, -1)
    np.testing.assert_array_equal(copied[:, 28:45], las.secret)


@pytest.mark.parametrize("format", ["ply", "csv", "npz"])
def test_las_in_other_formats_keeps_its_records(tmp_path, random, format):
    path = label(write_las(tmp_path / "a.laz", random), format)
    text = str(np.load(path)["sggnets.comments"]).encode() if format == "npz" else path.read_bytes()
    assert b"someone 7 (theirs): kept" in text


def test_e57_keeps_the_fields_that_reading_passes_over(tmp_path, random):
    with pye57.E57(str(source := tmp_path / "a.e57"), "w") as file:
        for name in ("north", "south"):
            columns = {f"cartesian{axis}": random.random(COUNT) for axis in "XYZ"}
            columns |= dict.fromkeys(("rowIndex", "columnIndex"), np.arange(COUNT))
            columns["intensity"] = random.random(COUNT, np.float32)
            file.write_scan_raw(columns, name=name, translation=UTM)
    back = read_cloud(path := label(source))
    assert back.fields["rowIndex"].tolist() == 2 * list(range(COUNT))
    assert back.fields["scan"].tolist() == [0] * COUNT + [1] * COUNT
    assert back.declared.metres == (1, 1)
    assert b"/data3D/1/name south" in path.read_bytes()


@pytest.mark.parametrize("kind", ["obj", "off", "stl", "stl_ascii", "glb"])
def test_meshes_stay_meshes(tmp_path, random, kind):
    mesh = trimesh.creation.icosphere(1)
    mesh.vertices += random.random(mesh.vertices.shape) / 9
    mesh.visual.vertex_colors = random.integers(256, size=(len(mesh.vertices), 4), dtype=np.uint8)
    mesh.export(source := tmp_path / f"a.{kind[:3]}", file_type=kind)
    back = trimesh.load(path := label(source), process=False)
    np.testing.assert_allclose(back.triangles, mesh.triangles, atol=1e-6)
    assert view_file(path).up == ("y" if kind == "glb" else "z")
    if kind.startswith("stl"):
        np.testing.assert_allclose(
            parse_ply(path).columns("face")["nx"], mesh.face_normals[:, 0], 1e-5
        )
    for format, cause in [("csv", "face rows"), ("las", "face rows"), ("same", "that format")]:
        with pytest.raises(InputError, match=cause):
            label(source, format)


def test_obj_keeps_what_its_corners_and_faces_refer_to(tmp_path):
    lines = ["# by hand", "mtllib a.mtl", "v 0 0 0 .123 0 1", "v 1 0 0 0 0 1", "v 1 1 0 0 0 1"]
    lines += [
        "v 0 1 0 0 0 1",
        "vt .25 .5",
        "vt .75 1",
        "vn 0 0 1",
        "f 1 2 3",
        "g lid",
        "usemtl oak",
    ]
    lines += ["f 1/1/1 2/2/1 3/-1/1 4/-2/-1 # a quad", "l 1 2"]
    (source := tmp_path / "a.obj").write_text("\n".join(lines))
    ply = parse_ply(path := label(source))
    faces = ply.columns("face")
    assert faces["texcoord"].values[6:].tolist() == [0.25, 0.5, 0.75, 1, 0.75, 1, 0.25, 0.5]
    assert faces["corner_normals"].values[9:].tolist() == [0, 0, 1] * 4
    assert (faces["group"].tolist(), ply.columns("vertex")["value1"][0]) == ([-1, 0], 0.123)
    assert {"# by hand", "mtllib a.mtl", "# a quad", "l 1 2"} <= set(ply.header.notes)
    assert view_file(path, field="material").class_names == ["oak"]


def test_a_long_legend_comes_in_short_lines(tmp_path, random):
    names = [f"the class with the number {number}" for number in range(100)]
    cloud = read_cloud(write_table(tmp_path / "a.csv", random))
    plan_copy(cloud).write(path := Path(tmp_path, "a.ply"), made_up(COUNT, names))
    assert max(map(len, parse_ply(path).header.lines)) < 1024
    assert view_file(path).class_names == names


def test_glb_keeps_the_attributes_and_names_of_its_placed_parts(tmp_path, random):
    ball, scene = trimesh.creation.icosphere(1), trimesh.Scene()
    ball.vertex_attributes["_FLOW"] = flow = random.random((len(ball.vertices), 2), np.float32)
    turn = trimesh.transformations.rotation_matrix(1, [1, 2, 3])
    scene.add_geometry(ball, node_name="ball", transform=turn)
    scene.add_geometry(box := trimesh.creation.box(), node_name="box")
    scene.add_geometry(trimesh.load_path([[0, 0, 0], [1, 1, 1]]))
    scene.export(source := tmp_path / "a.glb", include_normals=True)
    mesh = read_cloud(path := label(source)).mesh
    fields, count = mesh.vertex_fields, len(flow)
    np.testing.assert_array_equal(fields["_FLOW_1"], [*flow[:, 1], *[np.nan] * len(box.vertices)])
    np.testing.assert_allclose(fields["nx"][:count], mesh.vertices[:count, 0], atol=1e-5)
    assert view_file(path, field="node").class_names == ["ball", "box"]
    assert plan_copy(read_cloud(source)).lacks == ["lines, loose points and fans"]


@pytest.mark.parametrize("source", ["a.las", "a.csv"])
def test_a_full_disk_is_named_as_the_cause(tmp_path, random, source):
    resource = pytest.importorskip("resource")
    (write_las if source == "a.las" else write_table)(tmp_path / source, random)
    copy, limits = plan_copy(read_cloud(tmp_path / source), "laz"), resource.RLIMIT_FSIZE
    usual = resource.getrlimit(limits)
    resource.setrlimit(limits, (500, usual[1]))
    try:
        with pytest.raises(InputError, match=r"b\.laz: cannot be written: File too large"):
            copy.write(tmp_path / "b.laz", made_up(COUNT, WORDS))
    finally:
        resource.setrlimit(limits, usual)
    assert [path.name for path in tmp_path.iterdir()] == [source]
