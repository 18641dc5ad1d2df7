import subprocess
import sys
import warnings

import numpy as np
import pytest
from PIL import Image

from sggnets.pictures.figures import draw_confusion
from sggnets.pictures.view import View
from sggnets.pictures.views import draw

POINTS = np.random.default_rng(0).random((50, 3))


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB")).astype(int)


def test_any_name_is_drawn_without_a_warning(tmp_path):
    names = ["st\udcfchle", "椅子\t", r"$\frac$", "_b" * 200]
    view = View(POINTS, " ".join(names), np.arange(50) % 4, names)
    with warnings.catch_warnings(action="error"):
        draw(tmp_path / "a.png", view)
        draw(tmp_path / "a.html", view)
        draw_confusion(tmp_path / "b.png", np.eye(4, dtype=int).tolist(), names)
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    "points",
    [
        POINTS[:1],
        POINTS[:2],
        np.ones((50, 3)),
        POINTS * [0, 0, 1],
        POINTS * 1e-20,
        POINTS[None, :3],
    ],
)
def test_the_least_of_clouds_is_drawn(tmp_path, points):
    with warnings.catch_warnings(action="error"):
        draw(tmp_path / "a.png", View(points, scene=True))
        draw(tmp_path / "a.html", View(points))
    assert (np.ptp(pixels(tmp_path / "a.png"), axis=2) > 30).sum() > 100


def test_a_ceiling_does_not_cover_its_room(tmp_path):
    grid = np.indices((30, 30, 2)).reshape(3, -1).T
    draw(
        tmp_path / "a.png", View(grid * [1, 1, 9], "", grid[:, 2], ["floor", "ceiling"], scene=True)
    )
    _, green, blue = pixels(tmp_path / "a.png").T
    assert (blue > green + 30).sum() > 100 * (green > blue + 30).sum() > 0


def test_drawing_needs_no_torch(tmp_path):
    np.save(tmp_path / "a.npy", POINTS)
    code = (
        "import sys; from pathlib import Path; from sggnets.pictures.views import draw, view_file;"
        "path = Path(sys.argv[1]); draw(path.with_suffix('.png'), view_file(path));"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "a.npy"]).returncode == 0
