"""Mesh files, through trimesh."""

import io
import logging
import re
from pathlib import Path

import numpy as np
import trimesh

from ..cloud import Cloud
from ..mesh import sample_surface

# A file's faults are reported by the errors below, not by trimesh's logged tracebacks.
logging.getLogger("trimesh").addHandler(logging.NullHandler())


def read_mesh(path: Path, samples: int) -> Cloud:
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
        return Cloud(np.concatenate(vertices), fields)
    return Cloud(*sample_surface(np.concatenate(vertices), np.concatenate(faces), fields, samples))


def _check_off(content: bytes) -> None:
    """trimesh reads a file that ends among its faces as a smaller mesh."""
    text = re.sub(rb"#.*", b"", content)
    if not (header := re.search(rb"OFF\s*(\d+)\s+(\d+)", text[:4096])):
        raise ValueError("expected the word OFF, then the numbers of vertices and faces")
    held = sum(1 for line in text[header.end() :].splitlines()[1:] if line.strip())
    if held < (promised := int(header[1]) + int(header[2])):
        raise ValueError(f"it announces {promised} vertices and faces and holds {held}")
