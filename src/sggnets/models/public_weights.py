"""Checkpoints of the public PointNet++ and DGCNN code, as our networks."""

import pickle
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError, reading
from ..names import FEATURE_CHANNELS, TASK_KINDS, Axis, Feature, TaskName
from .base import PointNetwork
from .public_layouts import REPOSITORIES, Layer, Layout, layouts
from .registry import create_model

# The largest, with its optimiser's state, has about 25 MB.
_MOST_BYTES = 256 * 2**20
_BUILD_SCALAR = np.float64(0).__reduce__()[0]
# yanx27's checkpoints hold their scores as NumPy scalars, whose module NumPy 2 renamed.
_NUMPY_SCALARS: list[Any] = [
    (_BUILD_SCALAR, "numpy.core.multiarray.scalar"),
    (_BUILD_SCALAR, "numpy._core.multiarray.scalar"),
    np.dtype,
    np.dtypes.Float32DType,
    np.dtypes.Float64DType,
    np.dtypes.Int64DType,
]
_allowing_scalars = threading.Lock()  # PyTorch keeps one list for the whole process.


@dataclass(frozen=True)
class ExpectedInput:
    """How the public code prepares clouds by default. A checkpoint does not record it.

    Attributes:
        points: How many the network reads.
        up: The axis that points up.
        features: What it reads beside the coordinates. Colour is from 0 to 1, and position is the
            place in the room, from 0 to 1 along each axis.
        block: None for an object, which is centred and scaled into the unit ball. For a scene, the
            side of a square column. Lengths are then in metres, from its middle and its floor.
        benchmark: Whose classes, and for parts whose categories, the network has, in that
            benchmark's own order; None if it has another number of classes.
    """

    points: int
    up: Axis
    features: tuple[Feature, ...]
    block: float | None
    benchmark: str | None


@dataclass(frozen=True)
class PublicWeights:
    """`network` is `create_model(model, num_classes, **options)`, loaded, in evaluation mode."""

    repository: str
    model: str
    num_classes: int
    options: dict[str, Any]
    network: PointNetwork
    expects: ExpectedInput


# Each task's benchmark, its classes, and the points that both repositories read of it.
_BENCHMARKS: dict[TaskName, tuple[str, int, int]] = {
    "classification": ("ModelNet40", 40, 1024),
    "part-segmentation": ("ShapeNetPart", 50, 2048),
    "scene-segmentation": ("S3DIS", 13, 4096),
}
# It has the layers of the network for S3DIS, but reads other blocks.
_SCANNET = ("dgcnn", "scene-segmentation", 20)


def load_public_weights(path: str | PathLike[str], *, k: int | None = None) -> PublicWeights:
    """Read a checkpoint of yanx27/Pointnet_Pointnet2_pytorch or antao97/dgcnn.pytorch.

    Names and shapes tell which network it is. Only tensors and numbers are read, never code.

    Args:
        k: The neighbours that a DGCNN was trained with, which its weights do not show. By default
            the public code's: 20, or 40 for parts. Its classifier of 2,048 points has 40.
    """
    if k is not None and k < 1:
        raise InputError(f"`k` must be at least 1, got {k}")
    state = _read_state(Path(path))
    for layout in layouts():
        if not _has_same_layers(state, layout):
            continue
        if k is not None and layout.model != "dgcnn":
            raise InputError(f"{path}: it is a PointNet++, and `k` is for DGCNN")
        classes, options = len(state[f"{layout.layers[-1].linear}.weight"]), _options(layout, k)
        with torch.device("meta"):  # Draws no random numbers, and takes no memory.
            network = create_model(layout.model, classes, **options)
        if (converted := _convert(state, layout, network)) is None:
            continue
        if (layout.model, layout.task, classes) == _SCANNET:
            raise InputError(f"{path}: it has ScanNet's 20 classes; only S3DIS's input is known")
        if not all(tensor.isfinite().all() for tensor in converted.values()):
            raise InputError(f"{path}: some of its weights are not finite")
        network.load_state_dict(converted, assign=True)
        repository, expects = REPOSITORIES[layout.model], _expected_input(layout, classes)
        return PublicWeights(repository, layout.model, classes, options, network.eval(), expects)
    raise InputError(
        f"{path}: its layers are not those of a PointNet++ of {REPOSITORIES['pointnet2']}, "
        f"or of a DGCNN of {REPOSITORIES['dgcnn']}"
    )


def _read_state(path: Path) -> dict[str, Tensor]:
    with reading(path):
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path}: it has over {_MOST_BYTES >> 20} MB, unlike any that we read")
        with _allowing_scalars:
            # Leaving the block takes its entries off the list, so the caller's own stay out of it.
            allowed = torch.serialization.get_safe_globals()
            missing = [each for each in _NUMPY_SCALARS if each not in allowed]
            try:
                with torch.serialization.safe_globals(missing), path.open("rb") as file:
                    content = torch.load(file, map_location="cpu", weights_only=True)
            except pickle.UnpicklingError as error:  # Its message advises an unsafe load.
                raise InputError(f"{path}: it is no checkpoint of tensors and numbers") from error
    state = content.get("model_state_dict", content) if isinstance(content, dict) else None
    if not (isinstance(state, dict) and all(map(_is_weight, state, state.values()))):
        raise InputError(f"{path}: it holds no state dict")
    return {name.removeprefix("module."): tensor for name, tensor in state.items()}


def _is_weight(name: object, tensor: object) -> bool:
    """An expanded tensor could stand for far more memory than its file has."""
    return (
        isinstance(name, str)
        and isinstance(tensor, Tensor)
        and tensor.is_cpu
        and tensor.layout == torch.strided
        and tensor.is_contiguous()
        and tensor.numel() > 0
        and (
            tensor.dtype == torch.int64
            if name.endswith("num_batches_tracked")
            else tensor.is_floating_point() and tensor.ndim > 0
        )
    )


def _has_same_layers(state: dict[str, Tensor], layout: Layout) -> bool:
    wanted = {name for layer in layout.layers for name in (layer.linear, layer.norm) if name}
    found = {key.rpartition(".")[0] for key in state}
    return found - set(layout.aliases) == wanted and all(
        f"{name}.weight" in state for name in wanted
    )


def _options(layout: Layout, k: int | None) -> dict[str, Any]:
    options = {"task": layout.task, **layout.options}
    if "normals" in layout.features:
        options["normals"] = True
    elif layout.features:
        options["num_features"] = sum(FEATURE_CHANNELS[name] for name in layout.features)
    return options if k is None else options | {"k": k}


def _convert(
    state: dict[str, Tensor], layout: Layout, network: PointNetwork
) -> dict[str, Tensor] | None:
    """The state under our names; None unless it is exactly what the network has."""
    wanted = network.state_dict()
    found = dict(entry for layer in layout.layers for entry in _entries(state, layer))
    for key in wanted:
        if key.endswith("num_batches_tracked"):  # Older PyTorch did not count them.
            found.setdefault(key, torch.tensor(0, device="cpu"))
    if {key: found[key].shape for key in found} != {key: wanted[key].shape for key in wanted}:
        return None
    return {key: tensor.detach().to(wanted[key].dtype, copy=True) for key, tensor in found.items()}


def _entries(state: dict[str, Tensor], layer: Layer) -> Iterator[tuple[str, Tensor]]:
    linear = layer.ours if layer.norm is None else f"{layer.ours}.linear"
    for key, tensor in state.items():
        owner, _, name = key.rpartition(".")
        if owner == layer.norm:
            yield f"{layer.ours}.norm.{name}", tensor
        elif owner == layer.linear and name == "weight" and tensor.ndim > 1:
            yield f"{linear}.weight", tensor.flatten(1).roll(layer.roll, dims=1)
        elif owner == layer.linear:
            yield f"{linear}.{name}", tensor


def _expected_input(layout: Layout, classes: int) -> ExpectedInput:
    benchmark, its_classes, points = _BENCHMARKS[layout.task]
    known = benchmark if classes == its_classes else None
    if TASK_KINDS[layout.task].scenes:
        return ExpectedInput(points, "z", layout.features, 1.0, known)
    return ExpectedInput(points, "y", layout.features, None, known)
