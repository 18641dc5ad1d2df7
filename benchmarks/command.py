"""What surrounds a network: starting the command, and loading each batch."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

import sggnets
from sggnets.experiments.costs import ellipsoids
from sggnets.training import loop

from .timing import best_times, heading, row


def start(options):
    heading("Command", "Seconds")
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(cloud := Path(folder, "cloud.xyz"), ellipsoids(1, 5000)[0])
        commands = {
            'python -c "import torch"': ["-c", "import torch"],
            "sgg --help": ["-m", "sggnets", "--help"],
            "sgg predict cloud.xyz": ["-m", "sggnets", "predict", cloud],
        }
        steps = [
            lambda arguments=arguments: subprocess.check_output([sys.executable, *arguments])
            for arguments in commands.values()
        ]
        for name, seconds in zip(commands, best_times(steps, options.rounds + 1), strict=True):
            row(f"`{name}`", f"{seconds:.2f}")


def loading(options):
    heading("Model", "Training, ms a cloud", "Share of loading and augmentation")
    spent = []

    def timed(function):
        def run(*arguments):
            began = time.perf_counter()
            result = function(*arguments)
            spent.append(time.perf_counter() - began)
            return result

        return run

    watched = {name: timed(getattr(loop, name)) for name in ("draw_batch", "augmented")}
    with tempfile.TemporaryDirectory() as folder, mock.patch.multiple(loop, **watched):
        for number, cloud in enumerate(ellipsoids(128, 1024)):
            (place := Path(folder, "data", str(number % 2))).mkdir(parents=True, exist_ok=True)
            np.save(place / f"{number}.npy", cloud)
        for model, epochs in (("sggnet", 8), ("sgg-dgcnn", 1)):
            settings = {"model": model, "epochs": epochs, "validation": 0, "stretch": 0.3}
            for attempt in ("warm", "timed"):
                spent.clear()
                run = Path(folder, model + attempt)
                seconds = sggnets.train(Path(folder, "data"), run, quiet=True, **settings)[
                    "seconds"
                ]
            row(f"`{model}`", f"{1000 * seconds / 128 / epochs:.1f}", f"{sum(spent) / seconds:.1%}")
