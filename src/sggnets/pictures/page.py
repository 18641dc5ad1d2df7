"""An interactive page of a cloud, in one file that needs no network."""

import json
from base64 import b64encode
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from ..io.files import write_atomically
from ..io.progress import printable
from ..names import Array
from .layers import Layer, layers, lids
from .solid import Solid, oblique_angles
from .view import View


def write_page(path: Path, view: View) -> None:
    solid = Solid.of(view)
    # The viewer works in a ball of radius 1, whatever the file's units.
    radius = float(np.linalg.norm(solid.points, axis=-1).max()) + 2 * solid.usual_radius
    places = solid.points if solid.radii is None else np.c_[solid.points, solid.radii]
    data = {
        "title": printable(view.title),
        "note": solid.note,
        "isMesh": solid.radii is None,
        "counted": "triangles" if view.is_mesh else "points",
        "total": len(view.points),
        "unit": view.unit,
        "radius": radius,
        "grain": solid.usual_radius / radius,
        "halfSize": (solid.framed.max(axis=0) / radius).tolist(),
        "angles": oblique_angles(view, solid),
        "places": _packed((np.iinfo(np.int16).max * places / radius).round(), "<i2"),
        "layers": [_described(layer) for layer in layers(view, solid)],
    }
    write_filled(path, "page.html", "viewer.js", data)


def write_filled(path: Path, template_name: str, script_name: str, data: dict[str, Any]) -> None:
    """One of this package's pages, with its script and its data inside."""
    template, script = (
        files(__package__).joinpath(name).read_text("utf-8")
        for name in (template_name, script_name)
    )
    # Without a "<", no name can end the element that holds the data.
    text = json.dumps(data).replace("<", "\\u003c")
    write_atomically(path, Template(template).substitute(data=text, script=script).encode())


def _described(layer: Layer) -> dict[str, Any]:
    return {
        "name": layer.name,
        "values": _packed(layer.values, "<u2" if layer.legend else "u1"),
        "legend": [entry._replace(name=printable(entry.name))._asdict() for entry in layer.legend],
        "ofClasses": layer.of_classes,
        "hidden": [printable(name) for name in lids(layer)],
    }


def _packed(values: Array, dtype: str) -> str:
    return b64encode(values.astype(dtype).tobytes()).decode()
