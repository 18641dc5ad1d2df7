import warnings

import numpy as np
import pytest

from sggnets.io.files import replacing, write_atomically
from sggnets.pictures.figures import View, draw_confusion
from sggnets.pictures.views import draw


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "a").write_text("old")

    def fail():
        with replacing(path) as temporary:
            temporary.write_text("half")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full") as raised:
        fail()
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
    assert raised.value.filename == str(path)


def test_the_longest_name_can_be_written(tmp_path):
    write_atomically(path := tmp_path / ("a" * 250 + ".ply"), b"new")
    assert path.read_bytes() == b"new"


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


def test_any_name_is_drawn_without_a_warning(tmp_path):
    names = ["st\udcfchle", "椅子\t"]
    view = View(np.random.default_rng(0).random((50, 3)), names[0], np.arange(50) % 2, names)
    with warnings.catch_warnings(action="error"):
        draw(tmp_path / "a.png", view)
        draw(tmp_path / "a.html", view)
        draw_confusion(tmp_path / "b.png", [[1, 0], [0, 1]], names)
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("strays", [[[9, 9, 9]], [[0, 0, 0]] * 900, [[5, 5, -9999]] * 5])
def test_strays_do_not_set_the_frame(strays):
    points = 5 + np.random.default_rng(0).random((500, 3))
    drawn = View(np.vstack([points, strays])).for_drawing().points
    np.testing.assert_allclose(drawn, View(points).for_drawing().points)
    assert len(drawn) == len(points)
