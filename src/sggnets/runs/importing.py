"""Public checkpoints as run folders."""

from collections.abc import Sequence
from dataclasses import replace
from math import pi, sqrt
from os import PathLike
from pathlib import Path

from ..data.benchmarks import s3dis, shapenetpart
from ..errors import InputError
from ..models.public_weights import PublicWeights, load_public_weights
from ..models.registry import resolve_options
from ..models.transfer import copy_weights, options_for_widening
from ..names import MIN_POINTS, MOST_POINTS
from ..pipeline.pipeline import Pipeline
from ..pipeline.tiles import Tiling
from .config import RunConfig
from .folder import find_run, initial_draws, read_config, write_config, write_weights
from .lock import is_empty, locked


def import_checkpoint(
    checkpoint: str | PathLike[str],
    out: str | PathLike[str],
    *,
    class_names: Sequence[str] | None = None,
    k: int | None = None,
    points: int | None = None,
    plugin: bool = False,
) -> RunConfig:
    """Save weights of yanx27/Pointnet_Pointnet2_pytorch or antao97/dgcnn.pytorch as a run folder.

    Only tensors and numbers are read from the file, never code.

    Args:
        out: The run folder, which must be new or empty.
        class_names: In the order of the outputs. By default those of the task's benchmark.
        k: The neighbours that a DGCNN was trained with, if not the public code's default.
        points: How many it was trained on, likewise.
        plugin: Widen the network with the plugin. Its answers stay until it is fine-tuned.
    """
    if points is not None and not MIN_POINTS <= points <= MOST_POINTS:
        raise InputError(f"`points` must be from {MIN_POINTS} to {MOST_POINTS}, got {points}")
    public, folder = load_public_weights(checkpoint, k=k), Path(out)
    expects, name, options = public.expects, public.model, public.options
    names = list(class_names or _benchmark_classes(public))
    if not len(set(names)) == len(names) == public.num_classes:
        raise InputError(
            f"{checkpoint}: it has {public.num_classes} classes; name them with `class_names`"
        )
    pipeline = Pipeline(points or expects.points, expects.features, expects.up)
    if expects.block:  # A round tile of the block's area.
        pipeline = replace(
            pipeline, unit_length=1.0, tiling=Tiling(round(2 / sqrt(pi), 2) * expects.block)
        )
    if plugin:
        name, options = f"sgg-{name}", options | options_for_widening(name, f"sgg-{name}")
    parts = shapenetpart.PARTS if expects.benchmark == "ShapeNetPart" else {}
    data = {"name": expects.benchmark, "up": expects.up, "imported_from": public.repository}
    config = RunConfig(name, resolve_options(name, options), names, pipeline, parts, data=data)
    with initial_draws(0):
        network = config.create_model()
    copy_weights(public.network, network)
    with locked(folder):
        if not is_empty(folder):
            raise InputError(f"{folder}: it exists and is not empty; choose another `out`")
        write_weights(folder, network.state_dict())
        write_config(folder, config := config.describing(network))
    return config


def _benchmark_classes(public: PublicWeights) -> Sequence[str]:
    if public.expects.benchmark == "ModelNet40":
        return read_config(find_run("modelnet40")).class_names
    known = {"ShapeNetPart": shapenetpart.CLASS_NAMES, "S3DIS": s3dis.CLASS_NAMES}
    return known.get(public.expects.benchmark or "", [])
