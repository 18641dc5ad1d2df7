"""From the options and the data to a run's configuration, its splits and its weights of classes."""

import hashlib
from dataclasses import asdict, fields, replace
from typing import Any, NamedTuple

import numpy as np

from ..data.dataset import IGNORED, Dataset, Request, Split
from ..data.identity import split_off
from ..data.preprocess import Preprocessing
from ..data.scenes import choose_tile, occupied_cells
from ..errors import InputError
from ..io.runs import RunConfig
from ..names import FEATURE_CHANNELS, HEADLINES, MIN_POINTS, Array
from .config import TrainConfig

TRAINED_ON = "trained_on.safetensors"
_POINTS = {"classification": 1024, "part-segmentation": 2048, "scene-segmentation": 4096}
_BENCHMARK_STRETCH = 0.3
_EPOCHS, _MOST_EPOCHS, _FEWEST_STEPS = 30, 200, 400


class Plan(NamedTuple):
    config: TrainConfig  # With the choices that were left to the data filled in.
    run: RunConfig
    train: Split
    validation: Split
    items: Array  # The training clouds' rows in an epoch: scenes and rare kinds come repeatedly.
    class_weights: Array
    metric: str  # What picks the epoch.


def request_for(config: TrainConfig) -> Request:
    options = {f.name: getattr(config, f.name) for f in fields(Request) if f.name != "splits"}
    if config.features:
        options["features"] = tuple(name for name in FEATURE_CHANNELS if name in config.features)
    return Request(("train", "validation"), **options)


def make_plan(dataset: Dataset, config: TrainConfig) -> Plan:
    train, validation = _splits(dataset, config)
    counts = np.zeros(len(dataset.class_names))
    for sample in train.samples:
        counts += np.bincount(sample.labels[sample.labels != IGNORED], minlength=len(counts))
    if np.count_nonzero(counts) < 2:
        raise InputError(
            f"{dataset.name}: training needs at least two classes, found {np.count_nonzero(counts)}"
        )

    if config.overlap and dataset.task == "classification":
        raise InputError(
            f"{dataset.name}: --overlap is for segmentation, and its clouds have classes"
        )
    config = _with_defaults(config, dataset, train)
    preprocessing = _preprocessing(config, train)
    items = np.arange(len(train))
    if tile := preprocessing.tile:
        items = items.repeat(
            [occupied_cells(s.points, tile, preprocessing.columns) for s in train.samples]
        )
    if dataset.parts:
        categories = np.array([sample.category for sample in train.samples])
        sizes = np.bincount(categories)[categories]
        items = items.repeat(((sizes.max() / sizes) ** config.repeat_rare).round().astype(int))
    if config.epochs is None:
        needed = _FEWEST_STEPS // max(1, round(len(items) / config.batch_size))
        config = replace(config, epochs=min(max(_EPOCHS, needed), _MOST_EPOCHS))
    config = replace(config, tile=tile)

    fingerprint = hashlib.sha256(repr(dataset.class_names).encode())
    for sample in (*train.samples, *validation.samples):
        for array in (sample.points, sample.labels, sample.features):
            fingerprint.update(b"" if array is None else array.tobytes())
    data = {"name": dataset.name, "up": dataset.up, "train_clouds": len(train)}
    data |= {"validation_clouds": len(validation), "fingerprint": fingerprint.hexdigest()[:16]}
    options = _model_options(config, dataset, preprocessing)
    run = RunConfig(
        config.model,
        options,
        dataset.class_names,
        preprocessing,
        dataset.parts,
        asdict(config),
        data,
    )
    metric = HEADLINES[dataset.task][0]
    if metric == "accuracy" and not dataset.benchmark:
        metric = "mean_class_accuracy"
    weights = (counts.max() / counts.clip(1)) ** (config.balance or 0)
    return Plan(config, run, train, validation, items, weights.astype(np.float32), metric)


def _splits(dataset: Dataset, config: TrainConfig) -> tuple[Split, Split]:
    train, validation = dataset.splits.get("train"), dataset.splits.get("validation", Split([]))
    if not train:
        raise InputError(f"{dataset.name}: it has no training clouds")
    if not config.validation:
        train, validation = Split([*train.samples, *validation.samples]), Split([])
    elif not validation:
        train, validation = split_off(train, config.validation, config.seed)
    if config.fraction < 1:
        train = split_off(train, 1 - config.fraction, config.seed)[0]
        validation = validation and split_off(validation, 1 - config.fraction, config.seed)[0]
    return train, validation


def _with_defaults(config: TrainConfig, dataset: Dataset, train: Split) -> TrainConfig:
    scenes = dataset.task == "scene-segmentation"
    largest = max(len(sample.points) for sample in train.samples)
    defaults: dict[str, Any] = {
        "task": dataset.task,
        "up": dataset.up or "z",
        "upright": scenes,
        "points": max(MIN_POINTS, min(_POINTS[dataset.task], largest)),
        "stretch": _BENCHMARK_STRETCH * (dataset.benchmark and not (scenes or config.keep_scale)),
        "mirror": dataset.benchmark,
        "balance": 0.0 if dataset.benchmark else 0.5 if dataset.task == "classification" else 0.25,
    }
    missing = {name: value for name, value in defaults.items() if getattr(config, name) is None}
    return replace(config, features=dataset.features, **missing)


def _preprocessing(config: TrainConfig, train: Split) -> Preprocessing:
    plain = Preprocessing(config.points or MIN_POINTS, config.up or "z", config.features or ())
    if config.task == "scene-segmentation":
        columns = bool(config.upright)
        tile = config.tile or choose_tile(train, plain.points, columns)
        return replace(plain, up="z", scale=tile, units=config.units, tile=tile, columns=columns)
    if not config.keep_scale:
        return plain
    radii = [
        float(np.linalg.norm(s.points - s.points.mean(0), axis=1).max()) for s in train.samples
    ]
    return replace(
        plain, scale=float(np.median(radii)), units=config.units, radii=(min(radii), max(radii))
    )


def _model_options(config: TrainConfig, dataset: Dataset, prepare: Preprocessing) -> dict[str, Any]:
    options = {
        "task": dataset.task,
        "invariant": config.invariant,
        "normals": "normals" in prepare.features,
        "num_features": sum(
            FEATURE_CHANNELS[name] for name in prepare.features if name != "normals"
        ),
        "num_categories": len(dataset.parts),
        "keep_scale": config.keep_scale,
        "up": prepare.up if config.upright else None,
    }
    if doubled := options.keys() & (config.model_options or {}):
        raise InputError(f"{min(doubled)} follows from the options of training, not model_options")
    return options | (config.model_options or {})
