"""Units, up axes and ranges: what a file declares counts, and the rest is decided once."""

import laspy
import numpy as np
import pyproj
import pytest
import trimesh
from helpers import QUICK, room

import sggnets
from sggnets import InputError
from sggnets.data.dataset import Request
from sggnets.data.sources import read_dataset
from sggnets.io.cloud import Cloud, Declared
from sggnets.pipeline.pipeline import Conventions, Pipeline

POINTS = np.random.default_rng(0).random((200, 3))
SHADES = np.arange(200) % 100 / 99
US_FOOT = 1200 / 3937


def write_las(path, points, labels, crs):
    las = laspy.create(point_format=6, file_version="1.4")
    las.header.scales, las.header.offsets = [1e-4] * 3, points.min(0)
    las.header.add_crs(pyproj.CRS(crs))
    las.x, las.y, las.z = points.T
    las.classification = labels
    path.parent.mkdir(exist_ok=True)
    las.write(path)
    return path


def test_a_small_survey_is_a_scene_in_the_units_that_it_declares(tmp_path):
    random = np.random.default_rng(0)
    for number, (crs, unit) in enumerate([("EPSG:26918", 1), ("EPSG:2263", US_FOOT)]):
        points, labels = room(random)
        write_las(tmp_path / f"data/{number}.las", (points + 3e5) / unit, labels, crs)
    sggnets.train(tmp_path / "data", tmp_path / "run", **QUICK)
    predictor, (points, labels) = sggnets.load(tmp_path / "run"), room(random)
    assert predictor.config.task.name == "scene-segmentation"
    assert predictor.config.pipeline.radii == pytest.approx([3.7, 3.7], abs=0.3)
    pipeline = predictor.config.pipeline
    for crs, units in (("EPSG:2263", US_FOOT), ("EPSG:26918+6360", (1, 1, US_FOOT))):
        cloud = pipeline.read(write_las(tmp_path / "a.las", (points + 3e5) / units, labels, crs))
        seen = pipeline.prepare(cloud).sample.points
        np.testing.assert_allclose(seen, points - points.mean(0), atol=1e-3)
    for factor in (10, 0.1):
        with pytest.raises(InputError, match="`units`"):
            predictor.predict(points * factor)
    assert len(predictor.predict(points[::25]).labels) == 120  # Sparser, but of the right size.


def test_a_factor_of_ten_never_passes_where_scale_is_kept(tmp_path):
    for size in (6, 8):
        (tmp_path / f"data/M{size}").mkdir(parents=True)
        for number in range(2):
            trimesh.creation.box((size, size, 3 + number)).export(
                tmp_path / f"data/M{size}/{number}.stl"
            )
    sggnets.train(tmp_path / "data", tmp_path / "run", keep_scale=True, units="mm", **QUICK)
    predictor, points = (
        sggnets.load(tmp_path / "run"),
        sggnets.read_cloud(tmp_path / "data/M6/0.stl").points,
    )
    for factor in (10, 0.1):
        with pytest.raises(InputError, match="`units`"):
            predictor.predict(points * factor)
    in_metres = Cloud(points / 1000, declared=Declared(metres=(1, 1)))
    expected = predictor.predict(points).probabilities
    np.testing.assert_allclose(
        predictor.predict(in_metres, units="mm").probabilities, expected, atol=1e-4
    )


def test_gltfs_y_is_up_unless_the_user_says_otherwise(tmp_path):
    for name, height in (("a", 5), ("b", 4)):
        (tmp_path / name).mkdir()
        trimesh.creation.box((1, height, 2)).export(path := tmp_path / name / "0.glb")

    def heights(pipeline, stated=Conventions()):  # noqa: B008
        return np.ptp(pipeline.prepare(pipeline.read(path), stated).sample.points[:, 2]).round()

    assert heights(read_dataset(tmp_path).pipeline) == 4
    assert heights(read_dataset(tmp_path).pipeline, Conventions(up="z")) == 2
    assert heights(read_dataset(tmp_path, Request(up="z")).pipeline) == 2


@pytest.mark.parametrize("suffix", ["npy", "xyz"])
def test_degrees_are_refused_in_any_format_and_a_thin_pole_is_not(tmp_path, suffix):
    save, path = np.save if suffix == "npy" else np.savetxt, tmp_path / f"a.{suffix}"
    save(path, POINTS * (0.002, 0.001, 30) + (8.5, 47.4, 400))
    with pytest.raises(InputError, match="degrees"):
        sggnets.load("modelnet40").predict(path)
    save(path, POINTS * (0.15, 0.15, 12) + (8.5, 47.4, 400))
    assert sggnets.load("modelnet40").predict(path).label


def test_normals_that_are_all_zero_are_refused():
    cloud = Cloud(POINTS, dict.fromkeys(("nx", "ny", "nz"), np.zeros(200)), "a.ply")
    with pytest.raises(InputError, match=r"a\.ply: its normals are all zero"):
        Pipeline(64, ["normals"]).prepare(cloud)


def with_field(feature, values, **declared):
    names = ["intensity"] if feature == "intensity" else ["red", "green", "blue"]
    return Cloud(POINTS, dict.fromkeys(names, values), declared=Declared(**declared))


def fitted(folder, feature, values, **options):
    for number, each in enumerate(values):
        cloud = with_field(feature, each)
        np.savez(
            folder / f"{number}.npz",
            points=POINTS ** (number + 1),
            label=SHADES > 0.5,
            **cloud.fields,
        )
    pipeline = read_dataset(folder, Request(features=(feature,), **options)).pipeline
    return lambda cloud, **stated: pipeline.prepare(cloud, Conventions(**stated)).sample.features[
        :, 0
    ]


def test_later_files_are_held_to_the_colour_range(tmp_path):
    read = fitted(tmp_path, "colour", [(65535 * SHADES).round()] * 2)
    over_one, dark = np.r_[SHADES[:-1], 1.02], (200 * SHADES).round()
    np.testing.assert_allclose(read(with_field("colour", over_one)), SHADES, atol=1e-6)
    np.testing.assert_allclose(read(with_field("colour", dark, colour_range=255)), dark / 255)
    with pytest.raises(InputError, match=r"reach 200.*65535.*`colour_range`"):
        read(with_field("colour", dark))
    np.testing.assert_allclose(read(with_field("colour", dark), colour_range=65535), dark / 65535)
    read = fitted(tmp_path, "colour", [dark, 300 * dark], colour_range=65535)
    np.testing.assert_allclose(read(with_field("colour", dark)), dark / 65535)


def test_intensity_has_one_scale_so_that_a_dark_file_stays_dark(tmp_path):
    values = (4000 * SHADES).round()
    read = fitted(tmp_path, "intensity", [values] * 2)
    expected = values / values.mean()
    for cloud, share in (
        (with_field("intensity", values), 1),
        (with_field("intensity", values / 4), 1 / 4),
        (with_field("intensity", values / 4095), 1),
        (with_field("intensity", values - 2048, intensity_range=(-2048, 2047)), 1),
    ):
        np.testing.assert_allclose(read(cloud), share * expected, atol=1e-5)
    for factor in (16, 1 / 16):
        with pytest.raises(InputError, match="`intensity_range`"):
            read(with_field("intensity", factor * values))
        found = read(with_field("intensity", factor * values), intensity_range=factor * 4095)
        np.testing.assert_allclose(found, expected, atol=1e-5)
