"""Views of a file as it is, or with a model's answers; and drawing one to a PNG or a page."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..io.classes import ORIGINAL_CLASSES
from ..io.cloud import Cloud, label_name
from ..io.colours import is_channel
from ..io.labelled import read_class_names
from ..io.notes import CONFIDENCE, PREDICTION
from ..io.reading import read_cloud
from ..names import AXES, Array, Axis, Unit, name_key
from .page import write_page
from .png import draw_cloud
from .view import View

_MOST_LABELS = 200
_FEWEST_IN_SCENE = 20_000
_METRES_PER_DEGREE = 111_200


def draw(path: Path, view: View) -> None:
    if path.suffix.lower() == ".html":
        write_page(path, view)
    elif path.suffix.lower() == ".png":
        draw_cloud(path, view)
    else:
        raise InputError(f"{path}: expected a name that ends in .png or .html")


def view_cloud(cloud: Cloud, title: str, up: Axis | None = None, unit: Unit | None = None) -> View:
    """In its own colours. `unit` counts unless the cloud declares its own."""
    declared, points = cloud.declared, cloud.points
    up = up or declared.up or "z"
    if cloud.mesh is not None:
        points = cloud.mesh.vertices[cloud.mesh.triangles[_finite_triangles(cloud)]]
    if declared.metres:
        across, upward = declared.metres
        points, unit = points * [upward if axis == up else across for axis in AXES], "m"
    elif declared.degrees:
        shrink = np.cos(np.radians(np.median(points[..., 1])))
        points, unit = points * [shrink * _METRES_PER_DEGREE, _METRES_PER_DEGREE, 1], "m"
    is_large = cloud.mesh is None and len(points) > _FEWEST_IN_SCENE
    scene = is_large or declared.georeferenced or declared.asprs_classes
    return View(points, title, colours=_drawn(cloud).colours, up=up, unit=unit, scene=scene)


def with_predictions(
    view: View,
    cloud: Cloud,
    labels: Array,
    confidence: Array,
    class_names: Sequence[str],
    label_field: str | None = None,
    merged: Mapping[str, str] | None = None,
) -> View:
    """A cloud's view with a model's answers, and with its own labels as the truth.

    Args:
        labels: Indices into `class_names`, for each of the cloud's points or its mesh's faces.
        label_field: The field that the model was trained on.
        merged: For the `name_key` of each label that the model merged, its class's name.
    """
    if cloud.mesh is not None:
        faces = cloud.mesh.triangle_faces[_finite_triangles(cloud)]
        labels, confidence = labels[faces], confidence[faces]
    view = view._replace(labels=labels, class_names=class_names, confidence=confidence)
    return _as_predicted(view, _drawn(cloud), label_field, merged or {})


def view_file(
    path: Path, *, field: str | None = None, columns: str | None = None, up: Axis | None = None
) -> View:
    """Coloured by `field`; by default by the predictions, or by labels that are not all one."""
    cloud = read_cloud(path, columns=columns)
    field = field or (PREDICTION if PREDICTION in cloud.fields else None)
    view, cloud = view_cloud(cloud, path.name, up), _drawn(cloud)
    if (labels := cloud.labels(field)) is None:
        if field:
            raise InputError(
                f"{path}: it has no field {field} (its fields: {', '.join(cloud.fields) or 'none'})"
            )
        return view
    values, numbers = np.unique(labels, return_inverse=True)
    if field and len(values) > _MOST_LABELS:
        raise InputError(
            f"{path}: {field} has over {_MOST_LABELS} different values, too many for a legend"
        )
    if not field and not 1 < len(values) <= _MOST_LABELS:
        return view
    legend = read_class_names(path, field) if field else {}
    places, names = _classes(values, legend, missing="-1" if field == PREDICTION else "")
    view = view._replace(labels=places[numbers], class_names=names)
    if field != PREDICTION:
        return view._replace(asprs=_are_asprs(labels, cloud))
    confidence = cloud.labels(CONFIDENCE)
    if confidence is not None and confidence.dtype.kind in "iuf":
        view = view._replace(confidence=confidence)
    view = _as_predicted(view, cloud, None, {})
    if ORIGINAL_CLASSES in cloud.fields:  # Such a copy's legend spells out ASPRS's codes.
        return view._replace(asprs=any(re.match(r"\d+ ", name) for name in names))
    return view


def _as_predicted(
    view: View, cloud: Cloud, label_field: str | None, merged: Mapping[str, str]
) -> View:
    # In LAS, 0 is no class: a model that has it counts in some other way.
    asprs = cloud.declared.asprs_classes and "0" not in view.class_names
    view = view._replace(predicted=True, asprs=asprs)
    truth, earlier = cloud.labels(label_field), cloud.labels(ORIGINAL_CLASSES)
    if truth is None:
        return view
    asprs = asprs and _are_asprs(truth, cloud)
    classified = cloud.labels("classification")
    if earlier is not None and classified is not None and np.array_equal(truth, classified):
        truth = earlier
    values, numbers = np.unique(truth, return_inverse=True)
    if not 1 < len(values) <= _MOST_LABELS:
        return view
    places, own = _classes(values, {})
    classes = [merged.get(name_key(name), name) for name in own]
    names = list(dict.fromkeys(classes))
    truth = np.array([*map(names.index, classes), -1], np.int32)[places][numbers]
    return view._replace(truth=truth, truth_names=names, asprs=asprs)


def _classes(values: Array, legend: dict[str, str], missing: str = "") -> tuple[Array, list[str]]:
    """The class of each of a field's distinct values, or -1; and the classes' names."""
    names = [label_name(value) for value in values.tolist()]
    if legend:  # Numbered as the model does, so that a class has one colour in every picture.
        classes = legend | {name: name for name in names if name not in legend and name[:1] != "-"}
    else:
        classes = {name: name for name in names if name not in ("", "nan", missing)}
    places = {value: place for place, value in enumerate(classes)}
    return np.array([places.get(name, -1) for name in names], np.int32), list(classes.values())


def _are_asprs(labels: Array, cloud: Cloud) -> bool:
    return cloud.asprs_classes is not None and np.array_equal(labels, cloud.asprs_classes)


def _finite_triangles(cloud: Cloud) -> Array:
    assert cloud.mesh is not None
    return np.asarray(np.isfinite(cloud.mesh.vertices)[cloud.mesh.triangles].all(axis=(1, 2)))


def _drawn(cloud: Cloud) -> Cloud:
    """With a row for each thing that is drawn. A triangle has the value of most of its corners."""
    if (mesh := cloud.mesh) is None:
        return cloud
    finite = _finite_triangles(cloud)
    triangles, faces = mesh.triangles[finite], mesh.triangle_faces[finite]
    fields = {}
    for name, column in mesh.vertex_fields.items():
        a, b, c = column[triangles.T]
        fields[name] = np.where(b == c, b, a)
    for name, column in mesh.face_fields.items():
        # As in training, the vertices' field counts unless it is a mere filler.
        other = mesh.vertex_fields.get(name)
        is_filler = other is None or (not is_channel(name) and (other == other[0]).all())
        if is_filler or name in (PREDICTION, CONFIDENCE):
            fields[name] = column[faces]
    return replace(cloud, rows=mesh.vertices[triangles[:, 0]], fields=fields, mesh=None)
