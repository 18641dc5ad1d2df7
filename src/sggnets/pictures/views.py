"""Drawing a file as it is, to a PNG or a page."""

from pathlib import Path

import numpy as np

from ..errors import InputError
from ..io.cloud import label_name
from ..io.labelled import read_class_names
from ..io.notes import PREDICTION
from ..io.reading import read_cloud
from ..names import Axis
from .figures import View, draw_clouds
from .page import write_page

_MOST_LABELS = 200


def draw(path: Path, view: View) -> None:
    if path.suffix.lower() == ".html":
        write_page(path, view)
    elif path.suffix.lower() == ".png":
        draw_clouds(path, [view])
    else:
        raise InputError(f"{path}: expected a name that ends in .png or .html")


def view_file(
    path: Path, *, field: str | None = None, columns: str | None = None, up: Axis | None = None
) -> View:
    """Coloured by `field`; by default by the predictions, or by labels that are not all one."""
    cloud = read_cloud(path, columns=columns)
    field = field or (PREDICTION if PREDICTION in cloud.fields else None)
    plain = View(cloud.points, path.name, colours=cloud.colours, up=up or cloud.declared.up or "z")
    if (labels := cloud.labels(field)) is None:
        if field:
            raise InputError(
                f"{path}: it has no field {field} (its fields: {', '.join(cloud.fields) or 'none'})"
            )
        return plain
    values, numbers = np.unique(labels, return_inverse=True)
    if field and len(values) > _MOST_LABELS:
        raise InputError(
            f"{path}: {field} has over {_MOST_LABELS} different values, too many for a legend"
        )
    if not field and not 1 < len(values) <= _MOST_LABELS:
        return plain
    names = [label_name(value) for value in values.tolist()]
    known = read_class_names(path, field) if field else {}
    if known:  # Numbered as the model does, so that a class has one colour in every picture.
        classes = known | {name: name for name in names if name not in known and name[:1] != "-"}
    else:
        missing = ("", "nan", "-1") if field == PREDICTION else ("", "nan")
        classes = {name: name for name in names if name not in missing}
    places = {value: place for place, value in enumerate(classes)}
    numbers = np.array([places.get(name, -1) for name in names])[numbers]
    return plain._replace(labels=numbers, class_names=list(classes.values()))
