"""What the public PointNet++ and DGCNN code calls each of our layers."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..names import TASK_KINDS, TASKS, Feature, TaskName
from .pointnet2 import MULTI_SCALE, SINGLE_SCALE

REPOSITORIES = {"pointnet2": "yanx27/Pointnet_Pointnet2_pytorch", "dgcnn": "antao97/dgcnn.pytorch"}
_SCENE_FEATURES: tuple[Feature, ...] = ("colour", "position")


class Layer(NamedTuple):
    """A `Dense` of ours, or without a norm a linear map, and the names of its parts there."""

    ours: str
    linear: str
    norm: str | None = None
    roll: int = 0  # Brings the input's channels into our order.


class Layout(NamedTuple):
    model: str
    task: TaskName
    features: tuple[Feature, ...]
    options: dict[str, Any]
    layers: Sequence[Layer]  # The output layer is the last.
    aliases: Sequence[str] = ()  # Second names of layers.


def layouts() -> Iterator[Layout]:
    """Every public network that we have."""
    for task in TASKS:
        yield _dgcnn(task)
        inputs: list[tuple[Feature, ...]] = [(), ("normals",)]
        for features in [_SCENE_FEATURES] if TASK_KINDS[task].scenes else inputs:
            for multi_scale in (False, True):
                layers = _pointnet2_layers(task, multi_scale)
                yield Layout("pointnet2", task, features, {"multi_scale": multi_scale}, layers)


def _chain(ours: str, convs: str, norms: str, depth: int, roll: int = 0) -> list[Layer]:
    return [
        Layer(f"{ours}.{step}", f"{convs}.{step}", f"{norms}.{step}", roll if step == 0 else 0)
        for step in range(depth)
    ]


def _mlp(ours: str, theirs: str, depth: int, roll: int = 0) -> list[Layer]:
    return _chain(ours, f"{theirs}.mlp_convs", f"{theirs}.mlp_bns", depth, roll)


def _pointnet2_layers(task: TaskName, multi_scale: bool) -> list[Layer]:
    layers = []
    for number, level in enumerate((MULTI_SCALE if multi_scale else SINGLE_SCALE)[task]):
        for branch, (_, _, widths) in enumerate(level.branches):
            ours, theirs = f"levels.{number}.chains.{branch}", f"sa{number + 1}"
            if multi_scale:
                names = f"{theirs}.conv_blocks.{branch}", f"{theirs}.bn_blocks.{branch}"
                layers += _chain(ours, *names, len(widths))
            else:  # Only this form puts the offsets before the features.
                layers += _mlp(ours, theirs, len(widths), roll=-3)
    if TASK_KINDS[task].scenes:
        for number, depth in enumerate((2, 2, 2, 3)):
            layers += _mlp(f"decoder.{number}", f"fp{4 - number}", depth)
    else:
        layers += _mlp("cloud", "sa3", 3)
    if not TASK_KINDS[task].per_point:
        head = Layer("head.0", "fc1", "bn1"), Layer("head.2", "fc2", "bn2"), Layer("head.4", "fc3")
        return [*layers, *head]
    if TASK_KINDS[task].categories:
        layers += _mlp("spread", "fp3", 2, roll=1024)  # The whole cloud's channels come last there.
        layers += _mlp("decoder.0", "fp2", 2) + _mlp("decoder.1", "fp1", 2 if multi_scale else 3)
    return [*layers, Layer("head.0", "conv1", "bn1"), Layer("head.2", "conv2")]


def _numbered(names: Sequence[str], prefix: str = "") -> list[Layer]:
    """There they are conv1, conv2 and so on, each a convolution and a norm in sequence."""
    return [
        Layer(ours, f"{prefix}conv{number}.0", f"{prefix}conv{number}.1")
        for number, ours in enumerate(names, 1)
    ]


def _dgcnn(task: TaskName) -> Layout:
    # Most norms are stored twice: in their sequence, and under a name of their own.
    if not TASK_KINDS[task].per_point:
        layers = _numbered([*(f"convs.{number}.chain.0" for number in range(4)), "fuse"])
        layers += [Layer("head.0", "linear1", "bn6"), Layer("head.2", "linear2", "bn7")]
        layers += [Layer("head.4", "linear3")]
        return Layout("dgcnn", task, (), {}, layers, [f"bn{number}" for number in range(1, 6)])

    trunk = [f"convs.{step // 2}.chain.{step % 2}" for step in range(5)] + ["fuse"]
    if TASK_KINDS[task].scenes:
        layers = [*_numbered([*trunk, "spread", "head.0"]), Layer("head.2", "conv9")]
        aliases = [f"bn{number}" for number in range(1, 9)]
        return Layout("dgcnn", task, _SCENE_FEATURES, {"first_graph": "position"}, layers, aliases)

    alignment = ["alignment.edges.chain.0", "alignment.edges.chain.1", "alignment.cloud.0"]
    layers = [
        *_numbered(alignment, "transform_net."),
        Layer("alignment.hidden.0", "transform_net.linear1", "transform_net.bn3"),
        Layer("alignment.hidden.1", "transform_net.linear2", "transform_net.bn4"),
        Layer("alignment.matrix", "transform_net.transform"),
        *_numbered([*trunk, "category", "spread", "head.1", "head.3"]),
        Layer("head.4", "conv11"),
    ]
    aliases = ["transform_net.bn1", "transform_net.bn2", *(f"bn{n}" for n in range(1, 11))]
    return Layout("dgcnn", task, (), {}, layers, aliases)
