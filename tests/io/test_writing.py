import laspy
import numpy as np
import pytest

from sggnets import read_cloud
from sggnets.io.cloud import Cloud
from sggnets.io.files import replacing
from sggnets.io.labelled import write_labelled
from sggnets.pictures.figures import View
from sggnets.pictures.views import draw, view_file

UTM = np.array([639_913.26, 5_485_143.14, 84.7])


def test_a_labelled_ply_keeps_every_row_and_field(tmp_path):
    rows = UTM + np.random.default_rng(0).random((5, 3))
    rows[2] = np.nan
    fields = {
        "red": np.arange(5, dtype=np.uint8),
        "gps time": np.arange(5) + 2**40,
        "kind": np.array(list("abaab")),
    }
    labels = np.array([1, 0, -1, 1, 1])
    write_labelled(tmp_path / "a.ply", Cloud(rows, fields), labels, np.ones(5), ["seat", 'le"g\n'])
    back = read_cloud(tmp_path / "a.ply")
    np.testing.assert_array_equal(back.rows, rows)
    assert back.fields["prediction"].tolist() == labels.tolist()
    assert back.fields["gps_time"].tolist() == fields["gps time"].tolist()
    assert (back.fields["red"].dtype, back.fields["kind"].tolist()) == (np.uint8, [0, 1, 0, 0, 1])
    assert [name for _, name, _ in view_file(tmp_path / "a.ply").legend()] == ["seat", 'le"g\n']


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_a_labelled_las_keeps_its_records_and_header(tmp_path, suffix):
    las = laspy.create(point_format=7, file_version="1.4")
    las.header.offsets, las.header.scales = UTM, [0.001] * 3
    las.x, las.y, las.z = (UTM + np.random.default_rng(0).random((6, 3))).T
    las.classification, las.red = np.arange(6), np.arange(6) * 1000
    las.vlrs.append(laspy.VLR("someone", 7, "theirs", b"kept"))
    las.write(source := tmp_path / f"0{suffix}")
    for number in (1, 2):  # The second time, the file has predictions already.
        labels = (np.arange(6) + number) % 2
        target = tmp_path / f"{number}{suffix}"
        write_labelled(target, read_cloud(source), labels, np.ones(6), ["2", "6"])
        back, source = laspy.read(target), target
        assert back.header.are_points_compressed == (suffix == ".laz")
        assert back.prediction.tolist() == np.array([2, 6])[labels].tolist()
        assert all(
            (back.points.array[n] == las.points.array[n]).all()
            for n in las.points.array.dtype.names
        )
        assert back.vlrs.get_by_id("someone")[0].record_data == b"kept"
        np.testing.assert_array_equal(back.xyz, las.xyz)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "a").write_text("old")

    def fail():
        with replacing(path) as temporary:
            temporary.write_text("half")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        fail()
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_names_stay_text_in_pictures(tmp_path):
    name = r"</script><img src=x> $\frac$"
    view = View(np.random.default_rng(0).random((50, 3)), name, np.arange(50) % 2, [name, "_b"])
    draw(tmp_path / "a.png", view)
    draw(tmp_path / "a.html", view)
    page = (tmp_path / "a.html").read_text()
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert "img src=x" in page
    assert "<img src=x" not in page
    assert "u003cimg" not in page
    assert "<script src" not in page
