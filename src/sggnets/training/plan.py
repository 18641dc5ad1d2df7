"""From the options and the data to everything that the loop needs."""

from collections.abc import Collection
from dataclasses import asdict, fields, replace
from typing import Any, NamedTuple

import numpy as np

from ..data.dataset import Dataset, Request, Split
from ..data.framing import fit_pipeline, label_counts
from ..data.identity import fingerprint
from ..data.sources import make_request
from ..data.splits import splits_by_area, training_splits
from ..data.survey import STORED_PART_POINTS
from ..errors import InputError
from ..models.registry import is_local, resolve_options
from ..models.sggnet import part_levels
from ..names import FEATURE_CHANNELS, MIN_POINTS, Array, TaskName
from ..pipeline.batch import Sample
from ..pipeline.pipeline import Pipeline
from ..pipeline.whole_scenes import HEIGHT_CHANNELS
from ..runs.config import RunConfig
from ..tasks import TASK_CLASSES
from .config import TrainConfig, read_recipes

_BENCHMARK_STRETCH = 0.3
# In an epoch of a local network, so that validating a small set takes little of the time.
_FEWEST_CROPS = 200
# The fewest epochs, and the fewest steps.
_SCHEDULE, _SCHEDULES, _MOST_EPOCHS = (30, 400), {"parts": (30, 1500), "scenes": (12, 1600)}, 200
_RECIPES: dict[tuple[str, TaskName], str] = {
    ("sggnet", "classification"): "objects",
    ("sggnet-large", "classification"): "objects",
    ("sggnet", "part-segmentation"): "parts",
    ("sggnet-large", "part-segmentation"): "parts",
    ("sggnet-local", "scene-segmentation"): "scenes",
}


class Plan(NamedTuple):
    config: TrainConfig  # With the choices that were left to the data filled in.
    run: RunConfig
    train: Split
    validation: Split
    items: Array  # The training clouds' rows in an epoch: scenes and rare kinds come repeatedly.
    class_weights: Array
    metric: str  # What picks the epoch.

    def with_pipeline(self, pipeline: Pipeline) -> "Plan":
        tile = pipeline.tiling.diameter if pipeline.tiling else None
        config = replace(self.config, tile=tile, resolution=pipeline.resolution)
        run = replace(self.run, pipeline=pipeline, training=asdict(config))
        items = _epoch(self.train, pipeline, config.repeat_rare)
        return self._replace(config=config, run=run, items=items)


def request_for(config: TrainConfig, splits: tuple[str, ...] = ("train", "validation")) -> Request:
    names = {each.name for each in fields(Request)} & {each.name for each in fields(TrainConfig)}
    return make_request({name: getattr(config, name) for name in names}, splits)


def _recipe_name(config: TrainConfig, task: TaskName) -> str | None:
    return _RECIPES.get((config.model or TASK_CLASSES[task].model, task))


def with_recipe(config: TrainConfig, given: Collection[str], task: TaskName) -> TrainConfig:
    """Our own networks have defaults of their own, for the options that are not given."""
    name = _recipe_name(config, task)
    recipe = read_recipes()[name] if name else {}
    unset = [name for name in recipe if name not in given or getattr(config, name) is None]
    return replace(config, **{name: recipe[name] for name in unset})


def make_plan(dataset: Dataset, config: TrainConfig, earlier: RunConfig | None = None) -> Plan:
    """`earlier` is the run that is being resumed."""
    task = TASK_CLASSES[dataset.task](dataset.class_names, dataset.parts)
    by_area = earlier.data.get("validation_by_area", False) if earlier else splits_by_area(dataset)
    by_area = by_area and config.validation > 0
    train, validation = training_splits(
        dataset, config.validation, config.fraction, config.seed, by_area=by_area
    )
    counts = label_counts(train, len(dataset.class_names))
    if (classes := np.count_nonzero(counts)) < 2:
        raise InputError(f"{dataset.name}: training needs at least two classes, found {classes}")
    if config.overlap and not task.kind.per_point:
        raise InputError(
            f"{dataset.name}: `overlap` is for segmentation, and its clouds have classes"
        )

    config = _with_defaults(config, dataset)
    assert config.model is not None
    pipeline = (earlier and earlier.pipeline) or fit_pipeline(
        dataset,
        train,
        points=config.points or _fine_points(config, dataset, train),
        up=config.up,
        units=config.units,
        keep_scale=config.keep_scale,
        upright=bool(config.upright),
        tile=config.tile,
        local=is_local(config.model),
        resolution=config.resolution,
    )
    items = _epoch(train, pipeline, config.repeat_rare)
    fewest_epochs, fewest_steps = _SCHEDULES.get(
        _recipe_name(config, dataset.task) or "", _SCHEDULE
    )
    needed = fewest_steps // max(1, round(len(items) / config.batch_size))
    config = replace(
        config,
        epochs=config.epochs or min(max(fewest_epochs, needed), _MOST_EPOCHS),
        points=pipeline.points,
        resolution=pipeline.resolution,
        tile=pipeline.tiling.diameter if pipeline.tiling else None,
    )
    absent = (label_counts(validation, len(counts)) == 0) & (counts > 0)
    data = {
        "name": dataset.name,
        "up": dataset.up,
        "train_clouds": len(train),
        "validation_clouds": len(validation),
        "validation_by_area": by_area,
        "validation_lacks": [dataset.class_names[n] for n in np.flatnonzero(absent) if validation],
        "fingerprint": fingerprint(dataset.class_names, [*train.samples, *validation.samples]),
        **{name: getattr(config, name) for name in ("subset", "hold_out", "ignore_labels")},
    }
    options = _model_options(config, dataset, pipeline)
    run = RunConfig(
        str(config.model),
        options,
        dataset.class_names,
        pipeline,
        dataset.parts,
        asdict(config),
        data,
    )
    weights = ((counts.max() / counts.clip(1)) ** (config.balance or 0)).astype(np.float32)
    metric = task.validation_metric(dataset.benchmark)
    return Plan(config, run, train, validation, items, weights, metric)


def _fine_points(config: TrainConfig, dataset: Dataset, train: Split) -> int | None:
    """Users' parts may be small, and a border is only as sharp as the points that sggnet reads."""
    if _recipe_name(config, dataset.task) != "parts" or dataset.benchmark:
        return None
    return max(MIN_POINTS, *(min(len(each.points), STORED_PART_POINTS) for each in train.samples))


def _with_defaults(config: TrainConfig, dataset: Dataset) -> TrainConfig:
    task = TASK_CLASSES[dataset.task]
    stretches = dataset.benchmark and not (task.kind.scenes or config.keep_scale)
    defaults: dict[str, Any] = {
        "model": task.model,
        "task": dataset.task,
        "up": dataset.up or "z",
        "upright": task.kind.scenes,
        "stretch": _BENCHMARK_STRETCH if stretches else 0.0,
        "mirror": dataset.benchmark,
        "balance": 0.0 if dataset.benchmark else task.balance,
    }
    missing = {name: value for name, value in defaults.items() if getattr(config, name) is None}
    return replace(config, features=dataset.features, **missing)


def _epoch(train: Split, pipeline: Pipeline, repeat_rare: float) -> Array:
    items = np.arange(len(train))
    if (tiling := pipeline.tiling) and pipeline.resolution:  # As many crops as hold all points.
        crops = np.array([len(s.points) / _crop_size(s, pipeline) for s in train.samples])
        crops *= max(1, _FEWEST_CROPS / crops.sum())
        return items.repeat(crops.round().clip(1).astype(int))
    if tiling:
        return items.repeat([tiling.count(scene.points) for scene in train.samples])
    categories = np.array([sample.category or 0 for sample in train.samples])
    sizes = np.bincount(categories)[categories]
    return items.repeat(((sizes.max() / sizes) ** repeat_rare).round().astype(int))


def _crop_size(scene: Sample, pipeline: Pipeline) -> float:
    assert pipeline.tiling is not None
    random = np.random.default_rng(0)
    crops = (pipeline.tiling.random_tile(scene, pipeline.points, random) for _ in range(8))
    return float(np.mean([len(crop.points) for crop in crops]))


def options_from_data(dataset: Dataset, pipeline: Pipeline) -> dict[str, Any]:
    """Those of `create_model`'s that the data leaves no choice in."""
    channels = [FEATURE_CHANNELS[name] for name in pipeline.features if name != "normals"]
    return {
        "task": dataset.task,
        "normals": pipeline.has_normals,
        "num_features": sum(channels) + (HEIGHT_CHANNELS if pipeline.has_heights else 0),
        "num_categories": len(dataset.parts),
    }


def _model_options(config: TrainConfig, dataset: Dataset, pipeline: Pipeline) -> dict[str, Any]:
    options = options_from_data(dataset, pipeline) | {
        "invariant": config.invariant,
        "keep_scale": config.keep_scale,
        "up": pipeline.network_up if config.upright else None,
    }
    if doubled := options.keys() & (config.model_options or {}):
        raise InputError(
            f"{min(doubled)} follows from the options of training, not `model_options`"
        )
    if _recipe_name(config, dataset.task) == "parts":
        options["levels"] = part_levels(pipeline.points)
    return resolve_options(str(config.model), options | (config.model_options or {}))
