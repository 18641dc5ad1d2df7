"""PLY clouds and meshes."""

from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from ...names import Array
from ..cloud import Cloud
from ..columns import split_named
from ..mesh import sample_surface


def read_ply(path: Path, samples: int) -> Cloud:
    with path.open("rb") as file:
        loaded = trimesh.exchange.ply.load_ply(file, fix_texture=False, skip_materials=True)
    elements = loaded["metadata"]["_ply_raw"]
    for name, element in elements.items():
        if element["length"] and name in ("vertex", "face"):
            held = min(map(len, _properties(element).values()))
            if held != element["length"]:
                raise ValueError(f"it announces {element['length']} {name} rows and holds {held}")
    if not elements.get("vertex", {}).get("length"):
        raise ValueError("it holds no points")
    columns = {}
    for name, values in _properties(elements["vertex"]).items():
        if "," in elements["vertex"]["properties"][name]:  # A list: its length, then its items.
            continue
        if values.dtype.kind not in "iuf" or values.size != len(values):
            raise ValueError(f"it is cut short: some of its rows have no {name}")
        columns[name] = values.reshape(-1).astype(values.dtype.newbyteorder("="), copy=False)
    vertices, fields = split_named(columns)
    if loaded.get("faces") is None or not len(loaded["faces"]):
        return Cloud(vertices, fields)
    faces = trimesh.geometry.triangulate_quads(loaded["faces"])
    return Cloud(*sample_surface(vertices, faces, fields, samples))


def _properties(element: dict[str, Any]) -> dict[str, Array]:
    """trimesh keeps a text file's rows as a dict, and a binary one's as a structured array."""
    data = element.get("data", {"": np.empty(0)})
    return data if isinstance(data, dict) else {name: data[name] for name in data.dtype.names}
