"""A user's own files as a data set: a sub-folder a class, or files with a label for each point."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import InputError
from ..io.classes import is_code
from ..io.cloud import label_name
from ..io.columns import NotACloud
from ..names import METRES, TASK_KINDS, Array, Axis, name_key
from ..pipeline.batch import IGNORED, Sample
from ..pipeline.pipeline import Conventions, Pipeline
from ..pipeline.sampling import even_sample
from ..pipeline.tiles import sort_by_x
from .cache import cached, spilled
from .dataset import Dataset, Findings, Request, Split
from .identity import copy_groups, file_signatures
from .labels import label_numbers, unlabelled
from .layout import EXPECTED, SPLITS, Entry, read_layout
from .survey import (
    STORED_PART_POINTS,
    STORED_POINTS,
    choose_pipeline,
    choose_task,
    point_labels,
    survey,
)

MOST_CLASSES = 1000


def load(folder: Path, request: Request) -> Dataset:
    """Every split is read, since a cloud of one may be a copy of one in another."""
    layout = read_layout(folder)
    training = [entry for entry in layout.entries if entry.split == "train"]
    files = survey(training or layout.entries, request)
    task = request.task or choose_task(layout, files, request)
    per_point = TASK_KINDS[task].per_point
    layout = layout.for_task(per_point)
    pipeline, findings = choose_pipeline(files, task, request), Findings(layout.skipped)

    samples = read_entries(layout.entries, pipeline, request, per_point, findings, "Reading")
    if not samples:
        raise InputError(f"{folder}: it holds no point files; {EXPECTED}")
    if per_point:
        classes = _number_labels(folder, samples, pipeline, request)
    else:
        merged = pipeline.merged_labels
        names = {entry: merged.get(name_key(entry.group), entry.group) for entry in samples}
        classes = sorted(set(names.values()))
        for entry, sample in samples.items():
            samples[entry] = sample._replace(labels=np.array(classes.index(names[entry])))
    _sort_out_copies(folder, samples, findings)
    members = {name: [s for entry, s in samples.items() if entry.split == name] for name in SPLITS}
    splits = {name: Split(each) for name, each in members.items() if each}
    up: Axis | None = "z" if pipeline.tiling else None
    features = tuple(pipeline.features)
    return Dataset(
        layout.name, task, classes, splits, up, features, pipeline=pipeline, findings=findings
    )


def read_classified(
    paths: list[Path], labels: list[int], request: Request, title: str
) -> list[Sample]:
    """For a benchmark of meshes, which stay in their own axes."""
    entries = [Entry(path, "", "") for path in paths]
    pipeline = Pipeline(STORED_POINTS, request.features or ())
    samples = read_entries(
        entries, pipeline, Request(points=request.points), False, Findings(), title
    )
    return [samples[e]._replace(labels=np.array(n)) for e, n in zip(entries, labels, strict=True)]


def read_entries(
    entries: Sequence[Entry],
    pipeline: Pipeline,
    request: Request,
    per_point: bool,
    findings: Findings,
    title: str,
) -> dict[Entry, Sample]:
    """Prepared clouds with their files' own label values. One error names all the bad files."""
    # What depends on the clouds' sizes cannot apply to the clouds that it is taken from.
    most = STORED_PART_POINTS if per_point else STORED_POINTS
    pipeline = replace(pipeline, points=max(most, request.points or 0), radii=None)
    pipeline = replace(pipeline, las_classes=None, merged_labels={})  # The cache holds for any.
    stated, read, errors = Conventions(request.columns), [], []

    def samples() -> Iterator[Sample]:
        for entry in entries:
            try:
                prepare = partial(_prepare, entry, pipeline, stated, per_point)
                arrays: dict[str, Any] = cached(entry.files, (pipeline, stated, per_point), prepare)
            except NotACloud:
                findings.skipped.append((str(entry.path), "a table without coordinates"))
            except InputError as error:
                errors.append(str(error))
            else:
                read.append(entry)
                if arrays.pop("converted"):
                    findings.converted += 1
                values = {key: arrays.pop(key).item() for key in ("strays", "spacing")}
                yield Sample(**arrays, **values, name=str(entry.path))

    stored = spilled(samples(), len(entries), title)
    raise_together(errors)
    return dict(zip(read, stored, strict=True))


def raise_together(errors: list[str]) -> None:
    if len(errors) > 1:
        raise InputError("\n  ".join([f"{len(errors)} files cannot be used:", *errors]))
    if errors:
        raise InputError(errors[0])


def _prepare(
    entry: Entry, pipeline: Pipeline, stated: Conventions, per_point: bool
) -> dict[str, Array]:
    cloud = pipeline.read(entry.path, stated, entry.labels if per_point else None)
    labels = point_labels(cloud, pipeline.label_field) if per_point else None
    prepared = pipeline.prepare(cloud, stated)
    sample = prepared.sample
    if labels is not None:
        sample = sample._replace(labels=labels[prepared.rows])
    if not pipeline.tiling and len(sample.points) > pipeline.points:
        chosen = even_sample(torch.from_numpy(sample.points)[None], pipeline.points)
        sample = sample.select(chosen[0].numpy())
    sample = sample._replace(points=sample.points.astype(np.float32))
    sample = sort_by_x(sample) if pipeline.tiling else sample
    arrays = {
        "points": sample.points,
        "labels": sample.labels,
        "strays": np.array(sample.strays),
        "spacing": np.array(sample.spacing),
        "signatures": file_signatures(cloud, prepared),
        "converted": np.array(cloud.declared.metres not in (None, (METRES[pipeline.units],) * 2)),
    }
    return arrays if sample.features is None else arrays | {"features": sample.features}


def class_numbers(values: Array, numbers: dict[str, int], unknown: int) -> Array:
    """int16: for each label value, the number that its name has, or else its name's key."""
    found, places = np.unique(values, return_inverse=True)
    names = map(label_name, found.tolist())
    table = [numbers.get(name, numbers.get(name_key(name), unknown)) for name in names]
    return np.array(table, np.int16)[places]


def _number_labels(
    folder: Path, samples: dict[Entry, Sample], pipeline: Pipeline, request: Request
) -> list[str]:
    """Replace the files' label values by class numbers, and return the classes' names."""
    values: dict[str, tuple[bool, float | str]] = {}
    for entry in sorted(samples, key=lambda entry: SPLITS.index(entry.split)):
        for value in np.unique(samples[entry].labels).tolist():
            values.setdefault(name_key(label_name(value)), (isinstance(value, str), value))
        if len(values) > MOST_CLASSES:
            raise InputError(
                f"{entry.path}: over {MOST_CLASSES} labels; name the field with `label_field`"
            )
    classes: dict[str, tuple[bool, float | str]] = {}
    for key in sorted(values.keys() - unlabelled(pipeline, request)):
        if (name := pipeline.merged_labels.get(key)) is None:
            classes[key] = values[key]
        else:
            classes.setdefault(
                name_key(name), (False, int(name)) if is_code(name) else (True, name)
            )
    if not classes:
        raise InputError(f"{folder}: none of its points has a label")
    names = [label_name(value) for _, value in sorted(classes.values())]
    numbers = label_numbers(names, pipeline, request, per_point=True)
    for entry, sample in samples.items():
        samples[entry] = sample._replace(labels=class_numbers(sample.labels, numbers, IGNORED))
    return names


def _sort_out_copies(folder: Path, samples: dict[Entry, Sample], findings: Findings) -> None:
    """Note the copies, and drop those that a later split has with the same class."""
    groups: dict[int, dict[int, list[Entry]]] = {}
    for (entry, sample), group in zip(
        samples.items(), copy_groups([*samples.values()]), strict=True
    ):
        label = 0 if sample.labels.ndim else int(sample.labels)
        groups.setdefault(group, {}).setdefault(label, []).append(entry)
    trained, dropped = set(), {}
    for by_label in groups.values():
        if len(by_label) > 1:
            findings.conflicts.append([str(same[0].path) for same in by_label.values()])
        for label, same in by_label.items():
            if len(same) > 1:
                findings.copies.append([str(entry.path) for entry in same])
            last = max((entry.split for entry in same), key=SPLITS.index)
            if last == "train":
                trained.add(label)
            for entry in same:
                if entry.split != last:
                    findings.left_out.append(str(entry.path))
                    del samples[entry]
                    if entry.split == "train":
                        dropped[label] = entry.path, last
    for label in dropped.keys() - trained:
        path, split = dropped[label]
        raise InputError(f"{path}: this and all like it are also in the {split} split of {folder}")
