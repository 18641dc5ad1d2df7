"""No frame may hang on a few points, and no real structure may be taken for them."""

import laspy
import numpy as np
import pytest
import torch
from helpers import QUICK, room, rotation, symmetric_shapes
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components as scipy_components

import sggnets
from sggnets.data.synthetic import generate
from sggnets.io.cloud import Cloud
from sggnets.ops.components import connected_components
from sggnets.pipeline.pipeline import Pipeline
from sggnets.pipeline.tiles import Tiling

OBJECTS, SCENES = Pipeline(1024), Pipeline(1024, tiling=Tiling(2.0))
DAMAGE = {
    "one far point": lambda random: [[9.0, -7.0, 11.0]],
    "zero rows": lambda random: np.tile([0.0, 0.0, -8.0], (5000, 1)),
    "a speck": lambda random: random.normal((3, 1, 0), 0.02, (40, 3)),
    "a far part of the room": lambda random: random.normal((40, 0, 0), 0.5, (200, 3)),
    "no-data heights": lambda random: np.c_[random.random((3000, 2)), np.full(3000, -9999.0)],
    "the lowest float": lambda random: np.full((3, 3), -3.4028235e38),
    "several sizes": lambda random: [[1e20, 0, 0], [0, 1e9, 0], [0, 0, 1e4], [7, 7, 7]],
}


@pytest.fixture(scope="module")
def chair():
    dataset = generate(1, 1, points=1500)
    (sample,) = (
        s for s in dataset.splits["test"].samples if dataset.class_names[s.labels] == "chair"
    )
    return sample.points.astype(float)


def left_out(pipeline, points):
    return pipeline.prepare(Cloud(np.asarray(points, float))).left_out


@pytest.mark.parametrize("name", DAMAGE)
def test_the_shipped_models_give_the_clean_answer(chair, name):
    added = np.array(DAMAGE[name](np.random.default_rng(0)))
    damaged = np.concatenate([added, chair])
    clean, result = sggnets.load("modelnet40").predict_many([chair, damaged])
    assert (clean.strays, result.strays) == (0, len(added))
    np.testing.assert_allclose(result.probabilities, clean.probabilities, atol=1e-4)
    clean, result = sggnets.load("shapenetpart").predict_many([chair, damaged])
    assert np.mean(result.labels[len(added) :] == clean.labels) > 0.999
    assert set(result.labels[: len(added)]) == {-1}


@pytest.mark.parametrize("pipeline", [OBJECTS, SCENES], ids=["object", "scene"])
@pytest.mark.parametrize("seed", range(3))
def test_the_rule_is_free_of_pose_order_and_units(chair, pipeline, seed):
    random = np.random.default_rng(seed)
    points = np.concatenate([chair, random.uniform(-3, 3, (30, 3))])
    found, order = left_out(pipeline, points), random.permutation(len(points))
    assert found[-30:].sum() >= 24
    assert found[:-30].sum() <= 3
    moved = (points @ rotation(seed) * 1000 + 5e6)[order]
    np.testing.assert_array_equal(left_out(pipeline, moved), found[order])


@pytest.mark.parametrize("pipeline", [OBJECTS, SCENES], ids=["object", "scene"])
@pytest.mark.parametrize("name", symmetric_shapes())
def test_regular_shapes_have_none(pipeline, name):
    assert not left_out(pipeline, symmetric_shapes()[name] @ rotation()).any()


@pytest.mark.parametrize("pipeline", [OBJECTS, SCENES], ids=["object", "scene"])
def test_wires_thin_legs_and_the_far_field_stay(pipeline):
    random = np.random.default_rng(0)
    plate = random.uniform((-1, -1, 0), (1, 1, 0.002), (20_000, 3))  # 0.014 apart
    along = np.linspace(0, 1, 40)[:, None]
    wire = along * (6, 0, 0) + (0, 0, 1) + (along - 0.5) ** 2 * (0, 0, 1)  # 0.15 apart
    legs = [along[::4] * (0, 0, -0.8) + (x, y, 0) for x in (-1, 1) for y in (-1, 1)]
    ranges, angles = 1.04 ** np.arange(50), np.linspace(0, 2 * np.pi, 60, endpoint=False)
    field = [(r * np.cos(a), r * np.sin(a), -0.9) for r in ranges for a in angles]
    for added in (wire, np.concatenate(legs), field):
        added = added + random.normal(0, 0.002, np.shape(added))
        # One where a leg meets the plate may go; it takes the label of the point beside it.
        assert left_out(pipeline, np.concatenate([plate, added])).sum() <= 1


@pytest.mark.parametrize("depths", [(1.5, 3), (5, 60), (-200, -100)], ids=["low", "deep", "high"])
def test_noise_about_a_scene_is_found_alone_and_in_clusters(depths):
    random = np.random.default_rng(0)
    points, _ = room(random, 30_000, 10)
    noise = random.uniform((0, 1, -depths[1]), (10, 10, -depths[0]), (30, 3))
    noise = np.concatenate([noise, noise[0] + random.normal(0, 0.03, (20, 3))])
    found = left_out(SCENES, np.concatenate([points, noise]))
    assert (found[:-50].sum(), found[-50:].sum()) == (0, 50)


def write_las(path, points, classes, withheld=False):
    las = laspy.create(point_format=6, file_version="1.4")
    las.header.scales = [0.001] * 3
    las.x, las.y, las.z = points.T
    las.classification, las.withheld = classes, np.broadcast_to(withheld, len(points))
    path.parent.mkdir(exist_ok=True)
    las.write(path)
    return path


def test_what_a_las_file_calls_noise_or_withholds_is_neither_seen_nor_scored(tmp_path):
    random = np.random.default_rng(0)

    def noisy(path, points, labels):
        noise = random.uniform((0, 0, -0.2), (4, 4, -0.1), (6, 3))  # Too close to be strays.
        withheld = np.arange(len(points) + 6) >= len(points) + 4
        return write_las(path, np.r_[points, noise], np.r_[labels, 7, 7, 18, 18, 2, 2], withheld)

    for number in range(2):
        noisy(tmp_path / f"data/{number}.las", *room(random))
    sggnets.train(tmp_path / "data", run := tmp_path / "run", task="scene-segmentation", **QUICK)
    points, labels = room(random)
    paths = (
        write_las(tmp_path / "a.las", points, labels),
        noisy(tmp_path / "test/b.las", points, labels),
    )
    clean, result = sggnets.load(run).predict_many(paths)
    assert (clean.class_names, result.strays) == (["2", "6"], 6)
    np.testing.assert_array_equal(result.labels, np.r_[clean.labels, [-1] * 6])
    assert np.sum(sggnets.evaluate(run, tmp_path / "test")["none"]["confusion"]) == len(points)


def test_a_surface_that_a_user_numbered_7_is_no_noise(tmp_path):
    points, labels = room(np.random.default_rng(0))
    write_las(tmp_path / "data/a.las", points, labels + 1)
    summary = sggnets.inspect(tmp_path / "data")
    assert (list(summary["classes"]), summary["strays"]) == (["3", "7"], 0)


@pytest.mark.parametrize("k", [1, 2])
def test_connected_components_equal_scipys(device, k):
    neighbours = (torch.arange(300)[:, None] + torch.randint(-9, 3, (2, 300, k))) % 300
    for edges, groups in zip(neighbours, connected_components(neighbours.to(device)), strict=True):
        graph = coo_array(
            (np.ones(300 * k), (np.arange(300).repeat(k), edges.flatten())), (300, 300)
        )
        labels = scipy_components(graph, directed=False)[1]
        assert groups.tolist() == np.unique(labels, return_index=True)[1][labels].tolist()
