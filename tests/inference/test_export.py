import json

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import clouds, scramble_norms

import sggnets
from sggnets.io.cloud import Cloud
from sggnets.pipeline.pipeline import Pipeline
from sggnets.runs.config import RunConfig
from sggnets.runs.folder import write_config, write_weights


def untrained_run(folder, model, features=(), parts=None, **options):
    """With the statistics of real inputs, so that the output depends on the cloud."""
    options = {"task": "classification"} | options
    config = RunConfig(model, options, list("abcd"), Pipeline(64, features), parts or {})
    network = scramble_norms(config.create_model())
    for norm in network.modules():
        if isinstance(norm, torch.nn.BatchNorm1d):
            norm.momentum = 1.0
    with torch.no_grad():
        network(clouds(8, 64, torch.float32), torch.rand(8, 64, 3 * len(features)))
    write_config(folder, config)
    write_weights(folder, network.state_dict())
    return folder


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("modelnet40", {}),
        ("sgg-dgcnn", {"invariant": True}),
        ("sgg-pointnet2", {}),
        ("sgg-riconvpp", {}),
        ("sgg-parot", {}),
    ],
)
def test_onnx_runtime_gives_what_the_predictor_does(tmp_path, model, options):
    run = model if model == "modelnet40" else untrained_run(tmp_path, model, **options)
    sggnets.export(run, tmp_path / "a.onnx")
    session, predictor = onnxruntime.InferenceSession(tmp_path / "a.onnx"), sggnets.load(run)
    assert (
        json.loads(session.get_modelmeta().custom_metadata_map["class_names"])
        == predictor.class_names
    )
    assert sggnets.__path__[0].encode() not in (tmp_path / "a.onnx").read_bytes()
    for batch, size in ((1, 40), (3, 1500)):
        points = (25 * clouds(batch, size) + 100).float().numpy()
        expected = [result.probabilities for result in predictor.predict_many(points)]
        np.testing.assert_allclose(session.run(None, {"points": points})[0], expected, atol=2e-3)


def test_a_segmenter_with_normals_and_categories_labels_every_point(tmp_path):
    options = {"task": "part-segmentation", "normals": True, "num_categories": 2}
    run = untrained_run(tmp_path, "sggnet", ["normals"], {"A": [0, 1], "B": [2, 3]}, **options)
    sggnets.export(run, tmp_path / "a.onnx")
    points, normals = (
        clouds(1, 333, torch.float32).numpy(),
        torch.nn.functional.normalize(torch.randn(1, 333, 3), dim=2).numpy(),
    )
    inputs = {"points": points, "features": normals, "category": np.array([1])}
    (actual,) = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, inputs)
    cloud = Cloud(points[0].astype(float), dict(zip(("nx", "ny", "nz"), normals[0].T, strict=True)))
    expected = sggnets.load(run).predict(cloud, category="B")
    assert actual[0, :, :2].max() == 0
    np.testing.assert_allclose(actual[0].max(1), expected.confidence, atol=2e-3)
