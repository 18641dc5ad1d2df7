import numpy as np
import pytest
import torch
import trimesh
from catalogue.shapes import INSIDE, PARTS, bolt, scan

from benchmarks.catalogue.camera import moved
from sggnets import InputError
from sggnets.io.cloud import Cloud, Declared

RIGHT = PARTS["right"]


def pose_error(mesh, pose, true_pose):
    """The farthest that a vertex is from its place, as a share of the part's size."""
    errors = moved(mesh.vertices, pose) - moved(mesh.vertices, true_pose)
    return np.linalg.norm(errors, axis=1).max() / mesh.scale


@pytest.mark.parametrize("name", ["left", "right"])
@pytest.mark.parametrize("seed", range(3))
def test_each_hand_gets_its_name_and_pose(shelf, name, seed):
    side = np.multiply(INSIDE, [1, 1, 1 if name == "right" else -1])
    shot = scan(PARTS[name], side + np.random.default_rng(seed).normal(0, 0.25, 3), seed)
    match = shelf.match(shot.points)
    assert (match.part, match.ambiguous) == (name, [])
    assert pose_error(PARTS[name], match.pose, shot.pose) < 0.003
    assert 0.0008 < match.residual / PARTS[name].scale < 0.002  # The noise is along the rays.
    assert match.inliers == pytest.approx(0.99, abs=0.005)


@pytest.mark.parametrize("length", [20, 30])
@pytest.mark.parametrize("side", [(1, 0, 0.7), (1, 0.3, -0.7)], ids=["tip", "head"])
def test_lengths_are_told_apart_from_either_end(shelf, length, side):
    shot = scan(bolt(length), side)
    match = shelf.match(shot.points)
    assert (match.part, match.ambiguous) == (f"M8x{length}", [])
    axis = np.array([[0, 0, -5], [0, 0, length]])
    np.testing.assert_allclose(moved(axis, match.pose), moved(axis, shot.pose), atol=0.15)


def test_a_view_that_hides_the_difference_names_both(shelf):
    match = shelf.match(scan(bolt(30), (0.03, 0, -1)).points)
    assert sorted(match.ambiguous) == ["M8x20", "M8x30"]
    assert match.ambiguous[0] == match.part


@pytest.mark.parametrize(
    ("mesh", "side", "objection"),
    [
        (bolt(25), (1, 0, -0.7), "lacks|lies off"),
        (bolt(16), (1, 0, -0.7), "lacks"),
        (bolt(16), (1, 0, 0.7), "lies off"),
        (RIGHT + trimesh.creation.box(bounds=[[126, -37, 20], [130, -34, 24]]), INSIDE, "lies off"),
        (trimesh.creation.icosphere(2, 15), None, "lies off"),
    ],
    ids=["between", "shorter", "shorter from the tip", "with a boss", "ball"],
)
def test_strangers_are_refused(shelf, mesh, side, objection):
    match = shelf.match(scan(mesh, side).points)
    assert (match.part, match.pose, match.residual, match.inliers) == (None,) * 4
    assert any(words in match.runners_up[0].objection for words in objection.split("|"))


def test_a_slanting_edge_is_an_obstacle_and_a_square_one_a_shorter_part(shelf):
    shot = scan(bolt(30), (1, 0, -0.5), strays=0)
    _, y, z = moved(shot.points, np.linalg.inv(shot.pose)).T
    assert shelf.match(shot.points[z + y < 24]).part == "M8x30"
    assert shelf.match(shot.points[z < 24]).part is None
    assert shelf.match(shot.points[z < 24], occlusion=0.3).part == "M8x30"


@pytest.mark.parametrize(
    "defects",
    [{"points": 200}, {"points": 100_000}, {"noise": 0}, {"noise": 0.01}, {"strays": 0.1}],
    ids=str,
)
def test_other_sensors(shelf, defects):
    shot = scan(RIGHT, INSIDE, **defects)
    match = shelf.match(shot.points)
    assert match.part == "right"
    assert pose_error(RIGHT, match.pose, shot.pose) < 0.01


def test_a_scan_of_all_sides_as_a_tensor(shelf):
    match = shelf.match(torch.tensor(trimesh.sample.sample_surface(RIGHT, 2000, seed=0)[0]))
    assert pose_error(RIGHT, match.pose, np.eye(4)) < 0.003


def test_far_from_the_origin_among_empty_pixels(shelf):
    shot = scan(RIGHT, INSIDE)
    shot.pose[:3, 3] += 4e9
    empty = np.repeat([[0, 0, 0], [np.nan] * 3, [1e300] * 3], 5000, axis=0)
    match = shelf.match(np.r_[empty, shot.points + 4e9])
    assert pose_error(RIGHT, match.pose, shot.pose) < 0.003


def test_a_tolerance_decides_whether_a_warped_part_fits(shelf):
    points = scan(RIGHT.copy().apply_scale([1.04, 1, 0.95]), INSIDE).points
    assert shelf.match(points).part is None
    assert shelf.match(points, tolerance=1.5).part == "right"


def test_answers_come_in_the_scans_units(shelf):
    shot = scan(RIGHT, INSIDE)
    usual, declared = shelf.match(shot.points), Declared(metres=(1, 1))
    for match in (
        shelf.match(shot.points / 1000, units="m"),
        shelf.match(Cloud(shot.points / 1000, declared=declared), units="ft"),
    ):
        placed = moved(match.scale * RIGHT.vertices, match.pose)
        np.testing.assert_allclose(1000 * placed, moved(RIGHT.vertices, shot.pose), atol=0.15)
        assert 1000 * match.residual == pytest.approx(usual.residual, rel=0.02)


def test_distances_are_those_to_the_placed_mesh(shelf):
    shot = scan(RIGHT, INSIDE, points=500, strays=0.05)
    match = shelf.match(shot.points)
    on_part = moved(shot.points, np.linalg.inv(match.pose))
    exact = trimesh.proximity.closest_point_naive(RIGHT, on_part)[1]
    errors = np.abs(shelf.distances(shot.points, match) - exact) / RIGHT.scale
    assert errors.max() < 0.006
    assert np.median(errors) < 1e-4


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda points: points / 1000, {}, "views of the parts have .*`units`"),
        (lambda points: points * 25.4, {}, "`units`"),
        (lambda points: points / 10, {}, "only if it is in cm"),
        (lambda points: points[:50], {}, "under 100 distinct"),
        (lambda points: points[:0], {}, "under 100 distinct"),
        (lambda points: 0 * points, {}, "under 100 distinct"),
        (lambda points: points.T, {}, r"expected \[N, 3\]"),
        (np.copy, {"units": "yd"}, "unknown units"),
        (np.copy, {"tolerance": 0}, "`tolerance`"),
        (np.copy, {"occlusion": 30}, "`occlusion`"),
    ],
)
def test_bad_scans_and_options(shelf, change, options, message):
    with pytest.raises(InputError, match=message):
        shelf.match(change(scan(RIGHT, INSIDE).points), **options)


@pytest.mark.parametrize("extents", [(40, 0, 0), (60, 60, 0), (20, 20, 20)], ids=str)
def test_a_line_a_floor_and_a_fog_are_no_parts(shelf, extents):
    assert shelf.match(np.random.default_rng(0).random((1000, 3)) * extents).part is None
