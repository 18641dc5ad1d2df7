import numpy as np
import pytest
import trimesh

from sggnets.pictures.raster import render
from sggnets.pictures.solid import MOST_POINTS, Solid, camera
from sggnets.pictures.view import View

ABOVE = camera(0, 90)


def drawn(points, looking=ABOVE, side=100):
    return render(Solid.of(View(points)), looking, side, side)


def covered_area(raster):
    return (raster.shown >= 0).mean() * raster.width**2


def test_a_mesh_shows_the_triangles_that_face_the_camera():
    box, looking = trimesh.creation.box((1, 2, 3)), camera(35, 25)
    raster = drawn(box.triangles, looking)
    areas = np.bincount(raster.shown[raster.shown >= 0], minlength=12) / raster.shown.size
    wanted = (box.area_faces * (box.face_normals @ looking[:, 2])).clip(0)
    np.testing.assert_allclose(areas * raster.width**2, wanted, atol=0.03)
    lights = [np.median(raster.light[raster.shown == each]) for each in np.flatnonzero(wanted)]
    assert len(np.unique(np.round(lights, 2))) == 3


@pytest.mark.parametrize("as_mesh", [True, False])
def test_a_nut_is_solid_and_shows_its_hole(as_mesh):
    nut = trimesh.creation.annulus(0.5, 1, 0.7, sections=6)
    raster = drawn(
        nut.triangles if as_mesh else trimesh.sample.sample_surface(nut, 2048, seed=0)[0]
    )
    from_centre = np.hypot(*(np.indices(raster.shown.shape) - 100)) * raster.width / 200
    assert (raster.shown[from_centre < 0.3] < 0).all()
    assert (raster.shown[(from_centre > 0.52) & (from_centre < 0.85)] >= 0).mean() > 0.99


def test_near_points_hide_far_ones_and_north_is_up():
    grid = np.indices((40, 40, 2)).reshape(3, -1).T * [1.0, 1, 9]
    x, y, z = grid[drawn(grid).shown[20:-20, 20:-20]].transpose(2, 0, 1)
    assert (z == 9).all()
    assert x[:, 0].max() < x[:, -1].min()
    assert y[0].min() > y[-1].max()


@pytest.mark.parametrize("strays", [[[9, 9, 9]], [[0, 0, 0]] * 900, [[5, 5, -9999]] * 5])
def test_strays_do_not_set_the_frame(strays):
    points = 5 + np.random.default_rng(0).random((500, 3))
    solid = Solid.of(View(np.vstack([points, strays])))
    np.testing.assert_allclose(solid.points, Solid.of(View(points)).points)
    assert solid.note == "far points left out"


def test_low_noise_under_a_wide_survey_does_not_set_the_frame():
    ground = np.random.default_rng(0).random((5000, 3)) * [100, 100, 1]
    assert np.ptp(Solid.of(View(np.vstack([ground, [50, 50, -40]]))).framed[:, 2]) <= 1


def test_a_far_triangle_does_not_set_the_frame():
    box = trimesh.creation.box().triangles
    raster = drawn(np.concatenate([box, 500 + box[:1] / 100]))
    assert covered_area(raster) == pytest.approx(1, abs=0.02)
    assert raster.width < 1.1


def test_a_tangle_of_triangles_is_drawn_as_points():
    solid = Solid.of(View(np.random.default_rng(0).random((5000, 3, 3))))
    assert solid.points.shape == (MOST_POINTS, 3)
    assert solid.rows.max() == 4999
