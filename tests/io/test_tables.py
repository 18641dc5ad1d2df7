import numpy as np
import pytest

from sggnets import InputError, read_cloud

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
    with pytest.raises(InputError, match=r"a\.txt.*first column.*--columns"):
        read_cloud(path)
    np.testing.assert_array_equal(read_cloud(path, columns="id,x,y,z").points, POINTS)


def test_unnamed_normals_and_colours_are_told_apart(tmp_path):
    np.save(tmp_path / "a.npy", np.column_stack([POINTS, [[255, 0, 51]] * 4, [[0, 0.6, 0.8]] * 4]))
    cloud = read_cloud(tmp_path / "a.npy")
    np.testing.assert_allclose(cloud.features(["normals", "colour"])[0], [0, 0.6, 0.8, 1, 0, 0.2])


def test_npz_and_kitti(tmp_path):
    np.savez(tmp_path / "a.npz", points=POINTS, labels=[1, 2, 3, 4], normals=np.eye(4, 3))
    cloud = read_cloud(tmp_path / "a.npz")
    assert (cloud.labels().tolist(), cloud.normals[1].tolist()) == ([1, 2, 3, 4], [0, 1, 0])
    np.column_stack([POINTS, [0.5] * 4]).astype("<f4").tofile(tmp_path / "a.bin")
    np.testing.assert_array_equal(read_cloud(tmp_path / "a.bin").points, POINTS)
    np.column_stack([POINTS, [0.5] * 4, [1] * 4]).astype("<f4").tofile(tmp_path / "five.bin")
    with pytest.raises(InputError, match="--columns"):
        read_cloud(tmp_path / "five.bin")
    assert len(read_cloud(tmp_path / "five.bin", columns="x,y,z,intensity,ring").points) == 4
