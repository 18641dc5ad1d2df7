"""A GPU's figures: `sggnet` beside the same machine's CPU, and the backbones beside the literal."""

import tempfile
from argparse import Namespace
from pathlib import Path

import numpy as np
import torch

import sggnets
from sggnets.experiments.costs import ellipsoids

from .__main__ import BACKBONES
from .networks import eager
from .timing import best_times, heading, row


def prediction(devices):
    heading("Clouds predicted", *(f"{device}, clouds a second" for device in devices))
    predictors = [sggnets.load("modelnet40", device) for device in devices]
    for count in (1, 256):
        arrays = ellipsoids(count, 1024).numpy()
        steps = [lambda p=each, a=arrays: list(p.predict_many(a)) for each in predictors]
        row(count, *(f"{count / seconds:,.0f}" for seconds in best_times(steps, 1)))


def training(devices, count=256, epochs=3):
    heading("Model trained", *(f"{device}, clouds a second" for device in devices))
    with tempfile.TemporaryDirectory() as folder:
        for number, cloud in enumerate(ellipsoids(count, 1024)):
            (place := Path(folder, "data", str(number % 2))).mkdir(parents=True, exist_ok=True)
            np.save(place / f"{number}.npy", cloud)

        def rate(device, epochs):
            options = {"epochs": epochs, "validation": 0, "quiet": True, "device": device}
            run = tempfile.mkdtemp(dir=folder)
            seconds = sggnets.train(Path(folder, "data"), run, **options)["seconds"]
            return count * epochs / max(seconds, 0.1)

        for device in devices:
            rate(device, 1)  # It compiles.
        row("`sggnet`", *(f"{rate(device, epochs):,.0f}" for device in devices))


def main():
    print(f"torch {torch.__version__}, {torch.cuda.get_device_name()}")
    prediction(["cpu", "cuda"])
    training(["cpu", "cuda"])
    # At 32 clouds, the literal PointNet++ needs over 8 GB.
    shapes = [("classification", 16, 1024)]
    eager(Namespace(backbones=BACKBONES, shapes=shapes, device="cuda", rounds=1))


if __name__ == "__main__":
    main()
