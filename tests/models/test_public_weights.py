"""Checkpoints in the public layouts, from small networks that are written here in those terms."""

import zipfile

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import clouds
from torch import nn

import sggnets
from benchmarks.literal import ball, cat, farthest, group, nearest, spread
from sggnets import InputError, create_model
from sggnets.cli.main import main
from sggnets.models.public_weights import load_public_weights


class Reference:
    """Runs layers by their public names, and makes up each one's weights at its first use."""

    def __init__(self):
        self.state = {}

    def linear(self, name, x, width, bias=True):
        weight = torch.randn(width, x.shape[1], *[1] * (x.ndim - 2)) / x.shape[1] ** 0.5
        self.state[f"{name}.weight"] = weight
        offset = torch.randn(width) / 10 if bias else torch.zeros(width)
        if bias:
            self.state[f"{name}.bias"] = offset
        return F.linear(x.movedim(1, -1), weight.flatten(1).double(), offset.double()).movedim(
            -1, 1
        )

    def dense(self, linear, norms, x, width, bias=True, slope=0.0):
        norm = nn.BatchNorm1d(width).requires_grad_(False)
        for vector in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            vector += torch.rand(width) / 4
        for name in norms.split():
            self.state |= norm.state_dict(prefix=f"{name}.")
        x, norm = self.linear(linear, x, width, bias), norm.double()
        x = F.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias)
        return F.leaky_relu(x, slope)

    def mlp(self, convs, norms, x, widths):
        for step, width in enumerate(widths):
            x = self.dense(f"{convs}.{step}", f"{norms}.{step}", x, width)
        return x

    def block(self, name, x, widths):
        return self.mlp(f"{name}.mlp_convs", f"{name}.mlp_bns", x, widths)

    def abstract(self, name, points, x, count, branches):
        centres, pooled = group(points, farthest(points, count)), []
        for number, (radius, k, widths) in enumerate(branches):
            members = ball(centres, points, radius, k)
            offsets = group(points, members) - centres[..., None]
            values = None if x is None else group(x, members)
            if len(branches) == 1:
                edges = self.block(name, cat(offsets, values), widths)
            else:
                names = f"{name}.conv_blocks.{number}", f"{name}.bn_blocks.{number}"
                edges = self.mlp(*names, cat(values, offsets), widths)
            pooled.append(edges.amax(3))
        return centres, cat(*pooled)

    def propagate(self, name, fine, skip, coarse, x, widths):
        near = nearest(fine, coarse, 3)
        weights = 1 / ((group(coarse, near) - fine[..., None]).square().sum(1) + 1e-8)
        x = (group(x, near) * (weights / weights.sum(2, keepdim=True))[:, None]).sum(3)
        return self.block(name, cat(skip, x), widths)

    def pointnet2(self, model, x, category):
        """The radii and widths are ours, which the published parameter counts check."""
        task, points = model.config.task, x[:, :3]
        levels = [(points, x[:, 3:] if task == "classification" else x)]
        for number, each in enumerate(model.levels, 1):
            sizes = each.level.centres, each.level.branches
            levels.append(self.abstract(f"sa{number}", *levels[-1], *sizes))
        if task == "scene-segmentation":
            levels[0], top = (points, None), levels.pop()
            decoder = [[256, 256], [256, 256], [256, 128], [128, 128, 128]]
        else:
            whole = self.block("sa3", cat(*levels[-1]), [256, 512, 1024]).amax(2)
            if task == "classification":
                whole = self.dense("fc2", "bn2", self.dense("fc1", "bn1", whole, 512), 256)
                return self.linear("fc3", whole, 5)
            centres, values = levels.pop()
            top = centres, self.block("fp3", cat(values, spread(whole, values)), [256, 256])
            levels[0] = points, cat(spread(category, points), points, x)
            decoder = [[256, 128], [128] * (3 if len(each.level.branches) == 1 else 2)]
        for widths in decoder:
            name, fine = f"fp{len(levels)}", levels.pop()
            top = fine[0], self.propagate(name, *fine, *top, widths)
        return self.linear("conv2", self.dense("conv1", "bn1", top[1], 128), 5)

    def conv(self, number, x, width, prefix="", alias=True):
        norms = f"{prefix}conv{number}.1 " + (f"{prefix}bn{number}" if alias else "")
        return self.dense(f"{prefix}conv{number}.0", norms, x, width, bias=False, slope=0.2)

    def edge_conv(self, x, space, k, widths, prefix=""):
        near = nearest(space, space, k)
        x = cat(group(x, near) - x[..., None], spread(x, near))
        for number, width in widths.items():
            x = self.conv(number, x, width, prefix)
        return x.amax(3)

    def dgcnn(self, model, x, category):
        task, stages = model.config.task, []
        k = 40 if task == "part-segmentation" else 20
        if task == "part-segmentation":
            net = "transform_net."
            code = self.edge_conv(x, x, k, {1: 64, 2: 128}, net)
            code = self.conv(3, code, 1024, net, alias=False).amax(2)
            code = self.dense(f"{net}linear1", f"{net}bn3", code, 512, False, 0.2)
            code = self.dense(f"{net}linear2", f"{net}bn4", code, 256, False, 0.2)
            x = self.linear(f"{net}transform", code, 9).view(-1, 3, 3).mT @ x
        plan, space = [{1: 64, 2: 64}, {3: 64, 4: 64}, {5: 64}], x[:, -3:]
        for widths in [{1: 64}, {2: 64}, {3: 128}, {4: 256}] if task == "classification" else plan:
            x = space = self.edge_conv(x, space, k, widths)
            stages.append(x)
        if task == "classification":
            x = self.conv(5, cat(*stages), 1024)
            x = self.dense("linear1", "bn6", cat(x.amax(2), x.mean(2)), 512, False, 0.2)
            return self.linear("linear3", self.dense("linear2", "bn7", x, 256, True, 0.2), 5)
        shared, head = self.conv(6, cat(*stages), 1024).amax(2), {7: 512, 8: 256}
        if task == "part-segmentation":
            shared, head = cat(shared, self.conv(7, category, 64)), {8: 256, 9: 256, 10: 128}
        x = cat(spread(shared, x), *stages)
        for number, width in head.items():
            x = self.conv(number, x, width)
        return self.linear(f"conv{number + 1}", x, 5, bias=False)


def reference(name, **options):
    """A state dict, inputs, and what that state gives for them."""
    model, built = create_model(name, 5, **options), Reference()
    features = torch.rand(2, 50, model.config.feature_channels).double()
    points, category = clouds(2, 50), torch.tensor([3, 15])
    x, one_hot = torch.cat([points, features], 2).mT, F.one_hot(category, 16).double()
    logits = getattr(built, name)(model, x, one_hot).movedim(1, -1)
    return built.state, (points, features, category), logits


CLASSES, PARTS = {"task": "classification"}, {"task": "part-segmentation"}
SCENES = {"task": "scene-segmentation", "num_features": 6}
NETWORKS = [
    ("dgcnn", CLASSES),
    ("dgcnn", PARTS),
    ("dgcnn", SCENES | {"first_graph": "position"}),
    *(
        ("pointnet2", options | {"multi_scale": multi_scale})
        for options in (CLASSES, CLASSES | {"normals": True}, PARTS | {"normals": True}, SCENES)
        for multi_scale in (False, True)
    ),
]


@pytest.mark.parametrize(("name", "options"), NETWORKS, ids=str)
def test_a_checkpoint_gives_its_networks_outputs(tmp_path, name, options):
    state, inputs, expected = reference(name, **options)
    if name == "dgcnn":
        content = {f"module.{key}": tensor for key, tensor in state.items()}
    else:
        content = {"epoch": 3, "instance_acc": np.float64(0.9), "model_state_dict": state}
    torch.save(content, tmp_path / "a.pth", _use_new_zipfile_serialization=name != "dgcnn")
    found = load_public_weights(tmp_path / "a.pth")
    assert (found.model, found.num_classes, found.options) == (name, 5, options)
    assert found.expects.benchmark is None
    with torch.no_grad():
        torch.testing.assert_close(found.network.double()(*inputs), expected, rtol=1e-6, atol=1e-6)


@pytest.fixture(scope="module")
def scenes():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return reference("dgcnn", **SCENES)[0] | {"conv9.weight": torch.rand(13, 256, 1)}


def test_an_imported_run_gives_the_same_labels_with_the_plugin(tmp_path, scenes):
    torch.save(scenes, path := tmp_path / "model.t7")
    main(["import", str(path), "--out", str(tmp_path / "plain"), "--points", "64"])
    sggnets.import_checkpoint(path, tmp_path / "wide", points=64, plugin=True)
    room = np.random.default_rng(0).random((300, 6)) * (2, 2, 2, 1, 1, 1)
    plain, wide = (sggnets.load(tmp_path / name) for name in ("plain", "wide"))
    assert (wide.config.model, wide.class_names[8]) == ("sgg-dgcnn", "chair")
    expected = plain.predict(room).confidence
    np.testing.assert_allclose(wide.predict(room).confidence, expected, atol=1e-4)
    with pytest.raises(InputError, match="not empty"):
        sggnets.import_checkpoint(path, tmp_path / "plain")
    with pytest.raises(InputError, match="13 classes"):
        sggnets.import_checkpoint(path, tmp_path / "other", class_names=["a", "b"])


def test_an_old_checkpoint_loads_and_leaves_no_mark(tmp_path, scenes):
    """NumPy 1 named its scalars otherwise, and early norms did not count batches."""
    state = {key: tensor for key, tensor in scenes.items() if "num_batches" not in key}
    torch.save({"class_avg_iou": np.float64(0.5), "model_state_dict": state}, tmp_path / "new.pth")
    with (
        zipfile.ZipFile(tmp_path / "new.pth") as new,
        zipfile.ZipFile(tmp_path / "old.pth", "w") as old,
    ):
        for name in new.namelist():
            old.writestr(name, new.read(name).replace(b"numpy._core", b"numpy.core"))
    with torch.serialization.safe_globals([np.dtype]):
        before, random_state = set(torch.serialization.get_safe_globals()), torch.get_rng_state()
        found = load_public_weights(tmp_path / "old.pth", k=7)
        assert set(torch.serialization.get_safe_globals()) == before
    assert torch.equal(torch.get_rng_state(), random_state)
    assert found.network.k == found.options["k"] == 7
    assert (found.expects.benchmark, found.expects.features) == ("S3DIS", ("colour", "position"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"extra.weight": torch.ones(3)}, "layers are not those"),
        ({"conv6.0.weight": torch.ones(512, 192, 1)}, "layers are not those"),
        ({"conv6.0.bias": torch.ones(1024)}, "layers are not those"),
        ({"conv9.weight": torch.ones(20, 256, 1)}, "ScanNet"),
        ({"conv9.weight": torch.full((13, 256, 1), torch.nan)}, "not finite"),
        ({"conv9.weight": torch.ones(1).expand(2**40, 256, 1)}, "no state dict"),
        ({"conv9.weight": 3}, "no state dict"),
        ({"model": nn.Linear(2, 2)}, "no checkpoint of tensors and numbers"),
        ({"scores": np.zeros(3)}, "no checkpoint of tensors and numbers"),
    ],
)
def test_anything_else_is_refused(tmp_path, scenes, change, message):
    torch.save(scenes | change, tmp_path / "a.pth")
    with pytest.raises(InputError, match=f"a.pth: .*{message}"):
        load_public_weights(tmp_path / "a.pth")


@pytest.mark.parametrize("content", [None, b"", b"0.1 0.2 0.3\n", b"PK\x03\x04 cut short"])
def test_other_files_are_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "a.pth").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.pth: "):
        load_public_weights(tmp_path / "a.pth")
