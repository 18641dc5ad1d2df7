"""PLY and mesh files, through trimesh."""

import io
import logging
import re
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from ..names import Array
from .columns import Table, split_named

# A file's faults are reported by the errors below, not by trimesh's logged tracebacks.
logging.getLogger("trimesh").addHandler(logging.NullHandler())


def read_ply(path: Path, samples: int) -> Table:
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
        return vertices, fields
    faces = trimesh.geometry.triangulate_quads(loaded["faces"])
    return sample_surface(vertices, faces, fields, samples)


def _properties(element: dict[str, Any]) -> dict[str, Array]:
    """trimesh keeps a text file's rows as a dict, and a binary one's as a structured array."""
    data = element.get("data", {"": np.empty(0)})
    return data if isinstance(data, dict) else {name: data[name] for name in data.dtype.names}


def read_mesh(path: Path, samples: int) -> Table:
    """OFF, OBJ, STL, GLB or STEP. A file with vertices and no faces is a cloud."""
    kind, content = path.suffix.lower()[1:], path.read_bytes()
    if kind == "off":
        _check_off(content)
    # OpenCASCADE would print its own complaint, to standard output.
    if kind in ("step", "stp") and b"END-ISO-10303-21" not in content:
        raise ValueError("expected a whole STEP file, which ends with END-ISO-10303-21")
    # From memory, so that a file cannot make trimesh open the others that it names.
    scene = trimesh.load_scene(io.BytesIO(content), kind, process=False, skip_materials=True)
    vertices, faces, colours, offset = [], [], [], 0
    for node in scene.graph.nodes_geometry:
        transform, name = scene.graph[node]
        part = scene.geometry[name]
        vertices.append(trimesh.transform_points(part.vertices, transform))
        faces.append(np.reshape(getattr(part, "faces", []), (-1, 3)).astype(np.int64) + offset)
        offset += len(part.vertices)
        if part.visual is not None and part.visual.kind == "vertex":
            colours.append(part.visual.vertex_colors[:, :3])
    if not offset:
        raise ValueError(f"expected {kind.upper()} geometry, and found none")
    fields = {}
    if sum(map(len, colours)) == offset:
        fields = dict(zip(("red", "green", "blue"), np.concatenate(colours).T, strict=True))
    if not sum(map(len, faces)):
        return np.concatenate(vertices), fields
    return sample_surface(np.concatenate(vertices), np.concatenate(faces), fields, samples)


def _check_off(content: bytes) -> None:
    """trimesh reads a file that ends among its faces as a smaller mesh."""
    text = re.sub(rb"#.*", b"", content)
    if not (header := re.search(rb"OFF\s*(\d+)\s+(\d+)", text[:4096])):
        raise ValueError("expected the word OFF, then the numbers of vertices and faces")
    held = sum(1 for line in text[header.end() :].splitlines()[1:] if line.strip())
    if held < (promised := int(header[1]) + int(header[2])):
        raise ValueError(f"it announces {promised} vertices and faces and holds {held}")


def sample_surface(vertices: Array, faces: Array, fields: dict[str, Array], count: int) -> Table:
    """Points spread by area. They follow the order of the faces, so they turn with the mesh.

    Each point gets its face's normal, and the other fields of the face's nearest corner.
    """
    if faces.min() < 0 or faces.max() >= len(vertices):
        raise ValueError(f"a face refers to a vertex that is not among its {len(vertices)}")
    a, b, c = vertices[faces].transpose(1, 0, 2)
    normals = np.nan_to_num(np.cross(b - a, c - a), posinf=0, neginf=0)
    areas = np.linalg.norm(normals, axis=1)
    if not areas.sum() > 0:
        raise ValueError("its faces have no area")
    random = np.random.default_rng(0)
    shares = (np.arange(count) + random.random(count)) / count
    chosen = np.searchsorted(areas.cumsum(), shares * areas.cumsum()[-1], side="right")
    chosen = chosen.clip(max=len(faces) - 1)
    weights = random.dirichlet(np.ones(3), count)
    points = a[chosen] + weights[:, 1:2] * (b - a)[chosen] + weights[:, 2:] * (c - a)[chosen]
    corners = faces[chosen, weights.argmax(axis=1)]
    unit = (normals[chosen] / areas[chosen, None]).astype(np.float32)
    sampled = {name: column[corners] for name, column in fields.items()}
    return points, sampled | dict(zip(("nx", "ny", "nz"), unit.T, strict=True))
