"""A run as one ONNX graph: raw coordinates in, probabilities out."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import InputError
from ..io.files import claim, replacing
from ..models import PointNetwork
from ..pipeline.batch import Batch
from ..runs.config import RunConfig
from ..runs.folder import NetworkCode, read_run

# Rounding can swap two nearly tied neighbours, so the graph and PyTorch agree only this far.
_TOLERANCE = 0.02


class _Graph(nn.Module):
    def __init__(self, run: RunConfig, model: PointNetwork) -> None:
        super().__init__()
        self.run, self.task, self.model = run, run.task, model

    def forward(
        self, points: Tensor, features: Tensor | None = None, category: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        batch = Batch(points, features, None, category)
        probabilities, novelties = self.task.exported(self.model, self.run.pipeline, batch)
        return (probabilities,) if novelties is None else (probabilities, novelties <= 0)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns and logs of much that is no concern of a user's."""
    loggers = [logging.getLogger(library) for library in ("torch.onnx", "onnxscript")]
    levels = [logger.level for logger in loggers]
    try:
        with warnings.catch_warnings(action="ignore"):
            for logger in loggers:
                logger.setLevel(logging.ERROR)
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def _blaming(model: PointNetwork, run: str | PathLike[str]) -> Iterator[None]:
    """A user's network may do what no graph can. If ours fails, the traceback is of use."""
    try:
        yield
    except torch.onnx.OnnxExporterError as error:
        if model.built_in:
            raise
        cause = str(error.__cause__ or error).strip().splitlines()[0][:200]
        raise InputError(f"{run}: PyTorch cannot export its network: {cause}") from error


def export(
    run: str | PathLike[str],
    path: str | PathLike[str],
    *,
    overwrite: bool = False,
    network: NetworkCode = None,
) -> None:
    """Write a run as an ONNX model, once ONNX Runtime has agreed with PyTorch on it.

    The inputs are `points`, float32 `[B, N, 3]`; and, if the model has them, `features`, float32
    `[B, N, F]`, and `category`, int64 `[B]`. The output `probabilities` is `[B, C]` or `[B, N, C]`.
    A run that can call an object unknown has a second output, `known`, bool `[B]`. The metadata
    has the class names, the categories and the preprocessing. `network` names the code of a
    network of your own, as for `load`.
    """
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError("export needs sggnets' [onnx] extra")
    from onnxscript import optimizer

    from .onnx_operators import inline_functions, keep_products_unfused, translations

    if Path(path).suffix.lower() != ".onnx":
        raise InputError(f"{path}: expected a name that ends in .onnx")
    config, model = read_run(run, network)
    if model.whole_scenes:
        raise InputError(
            f"{run}: the sizes of {config.model}'s levels depend on the cloud, so it has no ONNX "
            'form; train with `model="sggnet"` for one'
        )
    target, graph = claim(Path(path), overwrite), _Graph(config, model).eval()
    example = _example(graph, 2, config.pipeline.points + 7)
    batch, size = torch.export.Dim("batch"), torch.export.Dim("points")
    shapes = {name: {0: batch} if name == "category" else {0: batch, 1: size} for name in example}
    with _quietly(), _blaming(model, run), torch.no_grad():
        program = torch.onnx.export(
            graph,
            kwargs=example,
            output_names=["probabilities", "known"] if config.task.refuses else ["probabilities"],
            dynamic_shapes=shapes,
            custom_translation_table=translations(order_free=model.order_free),
            opset_version=18,
            optimize=False,  # Its rewriting takes our epsilons for zeros, and removes them.
            verbose=False,
        )
        assert program is not None
        inline_functions(program.model)
        optimizer.fold_constants(program.model)
        optimizer.remove_unused_nodes(program.model)
    keep_products_unfused(program.model.graph)
    for node in program.model.graph.all_nodes():  # The exporter notes source files' paths there.
        node.metadata_props.clear()
    described = {
        "class_names": config.class_names,
        "categories": list(config.parts),
        "preprocessing": asdict(config.pipeline),
    }
    program.model.metadata_props.update(
        {key: json.dumps(value) for key, value in described.items()}
    )
    with replacing(target) as temporary:
        program.save(temporary, external_data=False)
        _check(temporary, graph)


def _example(graph: _Graph, batch: int, size: int) -> dict[str, Any]:
    run, generator = graph.run, torch.Generator().manual_seed(size)
    points = torch.rand(batch, size, 3, generator=generator) ** 2 * torch.tensor([1.0, 0.7, 0.4])
    inputs = {"points": points * (run.pipeline.unit_length or 1)}
    if channels := graph.model.config.feature_channels:
        inputs["features"] = torch.rand(batch, size, channels, generator=generator)
    if run.parts:
        inputs["category"] = torch.arange(batch) % len(run.parts)
    return inputs


def _check(path: Path, graph: _Graph) -> None:
    import onnxruntime

    inputs = _example(graph, 3, graph.run.pipeline.points + 50)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    actual, *_ = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
    with torch.no_grad():
        error = np.median(np.abs(actual - graph(**inputs)[0].numpy()).max(axis=-1))
    if not error <= _TOLERANCE:
        raise RuntimeError(f"ONNX Runtime's probabilities differ from PyTorch's by {error:.3g}")
