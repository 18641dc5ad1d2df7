import numpy as np
import pytest

from sggnets import InputError, read_cloud
from sggnets.io.columns import NotACloud

RANDOM = np.random.default_rng(0)
COUNT = 120
POINTS = (RANDOM.normal(size=(COUNT, 3)) * [3, 1, 0.5]).round(4)
LABELS, ROWS = RANDOM.integers(3, size=COUNT), np.arange(COUNT)
VALUES = dict(zip("xyz", POINTS.T, strict=True)) | {"label": LABELS, "id": ROWS, "i": ROWS % 7 / 8}


def write(tmp_path, holds, header=None, suffix="csv"):
    """A file of the columns in `holds`, under the names in `header`."""
    path, columns = tmp_path / f"a.{suffix}", [VALUES[name] for name in holds.split(",")]
    if suffix == "csv":
        np.savetxt(path, np.transpose(columns), "%g", ",", header=header or "", comments="")
    elif suffix == "npz":
        np.savez(path, **dict(zip(header.split(","), columns, strict=True)))
    elif suffix == "bin":
        np.transpose(columns).astype("<f4").tofile(path)
    else:
        np.save(path, np.rec.fromarrays(columns, names=header) if header else np.transpose(columns))
    return path


@pytest.mark.parametrize("suffix", ["csv", "npz", "npy"])
@pytest.mark.parametrize("option", ["columns", "usual_columns"])
@pytest.mark.parametrize(
    ("holds", "header", "columns"),
    [
        ("label,z,y,x", "label,H,N,E", "E,N,H"),
        ("label,z,y,x", "label,w,v,u", "U, V, W"),
        ("y,z,x,label", "x_m,y_m,z_m,label", "z_m,x_m,y_m"),
        ("y,x,z,label,id", "N,E,H,code,label", "x=E,y=N,z=H,label=code"),
        ("x,y,z,label", "x,y,z,code", "label=code"),
        ("id,z,y,x,label", "id,z,y,x,label", "x,y,z"),
        ("id,x,y,z,label", "id,x,y,z,label", "id,x,y,z"),
        ("id,x,y,z,label", "id,east,north,up,label", "id,east,north,up"),
        ("id,x,y,z,label", "no,u,v,w,code", "id,x,y,z,label"),
    ],
)
def test_columns_of_a_file_with_names(tmp_path, holds, header, columns, option, suffix):
    cloud = read_cloud(write(tmp_path, holds, header, suffix), **{option: columns})
    np.testing.assert_array_equal(cloud.points, POINTS)
    np.testing.assert_array_equal(cloud.labels(), LABELS)


@pytest.mark.parametrize("columns", ["x,z,y", "y,z,x"])
def test_x_y_and_z_in_another_order_rename_the_columns(tmp_path, columns):
    cloud = read_cloud(write(tmp_path, columns, "x,y,z"), columns=columns)
    np.testing.assert_array_equal(cloud.points, POINTS)


@pytest.mark.parametrize("columns", ["u,v,q", "x=u,y=v", "x=u,y=u,z=w", "x=u,y=v,z=q", "a,x,y,z"])
def test_columns_that_do_not_fit_are_refused(tmp_path, columns):
    with pytest.raises(InputError, match="`columns`"):
        read_cloud(write(tmp_path, "x,y,z", "u,v,w"), columns=columns)


@pytest.mark.parametrize(
    ("usual", "holds", "header", "suffix"),
    [
        ("id,x,y,z,label", "id,x,y,z,label", None, "csv"),
        ("id,x,y,z,label", "id,x,y,z", None, "csv"),
        ("id,x,y,z,label", "x,y,z", None, "npy"),
        ("id,x,y,z,label", "z,y,x,i,id", "z,y,x,i,n", "csv"),
        ("id,x,y,z", "id,x,y,z,label", None, "npy"),
        ("label,x,y,z,i", "x,y,z,i", None, "csv"),
        ("label,x,y,z,i", "label,x,y,z", None, "csv"),
        ("x,z,y,label", "x,z,y", None, "csv"),
        ("x=u,y=v,z=w,label=code", "z,y,x", "w,v,u", "csv"),
        ("x=u,y=v,z=w,label=code", "x,y,z", "x,y,z", "csv"),
        ("u,v,w", "x,y,z", None, "csv"),
        ("x,y,z,i,label", "x,y,z,i,label", None, "bin"),
        ("x,y,z,i,label", "x,y,z,i", None, "bin"),
    ],
)
def test_usual_columns_apply_where_they_fit(tmp_path, usual, holds, header, suffix):
    cloud = read_cloud(write(tmp_path, holds, header, suffix), usual_columns=usual)
    np.testing.assert_allclose(cloud.points, POINTS, rtol=1e-6)


@pytest.mark.parametrize(
    ("usual", "holds"),
    [("id,x,y,z,label", "x,y,z,label"), ("id,t,x,y,z,label", "x,y,z,i"), ("u,v,w", "x,y,z,i")],
)
def test_usual_columns_that_do_not_fit_are_refused(tmp_path, usual, holds):
    with pytest.raises(InputError, match=r"do not fit.*`columns`"):
        read_cloud(write(tmp_path, holds), usual_columns=usual)


def read_array(tmp_path, *columns):
    np.save(tmp_path / "a.npy", np.column_stack(columns))
    return read_cloud(tmp_path / "a.npy")


@pytest.mark.parametrize(
    "columns",
    [
        (np.full(COUNT, 3), POINTS),
        (LABELS, POINTS, LABELS),
        (LABELS, LABELS, POINTS),
        (LABELS, (1000 * POINTS).round()),
        (ROWS / 100, POINTS),
        (ROWS // 8 / 10 + 0.05, POINTS, LABELS),
        (1.7e9 + RANDOM.random(COUNT), POINTS),
    ],
)
def test_a_leading_label_or_time_is_not_taken_for_x(tmp_path, columns):
    with pytest.raises(InputError, match=r"first column.*`columns`"):
        read_array(tmp_path, *columns)


SORTED = POINTS[POINTS[:, 0].argsort()]
GRID = np.column_stack([ROWS // 10 / 4, ROWS % 10 / 4, POINTS[:, 2]])


@pytest.mark.parametrize(
    ("points", "rest"),
    [
        (SORTED, LABELS),
        (SORTED, POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True)),
        (GRID, VALUES["i"]),
        ((100 * POINTS).round(), LABELS),
        (POINTS + np.array([5e5, 5e6, 0]), VALUES["i"]),
    ],
)
def test_sorted_gridded_and_whole_coordinates_are_coordinates(tmp_path, points, rest):
    np.testing.assert_array_equal(read_array(tmp_path, points, rest).points, points)


def test_intensity_return_and_class_are_no_colour(tmp_path):
    assert read_array(tmp_path, POINTS, 2 * ROWS, 1 + ROWS % 2, LABELS).colours is None
    colours = 255 * np.eye(3)[ROWS % 2]
    np.testing.assert_array_equal(read_array(tmp_path, POINTS, colours).colours, colours / 255)


@pytest.mark.parametrize("width", [3, 4, 5, 6, 8])
@pytest.mark.parametrize("scale", [0.1, 10])
def test_only_a_bin_of_four_columns_reads_unnamed(tmp_path, width, scale):
    random = np.random.default_rng(width)
    points = np.abs(random.normal(size=(1200, 3))) * [3, 1, 0.5] * scale
    rows = np.column_stack([points, random.random((1200, width - 3))]).astype("<f4")
    rows.tofile(path := tmp_path / "a.bin")
    names = ["x", "y", "z", *"abcde"][:width]
    np.testing.assert_array_equal(read_cloud(path, columns=names).points, rows[:, :3])
    if width == 4:
        np.testing.assert_array_equal(read_cloud(path).points, rows[:, :3])
    else:
        with pytest.raises(InputError, match="`columns`"):
            read_cloud(path)


@pytest.mark.parametrize("kind", ["<f4", ">f8", "<i2", "<f2"])
@pytest.mark.parametrize("order", "CF")
def test_arrays_come_back(tmp_path, kind, order):
    array = np.array(np.column_stack([100 * POINTS, LABELS]), kind, order=order)
    np.save(tmp_path / "a.npy", array)
    np.savez_compressed(tmp_path / "a.npz", points=array, t=ROWS + 2**60)
    for name in ("a.npy", "a.npz"):
        cloud = read_cloud(tmp_path / name, columns="x,y,z,label")
        np.testing.assert_array_equal(cloud.points, array[:, :3])
        np.testing.assert_array_equal(cloud.labels(), LABELS)
    assert cloud.fields["t"].tolist() == (ROWS + 2**60).tolist()


@pytest.mark.parametrize("option", ["columns", "usual_columns"])
def test_names_from_a_header_do_not_make_another_table_a_cloud(tmp_path, option):
    with pytest.raises(NotACloud):
        read_cloud(write(tmp_path, "x,y,z", "year,price,qty"), **{option: "E,N,H"})


def test_columns_may_not_shift_the_coordinates_of_a_header(tmp_path):
    with pytest.raises(InputError, match="different places"):
        read_cloud(write(tmp_path, "id,x,y,z,label", "id,x,y,z,class"), columns="x,y,z,label")
