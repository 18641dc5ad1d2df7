"""A run as one ONNX graph: raw coordinates in, probabilities out."""

import json
import logging
import warnings
from dataclasses import asdict
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..data.dataset import Batch
from ..data.preprocess import even_sample, take
from ..errors import InputError
from ..io.files import claim, replacing
from ..io.runs import read_run
from .engine import Engine, spread

# Rounding can swap two nearly tied neighbours, so the graph and PyTorch agree only this far.
_TOLERANCE = 0.02


class _Pipeline(nn.Module):
    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self.engine, self.model = engine, engine.model

    def forward(
        self, points: Tensor, features: Tensor | None = None, category: Tensor | None = None
    ) -> Tensor:
        prepare = self.engine.prepare
        sample = take(Batch(points, features, None, category), even_sample(points, prepare.points))
        probabilities = self.engine.probabilities(prepare.normalise(sample))
        return (
            probabilities
            if probabilities.ndim == 2
            else spread(probabilities, sample.points, points)
        )


def export(run: str | PathLike[str], path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Write a run as an ONNX model, once ONNX Runtime has agreed with PyTorch on it.

    The inputs are `points`, float32 `[B, N, 3]`; and, if the model has them, `features`, float32
    `[B, N, F]`, and `category`, int64 `[B]`. The output `probabilities` is `[B, C]` or `[B, N, C]`.
    The metadata has the class names, the categories and the preprocessing.
    """
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError("export needs sggnets' [onnx] extra")
    from onnxscript import optimizer

    from .onnx_operators import TRANSLATIONS

    if Path(path).suffix.lower() != ".onnx":
        raise InputError(f"{path}: expected a name that ends in .onnx")
    config, model = read_run(run)
    target, pipeline = claim(Path(path), overwrite), _Pipeline(Engine(model, config)).eval()
    example = _example(pipeline, 2, config.preprocessing.points + 7)
    batch, size = torch.export.Dim("batch"), torch.export.Dim("points")
    shapes = {name: {0: batch} if name == "category" else {0: batch, 1: size} for name in example}
    for library in ("torch.onnx", "onnxscript"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            pipeline,
            kwargs=example,
            output_names=["probabilities"],
            dynamic_shapes=shapes,
            custom_translation_table=TRANSLATIONS,
            opset_version=18,
            optimize=False,  # Its rewriting takes our epsilons for zeros, and removes them.
            verbose=False,
        )
    assert program is not None
    optimizer.inline(program.model)
    optimizer.fold_constants(program.model)
    optimizer.remove_unused_nodes(program.model)
    for node in program.model.graph.all_nodes():  # The exporter notes source files' paths there.
        node.metadata_props.clear()
    described = {
        "class_names": config.class_names,
        "categories": list(config.parts),
        "preprocessing": asdict(config.preprocessing),
    }
    program.model.metadata_props.update(
        {key: json.dumps(value) for key, value in described.items()}
    )
    with replacing(target) as temporary:
        program.save(temporary, external_data=False)
        _check(temporary, pipeline)


def _example(pipeline: _Pipeline, batch: int, size: int) -> dict[str, Any]:
    run, generator = pipeline.engine.run, torch.Generator().manual_seed(size)
    points = torch.rand(batch, size, 3, generator=generator) ** 2 * torch.tensor([1.0, 0.7, 0.4])
    inputs = {"points": points * (run.preprocessing.scale or 1)}
    if channels := pipeline.model.config.feature_channels:
        inputs["features"] = torch.rand(batch, size, channels, generator=generator)
    if run.parts:
        inputs["category"] = torch.arange(batch) % len(run.parts)
    return inputs


def _check(path: Path, pipeline: _Pipeline) -> None:
    import onnxruntime

    inputs = _example(pipeline, 3, pipeline.engine.prepare.points + 50)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    (actual,) = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
    with torch.no_grad():
        error = np.median(np.abs(actual - pipeline(**inputs).numpy()).max(axis=-1))
    if not error <= _TOLERANCE:
        raise RuntimeError(f"ONNX Runtime's probabilities differ from PyTorch's by {error:.3g}")
