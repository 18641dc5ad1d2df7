"""Runs experiments of the paper, and records what came out beside what it reports."""

import json
import platform
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from .. import __version__
from ..errors import InputError
from ..io.files import write_atomically
from ..names import ROTATIONS, Rotation, check_choice
from ..runs.folder import read_config
from ..training.config import make_config, read_options
from ..training.log import read_history
from . import costs, presentation
from .catalogue import BENCHMARKS, Cell, Experiment, read_experiments
from .estimate import Estimate, estimate
from .store import Store

# These tell the cells apart, so one value cannot be laid over all of them.
_OF_THE_CELL = {"model", "rotation", "subset", "up", "seed", "task", "features", "finetune"}


class Reproduction:
    """Experiments of the paper, on its full schedule unless `config` or keywords change that.

    Args:
        names: Such as "table-4", "figure-7" and "s3dis"; or "all".
        out: The folder for the reports and their runs, which are resumed and shared.
        data: Folders or archives for benchmarks, by name. The others are downloaded.
        seeds: Each cell is trained once with each.
        models: Run only these rows. The others show what earlier runs found.
        columns: Run only these columns.
        rotation: Train and test figures under this protocol, and not SO3/SO3.
        config: A TOML file or a named recipe, laid over every published recipe.
        accept_terms: Download benchmarks whose terms you have accepted.
        **changes: Further options of training, such as `epochs`, `points` and `fraction`.
    """

    def __init__(
        self,
        names: Sequence[str],
        out: str | PathLike[str],
        *,
        data: Mapping[str, str | PathLike[str]] | None = None,
        seeds: Sequence[int] = (0,),
        models: Sequence[str] = (),
        columns: Sequence[str] = (),
        rotation: Rotation = "so3",
        config: str | PathLike[str] | None = None,
        accept_terms: bool = False,
        **changes: Any,
    ) -> None:
        known = read_experiments()
        for name in names:
            check_choice("experiment", name, [*known, "all"])
        for name, place in (data or {}).items():
            check_choice("benchmark", name, BENCHMARKS)
            if not Path(place).exists():
                raise InputError(f"{place}: no such folder or archive")
        check_choice("rotation", rotation, ROTATIONS)
        changes = (read_options(config) if config else {}) | changes
        if fixed := changes.keys() & _OF_THE_CELL:
            raise InputError(f"{min(fixed)} is set by each experiment, and cannot be changed")
        for seed in seeds or [-1]:
            make_config(changes | {"seed": seed})
        chosen = known if "all" in names else {name: known[name] for name in names}
        cells = [cell for experiment in chosen.values() for cell in experiment.cells]
        for model in models:
            check_choice("model", model, dict.fromkeys(cell.model for cell in cells))
        for column in columns:
            check_choice("column", column, dict.fromkeys(cell.column for cell in cells))

        self.experiments: dict[str, Experiment] = {}
        for name, experiment in chosen.items():
            turns: Any = (
                {} if experiment.kind == "table" else {"rotation": rotation, "test": rotation}
            )
            self.experiments[name] = experiment._replace(
                cells=[replace(cell, **turns) for cell in experiment.cells]
            )
        self.out, self.seeds = Path(out), list(dict.fromkeys(seeds))
        self.models, self.columns = models, columns
        self.store = Store(self.out / "runs", data or {}, changes, accept_terms)

    def _wanted(self, cell: Cell) -> bool:
        return cell.model in (self.models or [cell.model]) and cell.column in (
            self.columns or [cell.column]
        )

    def estimate(self) -> Estimate:
        """How many runs are unfinished, and about how long training and testing will take here."""
        cells = [cell for experiment in self.experiments.values() for cell in experiment.cells]
        trained = [cell for cell in cells if self._wanted(cell) and not cell.cost]
        return estimate(self.store, trained, self.seeds)

    def run(self) -> Iterator[dict[str, Any]]:
        """Write each experiment's report, and yield its record."""
        for name, experiment in self.experiments.items():
            if any(map(self._wanted, experiment.cells)):
                yield self._report(name, experiment)

    def _measure(self, cell: Cell) -> dict[str, Any]:
        values, runs = [], []
        if self._wanted(cell) and cell.cost:
            measure: Callable[[str, int], float] = getattr(costs, cell.cost)
            values.append(measure(cell.model, self.store.options(cell, 0)["points"]))
        elif not cell.cost:
            for seed in self.seeds:
                score = self.store.score(cell, seed, only_saved=not self._wanted(cell))
                if score is not None:
                    values.append(score)
                    runs.append(self.store.run_folder(cell, seed).name)
        return asdict(cell) | {"ours": values, "runs": runs}

    def _report(self, name: str, experiment: Experiment) -> dict[str, Any]:
        cells = [self._measure(cell) for cell in experiment.cells]
        runs = {run: _describe(self.store.folder / run) for cell in cells for run in cell["runs"]}
        # Each form has its own files, so that a short trial replaces no full result.
        first = experiment.cells[0]
        other_protocol = experiment.kind != "table" and first.rotation != "so3"
        stem = f"{name}-reduced" if self.store.changes else name
        stem += f"-{first.rotation}" if other_protocol else ""
        record = {
            "experiment": name,
            "title": experiment.title,
            "z": "about the third coordinate",
            "changes": self.store.changes,
            "seeds": self.seeds,
            "cells": cells,
            "runs": runs,
            **_provenance(),
        }
        if experiment.kind != "table":
            record["title"] += f", {presentation.protocol(first)}"
        record["text"] = presentation.markdown(record)
        files = [self.out / f"{stem}{suffix}" for suffix in (".md", ".json", ".png")]
        self.out.mkdir(parents=True, exist_ok=True)
        write_atomically(files[0], record["text"].encode())
        write_atomically(files[1], json.dumps(record, indent=2).encode())
        if experiment.kind == "curves":
            presentation.plot(files[2], record, experiment.axis)
        elif experiment.kind == "pictures":
            wanted = [cell for cell in experiment.cells if self._wanted(cell)]
            presentation.draw_parts(files[2], record, wanted, self.store)
        written = files[:2] if experiment.kind == "table" else files
        return record | {"files": [str(file) for file in written]}


def _describe(run: Path) -> dict[str, Any]:
    config, last = read_config(run), read_history(run)[-1]
    return {"training": config.training, "data": config.data, "seconds": last["seconds"]}


def _provenance() -> dict[str, Any]:
    """The commit is known only in a clone."""
    root, commit = Path(__file__).parents[3], None
    if (root / ".git").exists():
        command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40"]
        commit = subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    hardware = {
        "cpu": torch.cpu.get_capabilities().get("cpu_name", platform.machine()),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
    }
    versions = {"sggnets": __version__, "torch": str(torch.__version__)}
    return {"commit": commit, "versions": versions, "hardware": hardware}
