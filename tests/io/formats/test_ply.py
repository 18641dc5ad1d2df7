import struct
import tracemalloc

import numpy as np
import pytest
import trimesh
from mangling import check_mangled, read

from sggnets import InputError, read_cloud
from sggnets.io.formats.ply import parse_ply

ENCODINGS = ["ascii", "binary_little_endian", "binary_big_endian"]
INTEGERS = {"char": "b", "uchar": "B", "short": "h", "uint16": "H", "int": "i", "uint": "I"}
CODES = INTEGERS | {"float": "f", "float32": "f", "double": "d", "int64": "q"}
XYZ = ["float x", "float y", "float z"]


def write(elements, encoding="ascii", comments=(), end=b"\n"):
    """`elements` is {name: (properties as the header has them, rows)}."""
    header, body = [b"ply", f"format {encoding} 1.0".encode(), *comments], []
    order = ">" if encoding == "binary_big_endian" else "<"
    for name, (properties, rows) in elements.items():
        header.append(f"element {name} {len(rows)}".encode())
        header += [f"property {each}".encode() for each in properties]
        for row in rows:
            codes, values = "", []
            for words, value in zip(map(str.split, properties), row, strict=True):
                if words[0] == "list":
                    codes += CODES[words[1]] + CODES[words[2]] * len(value)
                    values += [len(value), *value]
                else:
                    codes += CODES[words[0]]
                    values.append(value)
            text = " ".join(map(str, values)).encode() + end
            body.append(text if encoding == "ascii" else struct.pack(order + codes, *values))
    return end.join([*header, b"end_header", b""]) + b"".join(body)


def random_elements(random):
    def numbers(kind, count):
        if kind in INTEGERS:
            limits = np.iinfo(CODES[kind])
            return random.integers(limits.min, limits.max, count, endpoint=True).tolist()
        return random.normal(size=count).astype(np.float32).tolist()

    def element(count, properties, columns):
        for index in range(random.integers(4)):
            kind, place = random.choice([*INTEGERS, "float", "double"]), random.integers(4)
            if random.random() < 0.4:
                lengths = random.integers(random.choice([0, 3]), 4, count)
                properties.insert(place, f"list {random.choice(list(INTEGERS))} {kind} p{index}")
                columns.insert(place, [numbers(kind, length) for length in lengths])
            else:
                properties.insert(place, f"{kind} p{index}")
                columns.insert(place, numbers(kind, count))
        return properties, list(zip(*columns, strict=True))

    lengths = random.choice([[3, 3], [4, 4], [3, 6]])
    faces = [
        random.permutation(12)[: random.integers(*lengths, endpoint=True)].tolist()
        for _ in range(9)
    ]
    elements = {
        "vertex": element(12, [*XYZ], [numbers("float", 12) for _ in XYZ]),
        "face": element(9, ["list uchar int vertex_indices"], [faces]),
        "camera": element(1, ["float view_px"], [[0.5]]),
        "edge": element(0, ["list uchar int ends"], [[]]),
        "nothing": ([], []),
    }
    return {name: elements[name] for name in random.permutation(list(elements))}


def as_lists(column):
    if isinstance(column, np.ndarray):
        return column.tolist()
    return [part.tolist() for part in np.split(column.values, column.lengths.cumsum())[:-1]]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_any_layout_comes_back_whole(tmp_path, encoding):
    comments = [b"comment C:\\M\xfcller end_header", b"obj_info element vertex 3"]
    for seed in range(25):
        random = np.random.default_rng(seed)
        elements, end = random_elements(random), [b"\n", b"\r\n"][seed % 2]
        cloud = read(tmp_path, "a.ply", write(elements, encoding, comments, end), samples=50)
        ply = parse_ply(tmp_path / "a.ply")
        assert (ply.header.encoding, ply.header.comments) == (encoding, comments)
        assert [element.name for element in ply.header.elements] == list(elements)
        for table, (_, rows) in zip(ply.tables, elements.values(), strict=True):
            assert list(zip(*map(as_lists, table), strict=True)) == rows
        vertices, faces = ply.columns("vertex"), ply.columns("face")
        np.testing.assert_array_equal(cloud.mesh.vertices.T, [vertices[axis] for axis in "xyz"])
        assert as_lists(cloud.mesh.faces) == as_lists(faces["vertex_indices"])


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("seed", [0, 3])
def test_mangled(tmp_path, encoding, seed):
    check_mangled(tmp_path, "a.ply", write(random_elements(np.random.default_rng(seed)), encoding))


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_what_trimesh_writes(tmp_path, encoding):
    ball = trimesh.creation.icosphere(1)
    ball.visual.face_colors = np.random.default_rng(0).integers(256, size=(80, 4), dtype=np.uint8)
    cloud = read(tmp_path, "a.ply", ball.export(file_type="ply", encoding=encoding))
    np.testing.assert_allclose(cloud.mesh.vertices, ball.vertices, atol=1e-7)
    np.testing.assert_array_equal(cloud.mesh.triangles, ball.faces)
    if encoding == "binary":  # Its text has no face colours.
        assert cloud.declared.colour_range == 255
        np.testing.assert_array_equal(cloud.mesh.face_fields["red"], ball.visual.face_colors[:, 0])


def test_text_keeps_its_digits(tmp_path):
    rows = [(500000.12, 5400000.27, 31.5, 2**60 + 1, "3.0")]
    cloud = read(tmp_path, "a.ply", write({"vertex": ([*XYZ, "int64 t", "uchar label"], rows)}))
    assert cloud.rows.tolist() == [[500000.12, 5400000.27, 31.5]]
    assert (cloud.fields["t"].tolist(), cloud.fields["label"].tolist()) == ([2**60 + 1], [3])
    assert cloud.mesh is None


def test_mixed_line_ends_blank_lines_and_padding(tmp_path):
    header = "ply\r\nformat ascii 1.0\nelement vertex 3\rproperty float x\r\n\n"
    header += "property float y\nproperty float z \nend_header \r"
    cloud = read(tmp_path, "a.ply", header + "1 2 3\r\n\n 4\t5  6 \r7 8 9\n\n\0\0")
    assert cloud.rows.tolist() == [[1, 2, 3], [4, 5, 6], [7, 8, 9]]
    # The first byte of the first row is a line feed.
    rows = [(10, 2, 3)]
    binary = write({"vertex": (["uchar x", "uchar y", "uchar z"], rows)}, ENCODINGS[1])
    assert read(tmp_path, "a.ply", binary + b"\n\0").rows.tolist() == [[10, 2, 3]]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    ("count", "cause"), [(2, "more"), (4, "announces 4"), (200_000_001, "the limit is")]
)
def test_a_wrong_count_is_refused(tmp_path, encoding, count, cause):
    content = write({"vertex": (XYZ, [(1, 2, 3)] * 3)}, encoding)
    with pytest.raises(InputError, match=cause):
        read(tmp_path, "a.ply", content.replace(b"vertex 3", b"vertex %d" % count))


def test_an_integer_is_not_wrapped(tmp_path):
    with pytest.raises(InputError, match="300 where an integer"):
        read(tmp_path, "a.ply", write({"vertex": ([*XYZ, "uchar label"], [(1, 2, 3, 300)])}))


@pytest.mark.parametrize(("kind", "top"), [("uchar", 255), ("uint16", None), ("float", None)])
def test_only_bytes_settle_the_colour_range(tmp_path, kind, top):
    properties = XYZ + [f"{kind} {name}" for name in ("red", "green", "blue")]
    cloud = read(tmp_path, "a.ply", write({"vertex": (properties, [(0, 0, 0, 1, 1, 0)])}))
    assert cloud.declared.colour_range == top


def test_a_splat_has_colours(tmp_path):
    properties = XYZ + [f"float f_dc_{index}" for index in range(3)]
    cloud = read(tmp_path, "a.ply", write({"vertex": (properties, [(0, 0, 0, 1, -9, 9)])}))
    colour = [cloud.fields[name][0] for name in ("red", "green", "blue")]
    assert colour == pytest.approx([0.78209479, 0, 1])
    assert cloud.declared.colour_range == 1


def test_text_takes_little_memory(tmp_path):
    count, properties = 100_000, [*XYZ, "uchar red", "uchar green", "uchar blue"]
    header = write({"vertex": (properties, [])}).replace(b"vertex 0", b"vertex %d" % count)
    (tmp_path / "a.ply").write_bytes(header + b"500000.123 5400000.456 78.9 10 20 30\n" * count)
    read(tmp_path, "b.ply", write({"vertex": (XYZ, [(1, 2, 3)])}))  # Imports are not counted.
    tracemalloc.start()
    rows = read_cloud(tmp_path / "a.ply").rows
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (rows == [500000.123, 5400000.456, 78.9]).all()
    assert peak < 150 * count
