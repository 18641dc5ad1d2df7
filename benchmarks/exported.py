"""The shipped models under ONNX Runtime, against the predictor. Times are for each cloud."""

import tempfile
from functools import partial
from pathlib import Path

import onnxruntime
import torch

import sggnets
from sggnets.experiments.costs import ellipsoids

from .timing import best_times, heading, row


def _predict(predictor, clouds, category):
    return list(predictor.predict_many(clouds, category=category))


def onnx(options):
    heading("Model", "Clouds", "PyTorch, ms", "ONNX Runtime's time over that")
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    for name in ("modelnet40", "shapenetpart"):
        predictor = sggnets.load(name, "cpu")
        category = next(iter(predictor.config.parts), None)
        with tempfile.TemporaryDirectory() as folder:
            sggnets.export(name, path := Path(folder, "model.onnx"))
            session = onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])
        for batch in (1, 8):
            inputs = {"points": ellipsoids(batch, predictor.config.pipeline.points).numpy()}
            if category:
                inputs["category"] = torch.zeros(batch, dtype=torch.int64).numpy()
            steps = [
                partial(_predict, predictor, inputs["points"], category),
                partial(session.run, None, inputs),
            ]
            ours, theirs = best_times(steps, options.rounds + 1)
            row(f"`{name}`", batch, f"{1000 * ours / batch:.1f}", f"{theirs / ours:.1f}x")
