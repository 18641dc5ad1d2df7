"""Our factorised networks against their literal forms, and against the published counts."""

import copy

import pytest
import torch
from helpers import clouds, scramble_norms

from benchmarks.literal import Literal
from sggnets import create_model
from sggnets.names import TASKS

BACKBONES = ["pointnet2", "dgcnn", "riconvpp", "parot"]
PAPER = [*BACKBONES, *(f"sgg-{name}" for name in BACKBONES)]
PARTS, SCENES = {"task": TASKS[1], "num_classes": 50}, {"task": TASKS[2], "num_classes": 13}


def count(name, **options):
    with torch.device("meta"):
        return sum(weight.numel() for weight in create_model(name, **options).parameters())


@pytest.mark.parametrize(
    ("name", "options", "plain", "added"),
    [
        ("pointnet2", {}, 1_747_368, 197_024),
        ("pointnet2", {"normals": True}, 1_747_848, 197_024),
        ("pointnet2", {"num_classes": 15}, 1_740_943, 197_024),
        ("pointnet2", PARTS, 1_740_958, 270_256),
        ("pointnet2", PARTS | {"normals": True}, 1_741_822, 270_256),
        ("pointnet2", SCENES | {"num_features": 6}, 968_269, 209_394),
        ("pointnet2", SCENES | {"num_features": 6, "multi_scale": True}, 1_883_269, None),
        ("dgcnn", {}, 1_809_576, 319_072),
        ("dgcnn", {"num_classes": 15}, 1_803_151, 319_072),
        ("dgcnn", PARTS, 1_460_361, 175_456),
        ("dgcnn", SCENES | {"num_features": 6}, 983_552, 208_224),
        ("riconvpp", {}, 423_656, 87_408),
        ("riconvpp", {"num_classes": 15}, 420_431, 87_408),
        ("riconvpp", PARTS, 1_583_602, 311_568),
        ("riconvpp", SCENES, 1_576_781, 311_568),
        ("parot", {}, 1_630_888, 167_520),
        ("parot", {"num_classes": 15}, 1_624_463, 167_520),
        ("parot", PARTS, 1_534_738, 142_944),
    ],
)
def test_parameter_counts(name, options, plain, added):
    assert count(name, **options) == plain
    assert added is None or count(f"sgg-{name}", **options) == plain + added


def test_the_two_layer_form_has_its_count():
    assert count("sgg-dgcnn", sgg_depth=2) - count("dgcnn") == 342_112


@pytest.mark.parametrize(
    ("name", "macs", "norm_outputs", "added_giga"),
    [
        ("pointnet2", 3_915_622_400, 37_978_880, 0.907),
        ("dgcnn", 2_391_418_880, 11_535_104, 1.572),
        ("riconvpp", 700_912_640, 7_156_096, 0.217),
        ("parot", 2_034_182_144, 20_062_976, 0.118),
    ],
)
def test_operation_counts_of_the_literal_forms(name, macs, norm_outputs, added_giga):
    def operations(name):
        model = create_model(name).eval()
        model.training = True  # PaRot is counted with both passes; the norms need no batch.
        literal = Literal(model)
        literal.counting = True
        with torch.no_grad():
            literal(clouds(1, 1024, torch.float32))
        return literal.macs, literal.norm_outputs

    assert operations(name) == (macs, norm_outputs)
    with_plugin = operations(f"sgg-{name}")
    added = with_plugin[0] - macs + 4 * (with_plugin[1] - norm_outputs)
    assert added / 1e9 == pytest.approx(added_giga, abs=5e-4)


def compare(model, training, size=48):
    model = scramble_norms(model.double()).train(training)
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    literal, config = Literal(copy.deepcopy(model)), model.config
    features = (
        torch.randn(3, size, config.feature_channels).double() if config.feature_channels else None
    )
    inputs = (
        clouds(3, size),
        features,
        torch.tensor([0, 5, 15]) if config.category_channels else None,
    )

    torch.manual_seed(1)
    actual, penalty = model(*inputs, with_penalty=True)
    torch.manual_seed(1)
    expected = literal(*inputs)
    (actual.sin().mean() + penalty).backward()
    (expected.sin().mean() + literal.penalty).backward()

    def state(network):
        floats = {
            name: buffer for name, buffer in network.named_buffers() if buffer.is_floating_point()
        }
        return floats | {name: weight.grad for name, weight in network.named_parameters()}

    torch.testing.assert_close(actual, expected, rtol=1e-6, atol=1e-7)
    torch.testing.assert_close(state(model), state(literal.model), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", PAPER)
def test_outputs_gradients_and_statistics_equal_the_literal_form(name, task):
    plugged = name.startswith("sgg-")  # The plugged forms also try normals and features.
    compare(
        create_model(name, 5, task=task, normals=plugged, num_features=2 * plugged), training=True
    )


@pytest.mark.parametrize("name", PAPER[4:])
def test_evaluation_with_subsampling_equals_the_literal_form(name):
    options = {"centres": (128, 64, 32, 16)} if "riconv" in name else {}
    compare(
        create_model(name, 5, **options), training=False, size=140 if "pointnet" in name else 270
    )


@pytest.mark.parametrize(
    "options",
    [
        {"sgg_k": 5, "sgg_widths": [8]},
        {"sgg_components": ["phi", "d"]},
        {"sgg_aggregation": "sum"},
        {"sgg_depth": 2},
        {"sgg_as_printed": True},
    ],
    ids=str,
)
def test_the_plugins_options(options):
    compare(create_model("sgg-dgcnn", 5, **options), training=True)
