import json
import shutil

import numpy as np
import pytest
import torch
import trimesh
from helpers import QUICK, SHARED, blob, needs_shared, rotation, symmetric_shapes, write_classes

import sggnets
from sggnets import InputError
from sggnets.data.synthetic import generate
from sggnets.io.cloud import Cloud
from sggnets.runs.folder import SHIPPED

UTM = np.array([639_913.26, 5_485_143.14, 84.7])


@pytest.fixture(scope="module")
def shipped():
    return sggnets.load("modelnet40")


@pytest.fixture(scope="module")
def shapes():
    dataset = generate(1, 1, points=3000)
    return {
        dataset.class_names[s.labels]: s.points.astype(float)
        for s in dataset.splits["test"].samples
    }


def test_the_shipped_model_is_small_and_knows_furniture(shipped, shapes):
    assert sum(path.stat().st_size for path in (SHIPPED / "modelnet40").iterdir()) < 8e6
    for name in ("chair", "table", "cone"):
        result = shipped.predict(shapes[name] @ rotation())
        assert result.label == name == shipped.class_names[result.probabilities.argmax()]
        assert result.probabilities.sum() == pytest.approx(1)


def test_the_papers_shipped_network_knows_furniture_in_any_pose(shapes):
    predictor = sggnets.load("modelnet40-sgg-riconvpp")
    for name in ("chair", "table"):
        upright, turned = predictor.predict_many([shapes[name], shapes[name] @ rotation()])
        assert upright.label == name
        np.testing.assert_allclose(turned.probabilities, upright.probabilities, atol=0.02)


def test_the_shipped_part_model_infers_a_chair_and_gives_the_benchmarks_numbers(shapes):
    assert sum(path.stat().st_size for path in (SHIPPED / "shapenetpart").iterdir()) < 8e6
    predictor, chair = sggnets.load("shapenetpart"), shapes["chair"]
    result = predictor.predict(chair @ rotation())
    assert (result.category, result.class_names[14]) == ("Chair", "Chair/leg")
    heights = (chair[:, 2] - chair[:, 2].min()) / np.ptp(chair[:, 2])
    assert np.mean(result.labels[heights < 0.15] == 14) > 0.9
    assert np.mean(result.labels[heights > 0.85] == 12) > 0.9
    assert set(predictor.predict(chair, category="table").labels) <= {47, 48, 49}


@pytest.mark.parametrize("size", [10, 40, 100, 700, 1024, 3000])
def test_one_object_gets_one_answer(shipped, shapes, size):
    points, random = shapes["bracket"][:size], np.random.default_rng(0)
    untidy = np.concatenate([points, points[: size // 2], np.full((9, 3), np.nan)])
    forms = [
        points * 1000,
        points + UTM,
        random.permutation(untidy),
        torch.from_numpy(points @ rotation()),
    ]
    expected = shipped.predict(points).probabilities
    for result in shipped.predict_many(forms):
        # A small cloud is filled with repeats, whose normals magnify float32's rounding.
        np.testing.assert_allclose(
            result.probabilities, expected, atol=5e-3 if size < 200 else 1e-3
        )


@pytest.mark.parametrize("name", symmetric_shapes())
def test_symmetric_shapes_hold_still(shipped, name):
    points, random = symmetric_shapes()[name], np.random.default_rng(0)
    poses = [points, *(random.permutation(points) @ rotation(seed) + 1 for seed in range(7))]
    poses = np.array(poses, np.float32)
    assert np.ptp([r.probabilities for r in shipped.predict_many(poses)], axis=0).max() < 0.01
    with torch.no_grad():
        assert (
            np.ptp(shipped.model.cpu()(torch.from_numpy(poses)).softmax(1).numpy(), axis=0).max()
            < 0.01
        )


@needs_shared
@pytest.mark.parametrize(
    "path", sorted(SHARED.glob("data/samples/modelnet_off/*.off")), ids=lambda path: path.stem
)
def test_a_mesh_keeps_its_label_at_any_density(shipped, path):
    clouds = (sggnets.read_cloud(path, samples=count) for count in (512, 1024, 5000, 100_000))
    assert {result.label for result in shipped.predict_many(clouds)} == {path.stem[:-5]}


def test_embeddings_find_the_same_kind_in_any_pose(shipped, shapes):
    library = np.array(list(shipped.embed_many(shapes.values())))
    np.testing.assert_allclose(np.linalg.norm(library, axis=1), 1, rtol=1e-5)
    query = trimesh.creation.cone(1, 2).sample(4000, seed=0) @ rotation()
    assert list(shapes)[np.argmax(library @ shipped.embed(query))] == "cone"


def test_a_bad_cloud_costs_only_itself(shipped, shapes):
    clouds = [np.ones((50, 3)), shapes["chair"], np.zeros((3, 50)), "missing.ply"]
    results = list(shipped.predict_many(clouds, keep_going=True))
    assert results[1].label == "chair"
    assert [
        "no extent" in str(results[0]),
        "[N, 3]" in str(results[2]),
        "missing.ply" in str(results[3]),
    ] == [True] * 3
    with pytest.raises(InputError, match="no extent"):
        shipped.predict(clouds[0])


def test_up_and_units_are_converted(tmp_path):
    options = QUICK | {"model": "dgcnn", "up": "y", "keep_scale": True, "units": "cm"}
    sggnets.train(write_classes(tmp_path / "data"), tmp_path / "run", **options)
    predictor, points = sggnets.load(tmp_path / "run"), blob("disc", np.random.default_rng(5))
    expected, z_up = predictor.predict(points).probabilities, points[:, [0, 2, 1]] * (1, -1, 1)
    assert predictor.assumed_up == "y"
    np.testing.assert_allclose(
        predictor.predict(z_up * 10, up="z", units="mm").probabilities, expected, atol=1e-5
    )
    assert np.abs(predictor.predict(z_up).probabilities - expected).max() > 1e-4
    with pytest.raises(InputError, match=r"radius.*cm.*`units`"):
        predictor.predict(points * 1000)


def edit(**changes):
    return lambda content: json.dumps(json.loads(content) | changes).encode()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("config.json", lambda content: content[:50], "config.json"),
        ("config.json", lambda _: b"[]", "config.json"),
        ("config.json", edit(format_version=99), "config.json.*formats 1 to 3.*99"),
        ("config.json", edit(model="resnet"), "config.json.*unknown model"),
        ("config.json", edit(class_names=["a"]), "model.safetensors.*not the weights"),
        ("config.json", edit(architecture_version=3), "config.json.*version 3 of sggnet"),
        ("config.json", edit(class_names=7), "config.json"),
        (
            "config.json",
            edit(model_options={"task": "classification", "width": 10**6}),
            "not the weights",
        ),
        ("config.json", edit(pipeline={"points": 10**12, "up": "y"}), "config.json"),
        ("model.safetensors", lambda content: content[:-9], "model.safetensors"),
        (
            "model.safetensors",
            lambda content: content[: len(content) // 2].ljust(len(content), b"\0"),
            "model.safetensors.*checksum",
        ),
    ],
    ids=range(11),
)
def test_a_damaged_run_gets_one_line(tmp_path, name, damage, message):
    run = shutil.copytree(SHIPPED / "modelnet40", tmp_path / "run")
    (run / name).write_bytes(damage((run / name).read_bytes()))
    with pytest.raises(InputError, match=message) as error:
        sggnets.load(run)
    assert "\n" not in str(error.value)


def test_an_array_past_the_limit_is_refused_unread(shipped):
    with pytest.raises(InputError, match="the limit is 200,000,000"):
        shipped.predict(np.broadcast_to(np.zeros(3), (200_000_001, 3)))


def test_a_survey_in_degrees_is_refused(shipped):
    points = np.random.default_rng(0).random((99, 3)) * (0.02, 0.01, 40) + (-94.7, 31.0, 39)
    with pytest.raises(InputError, match=r"a\.las: x and y look like degrees"):
        shipped.predict(Cloud(points, source="a.las"))


@pytest.mark.parametrize("dtype", [complex, bool, str])
def test_an_array_must_hold_real_numbers(shipped, shapes, dtype):
    with pytest.raises(InputError, match="expected real numbers"):
        shipped.predict(shapes["chair"].astype(dtype))
