"""A test split as whole clouds, one at a time, so that scoring takes the way of prediction."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..io.cloud import FEATURE_FIELDS, Cloud, Declared
from ..names import FEATURE_CHANNELS, TASK_KINDS, Array, Axis
from ..pipeline.batch import Sample
from ..pipeline.features import raw_returns
from ..pipeline.pipeline import Conventions, Pipeline
from .dataset import Dataset, Request, Split
from .layout import Entry, read_layout
from .sources import locate
from .splits import strata
from .survey import choose_label_field, point_labels, survey


class Example(NamedTuple):
    cloud: Cloud
    labels: Array  # Its class's name, or its points' label values
    category: str | None = None


class Examples(NamedTuple):
    name: str
    split: str  # "test", "validation", or "all" if the data has no splits
    readers: list[Callable[[], Example]]
    groups: list[str]  # For each, what is known without reading it: its class, category or folder
    up: Axis | None = None
    benchmark: bool = False


def open_examples(
    data: str | PathLike[str] | Dataset,
    request: Request,
    pipeline: Pipeline,
    stated: Conventions,
    accept_terms: bool,
    splits: tuple[str, ...] = (),
) -> Examples:
    """The test split; or in data that has none, the validation split, or else everything.

    Args:
        splits: Take these instead, as far as they exist.
    """
    if isinstance(data, Dataset):
        return _of_dataset(data, splits)
    folder, load_benchmark = locate(data, accept_terms)
    if load_benchmark:
        dataset = load_benchmark(folder, replace(request, splits=splits or ("test",)))
        return _of_dataset(dataset, splits)
    assert request.task is not None
    per_point, layout = TASK_KINDS[request.task].per_point, read_layout(folder)
    layout = layout.for_task(per_point)
    splits = splits or (_first_held_out({entry.split for entry in layout.entries}),)
    entries = [entry for entry in layout.entries if entry.split in splits]
    field = request.label_field or pipeline.label_field
    if per_point and field is None:
        field = choose_label_field(
            survey(entries, replace(request, columns=stated.columns or pipeline.columns))
        )

    def read(entry: Entry) -> Example:
        if not per_point:
            return Example(pipeline.read(entry.path, stated), np.array(entry.group))
        cloud = pipeline.read(entry.path, stated, entry.labels)
        return Example(cloud, point_labels(cloud, field))

    readers: list[Callable[[], Example]] = [partial(read, entry) for entry in entries]
    return Examples(layout.name, _title(splits), readers, [entry.group for entry in entries])


def _title(splits: tuple[str, ...]) -> str:
    return "all" if "train" in splits else splits[0]


def _first_held_out(splits: set[str]) -> str:
    return next((name for name in ("test", "validation") if name in splits), "train")


def _of_dataset(dataset: Dataset, splits: tuple[str, ...]) -> Examples:
    if not splits:
        splits = (_first_held_out({name for name, each in dataset.splits.items() if each}),)
        if not dataset.splits.get(splits[0]) or (dataset.benchmark and splits != ("test",)):
            raise InputError(f"{dataset.name}: it has no test clouds")
    names, categories = np.array([*dataset.class_names, ""]), list(dataset.parts)

    def read(sample: Sample) -> Example:
        category = None if sample.category is None else categories[sample.category]
        return Example(as_cloud(sample, dataset), np.asarray(names[sample.labels]), category)

    samples = [each for name in splits for each in dataset.splits.get(name, Split([])).samples]
    readers: list[Callable[[], Example]] = [partial(read, sample) for sample in samples]
    groups = list(map(str, strata(Split(samples))))
    return Examples(dataset.name, _title(splits), readers, groups, dataset.up, dataset.benchmark)


def as_cloud(sample: Sample, dataset: Dataset) -> Cloud:
    """The cloud that one of the data set's samples stands for."""
    fields: dict[str, Array] = {}
    start = 0
    for feature in dataset.features:
        assert sample.features is not None
        values = sample.features[:, start:]
        values = raw_returns(values) if feature == "returns" else values
        fields |= dict(zip(FEATURE_FIELDS[feature], values.T, strict=False))
        start += FEATURE_CHANNELS[feature]
    points = sample.points.astype(np.float64)
    return Cloud(points, fields, sample.name or dataset.name, Declared(colour_range=1.0))
