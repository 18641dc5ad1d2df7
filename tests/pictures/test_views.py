import laspy
import numpy as np
import pyproj
import pytest
import trimesh

from sggnets.data.benchmarks import s3dis, shapenetpart
from sggnets.io.cloud import Cloud
from sggnets.io.labelled import plan_copy
from sggnets.io.reading import read_cloud
from sggnets.io.writers.predictions import Predictions
from sggnets.pictures.colours import class_colours
from sggnets.pictures.layers import layers
from sggnets.pictures.solid import Solid
from sggnets.pictures.view import View
from sggnets.pictures.views import view_cloud, view_file, with_predictions

POINTS = np.random.default_rng(0).random((100, 3))
CODES = np.repeat([1, 2, 6], [10, 60, 30])
# Five points of ground are taken for a building.
LABELS, CONFIDENCE = np.repeat([0, 1], [65, 35]), np.repeat([0.95, 0.6], [80, 20])


def legends(view):
    found = layers(view, Solid.of(view))
    return {each.name: {entry.name: entry.total for entry in each.legend} for each in found}


def write_las(path, crs=None, scale=100, **fields):
    las = laspy.create(point_format=6)
    las.header.scales = [scale / 1e4] * 3
    if crs:
        las.header.add_crs(pyproj.CRS(crs))
    las.add_extra_dims([laspy.ExtraBytesParams(name, "i4") for name in fields])
    las.xyz, las.classification = scale * POINTS, CODES
    for name, column in fields.items():
        las[name] = column
    las.write(path)
    return path


def test_a_labelled_copy_is_judged_against_its_own_classes(tmp_path):
    copy = plan_copy(read_cloud(write_las(tmp_path / "a.las")))
    copy.write(path := tmp_path / "b.las", Predictions(LABELS, CONFIDENCE, ["2", "6"]))
    assert legends(view_file(path)) == {
        "Prediction": {"2 ground": 65, "6 building": 35},
        "Truth": {"1 unclassified": 10, "2 ground": 60, "6 building": 30},
        "Errors": {"right": 85, "wrong": 5, "not scored": 10},
        "Confidence": {"50 to 70%": 20, "90% or more": 80},
        "Height": {},
    }


def test_predictions_in_the_classification_field_are_not_their_own_truth(tmp_path):
    earlier = np.repeat([2, 6], 50)
    path = write_las(tmp_path / "a.las", prediction=CODES, original_classification=earlier)
    assert legends(view_file(path))["Errors"] == {"right": 70, "wrong": 30}


@pytest.mark.parametrize("names", [["2", "6"], ["2 ground", "6 building"]])
def test_a_code_matches_its_class_with_or_without_a_name(tmp_path, names):
    cloud = read_cloud(write_las(tmp_path / "a.las"))
    view = with_predictions(
        view_cloud(cloud, ""), cloud, LABELS, CONFIDENCE, names, None, {"1": "2"}
    )
    assert legends(view)["Truth"] == {"2 ground": 70, "6 building": 30}
    assert legends(view)["Errors"] == {"right": 95, "wrong": 5}


def test_only_las_classes_get_asprs_names(tmp_path):
    path = write_las(tmp_path / "a.las", cluster=CODES + 1)
    assert list(legends(view_file(path, field="cluster"))["Labels"]) == ["2", "3", "7"]
    cloud = Cloud(POINTS, {"label": CODES})
    view = with_predictions(view_cloud(cloud, ""), cloud, LABELS, CONFIDENCE, ["2", "6"])
    assert list(legends(view)["Prediction"]) == ["2", "6"]


@pytest.mark.parametrize(
    ("crs", "scale", "metres"), [("EPSG:2263", 100, 30.48), ("EPSG:4326", 0.01, 1113)]
)
def test_feet_and_degrees_are_drawn_in_metres(tmp_path, crs, scale, metres):
    view = view_file(write_las(tmp_path / "a.las", crs, scale))
    assert view.unit == "m"
    np.testing.assert_allclose(view.points[:, :2], metres * POINTS[:, :2], atol=metres / 500)


def test_a_mesh_has_its_faces_predictions(tmp_path):
    (box := trimesh.creation.box()).export(tmp_path / "a.ply")
    cloud, on_top = read_cloud(tmp_path / "a.ply"), (box.face_normals[:, 2] > 0.5).astype(int)
    faces = Predictions(on_top, np.ones(12), ["side", "top"])
    whole = Predictions(np.zeros(8, int), np.ones(8), faces.class_names, faces)
    plan_copy(cloud).write(tmp_path / "b.ply", whole)
    direct = with_predictions(view_cloud(cloud, ""), cloud, on_top, np.ones(12), faces.class_names)
    for view in (direct, view_file(tmp_path / "b.ply")):
        assert legends(view)["Prediction"] == {"side": 10, "top": 2}
        assert (view.points[view.labels == 1][..., 2] == 0.5).all()


def test_usual_classes_have_usual_colours():
    names = ["2 ground", "High_Vegetation", "buildings", "9 water"]
    ground, vegetation, building, water = class_colours(names).values()
    assert ground[0] > ground[1] > ground[2]
    assert [np.argmax(each) for each in (building, vegetation, water)] == [0, 1, 2]


@pytest.mark.parametrize(
    "names",
    [s3dis.CLASS_NAMES, shapenetpart.CLASS_NAMES, ["tree", "foliage"], list(map(str, range(1000)))],
)
def test_no_two_classes_share_a_colour(names):
    assert len(set(class_colours(names).values())) == len(names)


def test_a_class_has_one_colour_whatever_else_a_file_holds():
    names, seen = ["bolt", "tree", "nut"], set()
    for labels, others in ((np.full(100, 2), ["washer"]), (np.arange(100) % 3, ["nut", "grass"])):
        view = View(POINTS, "", labels, names, truth=labels % len(others), truth_names=others)
        entries = [entry for each in layers(view, Solid.of(view)) for entry in each.legend]
        seen |= {entry.colour for entry in entries if entry.name == "nut"}
    assert len(seen) == 1
