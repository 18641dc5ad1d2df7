"""Decides once, from a spread of a folder's files, what all of them mean."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..io.classes import CLASSIFICATION, NEVER_CLASSIFIED
from ..io.cloud import LABEL_FIELDS, Cloud, label_name, plain, smallest_range
from ..io.reading import read_cloud
from ..names import TASK_KINDS, Array, Axis, LasClasses, TaskName
from ..pipeline.features import IntensityFacts, fit_intensity, intensity_facts
from ..pipeline.pipeline import NOISE_CLASSES, Pipeline
from ..pipeline.strays import median_spacing
from ..pipeline.tiles import Tiling
from .cache import cached
from .dataset import Request
from .labels import is_ground_raised, parse_merges
from .layout import EXPECTED, Entry, Layout

# Labelled files with more points than this are scenes, unless the task is given.
SCENE_POINTS = 50_000
# What is kept of an object for training to draw from, unless the network reads more.
STORED_POINTS, STORED_PART_POINTS = 2048, 4096
_MOST_FILES, _FEWEST_FILES, _MOST_POINTS = 32, 3, 20_000_000


class Facts(NamedTuple):
    """Of one file."""

    points: int
    georeferenced: bool
    up: Axis | None
    labels: dict[str, list[str]]  # For each field that may hold them, up to two of its values
    colour_range: float | None
    intensity: IntensityFacts | None
    surface_classes: list[int]  # LAS's noise codes that it uses for something else
    header_overruled: bool
    las_codes: list[int]  # Those in LAS's classification field
    ground_raised: bool | None  # See `is_ground_raised`


def _facts(entry: Entry, request: Request) -> dict[str, Array]:
    cloud = read_cloud(entry.path, columns=request.columns, labels=entry.labels)
    labels = {}
    for name in [request.label_field] if request.label_field else cloud.label_fields:
        if (values := cloud.labels(name)) is not None:
            labels[name] = [label_name(value) for value in np.unique(values)[:2].tolist()]
    colours = cloud.raw_colours
    facts = Facts(
        len(cloud.points),
        cloud.declared.georeferenced,
        cloud.declared.up,
        labels,
        None if colours is None else cloud.declared.colour_range or smallest_range(colours),
        intensity_facts(cloud),
        [code for code in NOISE_CLASSES if _is_surface(cloud, code)],
        bool(request.columns) and _reads_otherwise(cloud, request.columns),
        [] if cloud.asprs_classes is None else np.unique(cloud.asprs_classes).tolist(),
        is_ground_raised(cloud, cloud.declared.up or request.up or "z"),
    )
    return {"json": np.array(json.dumps(facts))}


def _reads_otherwise(cloud: Cloud, columns: str | None) -> bool:
    """Whether a later file like this would go by its own header, not by the run's columns."""
    try:
        return not np.array_equal(
            read_cloud(cloud.source, usual_columns=columns).points, cloud.points
        )
    except InputError:
        return True


def _is_surface(cloud: Cloud, code: int) -> bool:
    """People number their own classes from 0 too. Noise is rare, or far sparser than a surface."""
    if cloud.asprs_classes is None:
        return False
    own = cloud.points[cloud.asprs_classes == code]
    if len(own) < max(16, 0.002 * len(cloud.points)):
        return False
    return median_spacing(own) < 2.5 * median_spacing(cloud.points)


def survey(entries: Sequence[Entry], request: Request) -> list[Facts]:
    """Files that cannot be read are passed over here, and named when all are read."""
    # Steps of the golden ratio spread over the list, wherever the loop stops.
    turns = np.arange(min(len(entries), 8 * _MOST_FILES) * 3) * 0.6180339887 % 1
    found: list[Facts] = []
    settings = Facts._fields, request.columns, request.label_field, request.up
    for row in dict.fromkeys((turns * len(entries)).astype(int).tolist()):
        entry = entries[row]
        with suppress(InputError):
            stored = cached(entry.files, settings, partial(_facts, entry, request))
            facts = Facts(*json.loads(str(stored["json"])))
            found.append(
                facts._replace(intensity=facts.intensity and IntensityFacts(*facts.intensity))
            )
        enough = len(found) >= _FEWEST_FILES and sum(f.points for f in found) > _MOST_POINTS
        if enough or len(found) == _MOST_FILES:
            break
    return found


def choose_label_field(files: Sequence[Facts]) -> str | None:
    """The first of the usual names whose values vary over the data set."""
    values = {
        name: {value for file in files for value in file.labels.get(name, ())}
        for name in LABEL_FIELDS
    }
    varying = [name for name in LABEL_FIELDS if len(values[name]) > 1]
    return next(iter(varying or [name for name in LABEL_FIELDS if values[name]]), None)


def choose_las_classes(
    files: Sequence[Facts], field: str | None, request: Request
) -> LasClasses | None:
    """ASPRS's codes, unless the data plainly has its own. None if the labels are not LAS's."""
    codes = {code for file in files for code in file.las_codes}
    if not codes or plain(field or "") != CLASSIFICATION:
        if request.las_classes and files:
            raise InputError("`las_classes` is for labels in the classification field of LAS files")
        return None
    verdicts = [file.ground_raised for file in files if file.ground_raised is not None]
    ground_is_raised = verdicts.count(True) > verdicts.count(False)
    needs_zero = NEVER_CLASSIFIED in codes and len(codes - {*NOISE_CLASSES}) == 2
    from_zero = codes == set(range(len(codes)))
    noise_is_surface = from_zero and any(file.surface_classes for file in files)
    own = ground_is_raised or needs_zero or noise_is_surface
    return request.las_classes or ("own" if own else "asprs")


def choose_task(layout: Layout, files: Sequence[Facts], request: Request) -> TaskName:
    """Sub-folders are classes, unless the files in them label their own points."""
    field = request.label_field or choose_label_field(files)
    labelled = [file for file in files if len(file.labels.get(field or "", ())) > 1]
    large = bool(files) and np.median([file.points for file in files]) > SCENE_POINTS
    if len(layout.groups) > 1 and not layout.has_label_files:
        if 2 * len(labelled) <= len(files):
            return "classification"
        # Such as 00 and 01, or site_a and site_b.
        stems = {re.sub(r"(\d+|[-_ ][a-z])$", "", group.lower()) for group in layout.groups}
        if not (request.label_field or large or len(stems) == 1):
            raise InputError(
                f"{layout.folder}: it has sub-folders ({', '.join(layout.groups[:3])}), and its "
                f"files have labels in the field {field}. Say which to learn: "
                '`task="classification"`, `task="part-segmentation"` or `task="scene-segmentation"`'
            )
    scenes = large or any(file.georeferenced for file in files)
    return "scene-segmentation" if scenes else "part-segmentation"


def choose_pipeline(files: Sequence[Facts], task: TaskName, request: Request) -> Pipeline:
    """How to read the files. How the network sees them is decided from the clouds themselves."""
    kind, features = TASK_KINDS[task], request.features or ()
    label_field = (request.label_field or choose_label_field(files)) if kind.per_point else None
    if request.pipeline:
        return replace(request.pipeline, label_field=request.pipeline.label_field or label_field)
    colours = [file.colour_range for file in files if file.colour_range and "colour" in features]
    intensities = [file.intensity for file in files if file.intensity and "intensity" in features]
    surfaces = {code for file in files for code in file.surface_classes}
    ignored = request.ignore_labels or ()
    contradicted = bool(files) and all(
        file.up not in (None, request.up or file.up) for file in files
    )
    stated = {"colour": request.colour_range, "intensity": request.intensity_range}
    return Pipeline(
        max(STORED_POINTS, request.points or 0),
        features,
        up=request.up or "z",
        follow_declared_up=not contradicted,
        units=request.units,
        columns=request.columns,
        columns_over_header=any(file.header_overruled for file in files),
        label_field=label_field,
        noise_classes=[c for c in NOISE_CLASSES if c not in surfaces or str(c) in ignored],
        las_classes=choose_las_classes(files, label_field, request),
        merged_labels=parse_merges(request.merge_labels or ()),
        colour_range=request.colour_range or max(colours, default=None),
        intensity=fit_intensity(intensities, request.intensity_range) if intensities else None,
        stated_ranges=[name for name in features if stated.get(name)],
        tiling=Tiling(math.inf) if kind.scenes else None,
    )


def point_labels(cloud: Cloud, field: str | None) -> Array:
    """The cloud's values of the data set's label field."""
    if field is None or (labels := cloud.labels(field)) is None:
        wanted = f"field {field}, which holds the labels" if field else "label field"
        raise InputError(
            f"{cloud.source}: it has no {wanted} "
            f"(its fields: {', '.join(cloud.fields) or 'none'}); "
            f"{EXPECTED}, whose field `label_field` or `columns` can name"
        )
    return labels
