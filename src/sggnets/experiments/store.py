"""The runs behind the experiments. A run is named by its options, so that tables share it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..data.benchmarks.download import benchmark_folder
from ..data.cache import digest
from ..data.dataset import Dataset, Split
from ..data.sources import read_dataset
from ..io.files import write_atomically
from ..pipeline.batch import Sample, collate, take
from ..pipeline.corruptions import add_noise
from ..pipeline.sampling import even_sample
from ..runs.folder import WEIGHTS
from ..tasks import TASK_CLASSES
from ..training.checkpoint import CHECKPOINT
from ..training.config import make_config
from ..training.evaluation import evaluate
from ..training.log import read_history
from ..training.plan import request_for
from ..training.start import train
from .catalogue import BENCHMARKS, Cell


@dataclass(frozen=True)
class Store:
    """`places` has the folders of benchmarks that are on disk; `changes` override the recipes."""

    folder: Path
    places: Mapping[str, str | PathLike[str]] = field(default_factory=dict)
    changes: dict[str, Any] = field(default_factory=dict)
    accept_terms: bool = False

    def options(self, cell: Cell, seed: int) -> dict[str, Any]:
        options = cell.training_options()
        merged = options["model_options"] | (self.changes.get("model_options") or {})
        return options | self.changes | {"model_options": merged, "seed": seed}

    def place(self, cell: Cell) -> str:
        return (
            str(Path(self.places[cell.data]).resolve()) if cell.data in self.places else cell.data
        )

    def has_data(self, cell: Cell) -> bool:
        """Whether reading its benchmark would need no download."""
        return Path(self.place(cell)).exists() or benchmark_folder(cell.data).is_dir()

    def run_folder(self, cell: Cell, seed: int) -> Path:
        key = digest(self.place(cell), json.dumps(self.options(cell, seed), sort_keys=True))[:8]
        return self.folder / f"{cell.data}-{cell.model}-{cell.rotation}-seed{seed}-{key}"

    def epochs_left(self, cell: Cell, seed: int) -> int:
        run = self.run_folder(cell, seed)
        done = len(read_history(run)) if (run / WEIGHTS).exists() else 0
        unfinished = (run / CHECKPOINT).exists()
        return max(self.options(cell, seed)["epochs"] - done, 1 if unfinished else 0)

    def trained(self, cell: Cell, seed: int) -> Path:
        run, options = self.run_folder(cell, seed), self.options(cell, seed)
        train(self.place(cell), run, resume=True, accept_terms=self.accept_terms, **options)
        return run

    def test_set(self, cell: Cell) -> Dataset:
        request = request_for(make_config(self.options(cell, 0)), ("test",))
        return read_dataset(self.place(cell), request, self.accept_terms)

    def scores_file(self, cell: Cell, seed: int) -> Path | None:
        """None if the run reads fewer points than are kept, so that there is no such test."""
        size = self.options(cell, seed)["points"]
        if (keep := cell.keep or size) > size:
            return None
        return self.run_folder(cell, seed) / f"test-{cell.test}-{keep}-{cell.noise:g}.json"

    def test(
        self, run: Path | nn.Module, cell: Cell, dataset: Dataset, tile: float | None = None
    ) -> dict[str, Any]:
        """The cell's scores. `tile` is for a module, which has no run to say it."""
        size = self.options(cell, 0)["points"]
        if (keep := cell.keep or size) < size or cell.noise:
            dataset = _degraded(dataset, size, keep, cell.noise)
        return evaluate(run, dataset, rotations=[cell.test], points=keep, tile=tile)[cell.test]

    def score(self, cell: Cell, seed: int, *, only_saved: bool = False) -> float | None:
        """In percent; None if there is no such test, or no shape counts."""
        if (saved := self.scores_file(cell, seed)) is None:
            return None
        if not saved.exists():
            if only_saved:
                return None
            scores = self.test(self.trained(cell, seed), cell, self.test_set(cell))
            write_atomically(saved, json.dumps(scores).encode())
        scores, metric = (
            json.loads(saved.read_bytes()),
            TASK_CLASSES[BENCHMARKS[cell.data].task].headlines[0],
        )
        score = scores["per_category_iou"][cell.category] if cell.category else scores[metric]
        return None if score is None else 100 * score


def _degraded(dataset: Dataset, size: int, keep: int, noise: float) -> Dataset:
    """A random `keep` of the `size` points that the network would read, with noise."""

    def degrade(sample: Sample) -> Sample:
        batch = collate([sample])
        rows = even_sample(batch.points, size)[:, torch.randperm(size)[:keep]]
        return sample._replace(points=add_noise(take(batch, rows), noise).points[0].numpy())

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        split = Split([degrade(sample) for sample in dataset.splits["test"].samples])
    return replace(dataset, splits={"test": split})
