"""Scoring a run under the rotation protocols."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from ..data.benchmarks.s3dis import AREAS
from ..data.dataset import IGNORED, Dataset, Split
from ..data.identity import occurs_in, signatures
from ..data.layouts import load_dataset
from ..errors import InputError, reading
from ..io.runs import CONFIG, RunConfig, find_run, read_run
from ..names import AXES, METRES, ROTATIONS, Axis, Rotation, Unit, check_choice
from ..pipeline.rotations import change_up, random_rotations
from .config import make_config
from .metrics import Tally
from .plan import TRAINED_ON, request_for
from .scoring import create_accelerator, score


def evaluate(
    run: str | PathLike[str],
    data: str | PathLike[str] | Dataset,
    *,
    rotations: Sequence[Rotation] = ROTATIONS,
    up: Axis | None = None,
    units: Unit | None = None,
    points: int | None = None,
    seed: int = 0,
    accept_terms: bool = False,
) -> dict[str, Any]:
    """Score a run on a test split; in a user's folder, only on clouds that it was not trained on.

    Args:
        run: A run folder, a shipped model's name, or the folder of a six-fold run.
        data: A benchmark's name, or a folder or archive.
        rotations: The protocols to test under: "none", "z" (about the up axis) and "so3".
        up: The data's up axis, if it is neither a benchmark's own nor the run's.
        units: The data's units, if the model keeps scale and was trained in others.
        points: How many the network reads, if not as many as in training.
        seed: Of the rotations. The same seed gives the same answer.
        accept_terms: Download a benchmark whose terms you have accepted.

    Returns:
        The scores of each protocol under its name, from 0 to 1; and `model`, `task`,
        `trained_with` (its training protocol), `up`, `split` and `clouds`.
    """
    for rotation in rotations:
        check_choice("rotation", rotation, ROTATIONS)
    check_choice("up axis", up or "z", AXES)
    check_choice("unit", units or "m", METRES)
    folds = [Path(run, area) for area in AREAS] if Path(run, AREAS[0], CONFIG).is_file() else [run]
    accelerator, clouds = create_accelerator(), 0
    tallies: dict[Rotation, list[Tally]] = {rotation: [] for rotation in rotations}
    for fold in folds:
        config, model = read_run(fold)
        model.to(accelerator.device)
        if points is not None:
            make_config({"points": points})  # Checks the range.
            config = replace(config, preprocessing=replace(config.preprocessing, points=points))
        prepare, options = config.preprocessing, make_config(config.training)
        request = replace(request_for(options), splits=("test",), up=up or options.up)
        dataset = data if isinstance(data, Dataset) else load_dataset(data, request, accept_terms)
        name, split = _unseen(dataset, find_run(fold))
        split = _relabel(split, dataset, config)
        clouds += len(split)

        trained_on_it = (dataset.name, dataset.up) == (
            config.data.get("name"),
            config.data.get("up"),
        )
        source = up or (options.up if trained_on_it else dataset.up) or options.up or prepare.up
        stored = dataset.up if config.task == "scene-segmentation" else source
        to_model = change_up(stored or "z", prepare.up)
        if units and prepare.units:
            factor = METRES[units] / METRES[prepare.units]
            split = Split(
                [sample._replace(points=sample.points * factor) for sample in split.samples]
            )
        for rotation in tallies:
            generator = torch.Generator().manual_seed(seed)
            turns = to_model @ random_rotations(len(split), rotation, prepare.up, generator)
            tallies[rotation].append(
                score(model, config, split, turns, accelerator, f"Testing, {rotation}")
            )

    summary = {"model": config.model, "task": config.task, "trained_with": options.rotation}
    summary |= {"up": source, "split": name}
    return {**summary, "clouds": clouds} | {
        key: _pooled(each).scores() for key, each in tallies.items()
    }


def _pooled(tallies: list[Tally]) -> Tally:
    first, *others = tallies
    for other in others:
        first.confusion += other.confusion
        first.shapes += other.shapes
    return first


def _unseen(dataset: Dataset, run: Path) -> tuple[str, Split]:
    name = next((key for key in ("test", "validation", "train") if dataset.splits.get(key)), None)
    if name is None or (dataset.benchmark and name != "test"):
        raise InputError(f"{dataset.name}: it has no test clouds")
    split, name = dataset.splits[name], "all" if name == "train" else name
    if dataset.benchmark or not (run / TRAINED_ON).is_file():
        return name, split
    with reading(run / TRAINED_ON):
        known = safetensors.numpy.load_file(run / TRAINED_ON)["signatures"]
        seen = occurs_in(signatures(split), known)
    if seen.all():
        raise InputError(
            f"{dataset.name}: the run was trained on all of these clouds; test it on others"
        )
    return "held-out" if seen.any() else name, split.select(np.flatnonzero(~seen))


def _relabel(split: Split, dataset: Dataset, run: RunConfig) -> Split:
    """Number the classes as the run does, matching them by name."""
    known = run.class_names
    if dataset.class_names == known:
        return split
    numbers = np.array(
        [*(known.index(n) if n in known else len(known) for n in dataset.class_names), IGNORED],
        np.int16,
    )
    samples = []
    for sample in split.samples:
        labels = np.asarray(numbers[sample.labels])
        if labels.max() == len(known):
            unknown = dataset.class_names[sample.labels.flat[labels.argmax()]]
            raise InputError(
                f"{sample.name or dataset.name}: the run has no class {unknown!r}; "
                f"it knows {', '.join(known)}"
            )
        samples.append(sample._replace(labels=labels))
    return Split(samples)
