import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import clouds, lattice, scramble_norms

import sggnets
from sggnets import ops
from sggnets.inference.onnx_operators import inline_functions, translations
from sggnets.io.cloud import Cloud
from sggnets.ops.canonical import anchored_pose, best_of_few_frames
from sggnets.pipeline.pipeline import Pipeline
from sggnets.pipeline.sampling import even_sample
from sggnets.pipeline.tiles import Tiling
from sggnets.runs.config import RunConfig
from sggnets.runs.folder import write_config, write_weights

SCENES = {"task": "scene-segmentation"}


def untrained_run(folder, model, features=(), parts=None, tiled=False, **options):
    """With the statistics of real inputs, so that the output depends on the cloud."""
    options = {"task": "classification"} | options
    pipeline = Pipeline(64, features)
    if tiled:
        pipeline = Pipeline(64, features, unit_length=2.0, tiling=Tiling(4.0))
    config = RunConfig(model, options, list("abcd"), pipeline, parts or {})
    network = scramble_norms(config.create_model())
    for norm in network.modules():
        if isinstance(norm, torch.nn.BatchNorm1d):
            norm.momentum = 1.0
    with torch.no_grad():
        network(clouds(8, 64, torch.float32), torch.rand(8, 64, 3 * len(features)))
    write_config(folder, config)
    write_weights(folder, network.state_dict())
    return folder


def transposed_double_products(graph):
    """ONNX Runtime 1.22 to 1.25 fuse these into an operator that they lack."""
    doubles = {
        value.name
        for value in graph.value_info
        if value.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE
    }
    transposed = {node.output[0] for node in graph.node if node.op_type == "Transpose"} & doubles
    return [node for node in graph.node if node.op_type == "MatMul" and transposed & {*node.input}]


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
    assert not transposed_double_products(onnx.load(tmp_path / "a.onnx").graph)
    for batch, size in ((1, 40), (1, predictor.config.pipeline.points), (3, 1500)):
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


def test_a_scenes_network_labels_every_point_of_a_tile(tmp_path):
    run = untrained_run(tmp_path, "dgcnn", ["colour"], tiled=True, **SCENES, num_features=3)
    sggnets.export(run, tmp_path / "a.onnx")
    points, colours = clouds(1, 64, torch.float32) + 30, torch.rand(1, 64, 3)
    inputs = {"points": points.numpy(), "features": colours.numpy()}
    (actual,) = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, inputs)
    order = even_sample(points, 64)[0]
    origin = torch.cat([points[0, :, :2].double().mean(0), points[0, :, 2:].amin(0)])
    with torch.no_grad():
        tile = ((points[:, order] - origin) / 2).float()
        expected = sggnets.load(run).model(tile, colours[:, order]).softmax(2)
    np.testing.assert_allclose(actual[:, order], expected, atol=2e-3)


def test_a_network_of_whole_scenes_is_refused(tmp_path):
    config = RunConfig("sggnet-local", SCENES, list("ab"), Pipeline(64, tiling=Tiling(4.0)), {})
    write_config(tmp_path, config)
    write_weights(tmp_path, config.create_model().state_dict())
    with pytest.raises(sggnets.InputError, match="no ONNX form"):
        sggnets.export(tmp_path, tmp_path / "a.onnx")


def test_the_graph_samples_as_the_kernel_does_through_ties_and_duplicates(tmp_path):
    class Sampler(torch.nn.Module):
        def forward(self, points):
            return ops.farthest_points(points, 250, torch.tensor([0, 5, 7]))

    scattered = clouds(1, 300, torch.float32)
    points = torch.cat([scattered + 100, lattice(1, 300), scattered[:, :30].repeat(1, 10, 1)])
    table = translations(order_free=False)
    program = torch.onnx.export(
        Sampler().eval(),
        (points,),
        custom_translation_table=table,
        opset_version=18,
        optimize=False,
    )
    inline_functions(program.model)
    program.save(tmp_path / "a.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    (actual,) = session.run(None, {"points": points.numpy()})
    np.testing.assert_array_equal(actual, Sampler()(points))


@pytest.mark.parametrize("up", [None, 2])
def test_the_graph_chooses_among_tied_anchors_as_the_search_does(up):
    unit = clouds(20, 200) / 2
    unit[:, :3] = torch.nn.functional.normalize(
        torch.randn(20, 3, 3) * torch.tensor([1, 1, 0]), dim=2
    )
    unit[:, 3:] -= unit.sum(1, keepdim=True) / 197
    torch.testing.assert_close(best_of_few_frames(unit, up), anchored_pose(unit, up).rotation)
