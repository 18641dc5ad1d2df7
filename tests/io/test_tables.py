import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sggnets import InputError, read_cloud
from sggnets.io.columns import NotACloud
from sggnets.io.formats.text_layout import find_layout

POINTS = np.array([[1.5, -2.25, 3.0], [4.125, 5.0, -6.5], [-7.75, 8.5, 9.25], [0.5, 1000.25, 2.0]])


def table(separator=" ", before="", end="\n", row="{}", decimal="."):
    lines = (
        separator.join(str(value).replace(".", decimal) for value in point) for point in POINTS
    )
    return before + "".join(row.format(line) + end for line in lines)


@pytest.mark.parametrize(
    "text",
    [
        table(),
        table(","),
        table(", "),
        table("\t", "X\tY\tZ\n"),
        table("   ", row="  {} "),
        table(";", "x;y;z\r\n", "\r\n", decimal=","),
        table(" ", decimal=","),
        table(",", end="\r"),
        table(",", "\ufeffx,y,z\n"),
        table(",", "Scan of 3 May, hall 2\n\n,,\nX (m),Y (m),Z (m)\n") + ",,\n\n",
        table(" ", "4\n"),
        table(";", "//X;Y;Z\n"),
        table(" ", "# made by hand\n# x y z\n") + "# end\n",
        table('","', '"x","y","z"\n', row='"{}"', decimal=","),
        table(",", "id,Easting,Northing,Elevation,Code\n", row="17,{},tree"),
        table(",", row="P1,{}"),
        table(",", "x,y,z,\n", row="{},"),
        table(";", "sep=;\nx;y;z\n").replace("1000.25", "1,000.25"),
        table("|", "a|b|c\n"),
        table(";", decimal=",").replace("1000", "1\u00a0000"),
    ],
    ids=range(20),
)
@pytest.mark.parametrize(("name", "encoding"), [("a.csv", "utf-8"), ("A.XYZ", "utf-16")])
def test_tables_as_people_save_them(tmp_path, text, name, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    np.testing.assert_array_equal(read_cloud(tmp_path / name).points, POINTS)


def test_columns_go_by_name_and_missing_values_keep_their_rows(tmp_path):
    (path := tmp_path / "a.csv").write_text("Z,Part,X,Y\n,a,,\n3,leg,1,2\nNaN,b,0,0\n6,seat,4,5\n")
    cloud = read_cloud(path)
    assert cloud.points.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert cloud.valid.tolist() == [False, True, False, True]
    assert cloud.labels().tolist() == ["leg", "seat"]


def test_a_first_column_that_counts_is_ambiguous_until_named(tmp_path):
    np.savetxt(path := tmp_path / "a.txt", np.column_stack([np.arange(4), POINTS]))
    with pytest.raises(InputError, match=r"a\.txt.*first column.*`columns`"):
        read_cloud(path)
    np.testing.assert_array_equal(read_cloud(path, columns="id,x,y,z").points, POINTS)


def test_unnamed_normals_and_colours_are_told_apart(tmp_path):
    np.save(tmp_path / "a.npy", np.column_stack([POINTS, [[255, 0, 51]] * 4, [[0, 0.6, 0.8]] * 4]))
    cloud = read_cloud(tmp_path / "a.npy")
    np.testing.assert_allclose([*cloud.normals[0], *cloud.colours[0]], [0, 0.6, 0.8, 1, 0, 0.2])


def test_npz_and_kitti(tmp_path):
    np.savez(tmp_path / "a.npz", points=POINTS, labels=[1, 2, 3, 4], normals=np.eye(4, 3))
    cloud = read_cloud(tmp_path / "a.npz")
    assert (cloud.labels().tolist(), cloud.normals[1].tolist()) == ([1, 2, 3, 4], [0, 1, 0])
    np.column_stack([POINTS, [0.5] * 4]).astype("<f4").tofile(tmp_path / "a.bin")
    np.testing.assert_array_equal(read_cloud(tmp_path / "a.bin").points, POINTS)
    np.column_stack([POINTS, [0.5] * 4, [1] * 4]).astype("<f4").tofile(tmp_path / "five.bin")
    with pytest.raises(InputError, match="`columns`"):
        read_cloud(tmp_path / "five.bin")
    assert len(read_cloud(tmp_path / "five.bin", columns="x,y,z,intensity,ring").points) == 4


def read(tmp_path, text, name="a.csv", **options):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return read_cloud(tmp_path / name, **options)


def lines(rows, separator=" "):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("zeros", [1, 300, 200_000])
def test_a_decimal_comma_may_show_late(tmp_path, zeros):
    cloud = read(tmp_path, "x\ty\tz\n" + "0\t0\t0\n" * zeros + "3,178\t2,687\t1\n0,5\t1\t2\n")
    assert cloud.rows[zeros:].tolist() == [[3.178, 2.687, 1], [0.5, 1, 2]]


@pytest.mark.parametrize(
    "text",
    [
        "264\t185\t448\n1,525\t1,181\t815\n",
        "264;185;448\n1.525;1.181;815\n",
        '264,185,448\n"1,525","1,181",815\n',
        "2,264 1,185 3,448\n1,525 1,181 2,815\n",
        "264;185;448\n" * 300 + "1,525;1,181;815\n",
    ],
    ids=range(5),
)
def test_a_mark_that_could_set_thousands_apart_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="fraction or thousands"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("264\t185\t448\n1,525\t1,181,000\t815\n", [1525, 1181000, 815]),
        ("1.264,5;185;448\n1.525;1,5;815\n", [1525, 1.5, 815]),
        ("1,264;2,185;3,448\n1,525;1,181;2,815\n", [1.525, 1.181, 2.815]),
        ("101.264 202.185 303.448\n", [101.264, 202.185, 303.448]),
        ("0.5;1;2\n1'525.5;\u22121e3;+2\n", [1525.5, -1000, 2]),
    ],
)
def test_other_numbers_settle_what_a_mark_means(tmp_path, text, last):
    assert read(tmp_path, text).rows[-1].tolist() == last


def test_hashes_start_labels_errors_and_comments(tmp_path):
    text = "# a scan\npart,x,y,z\n#1 bolt,1,2,3\n# checked, twice\nnut,4,5,6\n#N/A,7,8,9\n"
    assert read(tmp_path, text).labels().tolist() == ["#1 bolt", "nut", ""]
    cloud = read(tmp_path, "x,y,z\n#DIV/0!,1,2\n1,2,3\n#4,5,6\n#N/A,#N/A,#N/A\n7,8,9\n")
    assert cloud.valid.tolist() == [False, True, False, True]


@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize("header", [[], [["x", "y", "z", "label"]]])
def test_word_labels_may_have_gaps(tmp_path, separator, header):
    labels = ["", "", "rust", ""]
    rows = [[*point, label] for point, label in zip(POINTS, labels, strict=True)]
    cloud = read(tmp_path, lines(header + rows, separator), columns="x,y,z,label")
    assert cloud.labels().tolist() == labels


def test_fields_keep_their_values(tmp_path):
    text = "x,y,z,t,big,tag,höhe,gap,late,when\n"
    text += "1,2,3,1700000000123456789,1,007,1,,1,2024-01-01 12:00:00\n" * 300
    text += f"1,2,3,1700000000123456791,{2**64 - 1},12,2.5,{2**60 + 1},tree,2024-01-01 12:00:01\n"
    fields = read(tmp_path, text).fields
    assert {name: column[[0, -1]].tolist() for name, column in fields.items()} == {
        "t": [1700000000123456789, 1700000000123456791],
        "big": [1, 2**64 - 1],
        "tag": ["007", "12"],
        "höhe": [1, 2.5],
        "gap": ["", str(2**60 + 1)],
        "late": ["1", "tree"],
        "when": ["2024-01-01 12:00:00", "2024-01-01 12:00:01"],
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,z\n1,oops,3\n4,5,6\n7,8,9\n", "line 2, column 2.*oops"),
        ("title\n" + "1.5 2.5 3.5\n" * 100_000 + "1.5 2.5\n", "line 100002 has 2 values"),
        ('x,y,z,part\n1,2,3,"a\n4,5,6,b"\n7,8,9,c\n', "line 2 has a quote"),
        ("0.5;1.5;2.5\n0,5;1,5;2,5\n", "line 2, column 1"),
        ("about 1;2;3\n4;5;6\n7;8;9\n", "line 1, column 1"),
        (lines([[n, 0.5, 1.5, 2.5 if n < 300 else "oops"] for n in range(301)]), "line 301"),
        (lines([[n, 5, 1, 2 if n < 300 else "oops"] for n in range(301)]), "first column"),
        ("1 2 3\n4 5 6\n7\n", "line 3 has 1"),
        ("x,y,z,x\n1,2,3,4\n", "several columns named x"),
        ("x (m),y (ft),z\n1,2,3\n", "different units"),
    ],
    ids=range(10),
)
def test_a_fault_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [table(",", "length,width,height\n"), table(",", "r,g,b\n"), "file,kg\na,1\n", "Hello\n"],
)
def test_other_tables_are_not_clouds(tmp_path, text):
    with pytest.raises(NotACloud, match=r"a\.csv"):
        read(tmp_path, text)


@pytest.mark.parametrize("header", ["col1,col2,col3", "0,1,2", "# x y z", "# columns: x, y, z"])
def test_headers_that_only_count_or_are_comments(tmp_path, header):
    np.testing.assert_array_equal(read(tmp_path, table(",", header + "\n")).points, POINTS)


@pytest.mark.parametrize(
    ("header", "metres", "degrees"),
    [
        ("x y z", None, False),
        ("X (ft) Y (ft) Z (m)", (0.3048, 1), False),
        ("x_mm y_mm z_mm", (0.001, 0.001), False),
        ("Easting[ftUS] Northing[ftUS] Height", (1200 / 3937, 1200 / 3937), False),
        ("lng lat alt_m", None, True),
    ],
)
def test_a_header_declares_units(tmp_path, header, metres, degrees):
    for columns in (None, "x,y,z"):
        cloud = read(tmp_path, table(" ", header + "\n"), columns=columns)
        assert (cloud.declared.metres, cloud.declared.degrees) == (metres, degrees)
        np.testing.assert_array_equal(cloud.points, POINTS)


def test_pts(tmp_path):
    cloud = read(tmp_path, "1\n1.5 2 3 -900 1 0 1\n1\n4.5 5 6 80 0 1 1\n", "a.pts")
    assert cloud.fields["intensity"].tolist() == [-900, 80]
    assert (cloud.declared.intensity_range, cloud.declared.colour_range) == ((-2048, 2047), 255)
    cloud = read(tmp_path, "2\n1.5 2 3 900\n4.5 5 6 80\n", "a.pts")
    assert (cloud.fields["intensity"].tolist(), cloud.declared.intensity_range) == ([900, 80], None)


def random_table(random):
    """A table's bytes, its points and labels, and the lines that are its rows."""
    separator = random.choice([" ", "   ", "\t", ",", ", ", ";", "|"])
    decimal = "." if "," in separator else random.choice([".", ","])
    points = (random.normal(size=(random.integers(2, 300), 3)) * 10 ** random.integers(4)).round(4)
    labels = random.choice(["Tür", "mur", "#2", "007"], len(points))
    labels[0] = "Tür"
    names, order = np.array(["X", "Y", "Z", "label"]), np.arange(4)
    text = ["Scan of 3 May, hall 2", ""][: random.integers(3)]
    if random.random() < 0.6:
        order = random.permutation(4)
        text.append(separator.join(names[order]))
    numbers = []
    for point, label in zip(points, labels, strict=True):
        if random.random() < 0.01:
            text.append(random.choice(["", "# a pause", "// 1 2"]))
        cells = np.array([*(f"{value:.4f}".replace(".", decimal) for value in point), label])
        numbers.append(len(text))
        text.append(separator.join(cells[order]))
    end = random.choice(["\n", "\r\n", "\r"])
    encoding = random.choice(["utf-8", "utf-8-sig", "utf-16", "latin-1"])
    return (end.join(text) + random.choice(["", end])).encode(encoding), points, labels, numbers


@pytest.mark.parametrize("seed", range(100))
def test_random_tables_come_back(tmp_path, seed):
    data, points, labels, numbers = random_table(np.random.default_rng(seed))
    (path := tmp_path / "a.txt").write_bytes(data)
    cloud = read_cloud(path)
    np.testing.assert_array_equal(cloud.rows, points)
    assert [column.tolist() for column in cloud.fields.values()] == [labels.tolist()]
    layout = find_layout(path)
    with path.open(encoding=layout.encoding, newline="") as file:
        assert [n for n, line in enumerate(file) if layout.is_row(n, line)] == numbers


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_table_of_many_blocks_keeps_its_order_and_words(tmp_path, encoding):
    count, words = 90_000, ["床", "壁", "天井"]
    text = lines([[row + 0.5, 1, 2, words[row * 3 // count]] for row in range(count)], ",")
    (tmp_path / "a.csv").write_text("x,y,z,label\n" + text, encoding)
    cloud = read_cloud(tmp_path / "a.csv")
    np.testing.assert_array_equal(cloud.rows[:, 0], np.arange(count) + 0.5)
    np.testing.assert_array_equal(cloud.labels(), np.repeat(words, count // 3))


@pytest.mark.parametrize("suffix", ["txt", "npy", "npz", "bin"])
def test_mangled_files_are_read_or_refused(tmp_path, suffix):
    random, path, refused = np.random.default_rng(0), tmp_path / f"a.{suffix}", 0
    writers = {"npy": np.save, "npz": np.savez, "bin": lambda to, x: x.astype("<f4").tofile(to)}
    for _ in range(60):
        if suffix == "txt":
            path.write_bytes(random_table(random)[0][:600])
        else:
            writers[suffix](path, random.random((8, 4)))
        data = bytearray(path.read_bytes())
        for place in random.integers(len(data), size=3):
            data[place : place + random.integers(3)] = random.bytes(random.integers(3))
        path.write_bytes(data)
        try:
            assert read_cloud(path).rows.shape[1:] == (3,)
        except InputError:
            refused += 1
    assert refused


def test_threads_leave_the_warning_filters_alone(tmp_path):
    read(tmp_path, table())
    filters, before = warnings.filters, list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        clouds = list(pool.map(read_cloud, [tmp_path / "a.csv"] * 40))
    assert all(np.array_equal(cloud.points, POINTS) for cloud in clouds)
    assert warnings.filters is filters
    assert filters == before
