"""The content of GLB and STEP files: their placed parts, as one mesh."""

import json
import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...names import Array
from ..cloud import Cloud
from ..colours import find_channels
from ..formats.scenes import Part, load_scene, placed_parts, split_glb
from .content import FACE, VERTEX, Content
from .meshes import mesh_content, numbered

_ALIAS = "_sggnets"
_USUAL_NAMES = {"NORMAL": ("nx", "ny", "nz"), "TEXCOORD_0": ("texture_u", "texture_v")}
_DESCRIBED = ("asset", "scenes", "nodes", "materials", "cameras", "extras")
_NOT_COPIED = {"images": "textures", "animations": "animations", "skins": "skins"}
_TRIANGLE_MODES = (4, 5)


def glb_content(cloud: Cloud) -> Content:
    """Each attribute of the vertices becomes columns, with NaN for the parts that lack it."""
    description, binary = split_glb(Path(cloud.source).read_bytes())
    primitives = [each for mesh in description["meshes"] for each in mesh["primitives"]]
    for attributes in (each["attributes"] for each in primitives):
        # trimesh hands over, as they are, only those whose names start with an underscore.
        attributes |= {
            _ALIAS + name: each for name, each in attributes.items() if name != "POSITION"
        }
    text = json.dumps(description).encode()
    text += b" " * (-len(text) % 4)
    head = struct.pack("<4s3I4s", b"glTF", 2, 20 + len(text) + len(binary), len(text), b"JSON")
    parts = placed_parts(load_scene(head + text + binary, "glb"))
    content, found = _with_parts(cloud, parts), [dict(_attributes(part)) for part in parts]
    on_vertices = content.tables[VERTEX]
    for name in dict.fromkeys(name for columns in found for name in columns):
        column = np.concatenate(
            [
                columns[name] if name in columns else np.full(len(part.geometry.vertices), np.nan)
                for part, columns in zip(parts, found, strict=True)
            ]
        )
        known = find_channels(cloud.mesh.vertex_fields if cloud.mesh else cloud.fields)
        if not (name.startswith("COLOR") and any(np.array_equal(column, c) for c in known)):
            on_vertices.setdefault(name, column)
    content.notes.extend(
        f"glTF {key}: {json.dumps(description[key])}" for key in _DESCRIBED if key in description
    )
    lacks = [what for key, what in _NOT_COPIED.items() if description.get(key)]
    if any("targets" in each for each in primitives):
        lacks.append("morph targets")
    kept_modes = _TRIANGLE_MODES if cloud.mesh else (0,)
    if any(each.get("mode", 4) not in kept_modes for each in primitives):
        lacks.append("lines, loose points and fans")
    if not cloud.mesh and any(
        name.removeprefix(_ALIAS) not in ("POSITION", "COLOR_0")
        for each in primitives
        for name in each["attributes"]
    ):
        lacks.append("attributes other than colours")
    return replace(content, lacks=lacks)


def step_content(cloud: Cloud) -> Content:
    data = Path(cloud.source).read_bytes()
    content = _with_parts(cloud, placed_parts(load_scene(data, "step")))
    if header := re.search(rb"(?s)HEADER;(.*?)ENDSEC;", data):
        content.notes.extend(header[1].decode(errors="surrogateescape").strip().splitlines())
    return replace(content, lacks=["exact surfaces"])


def _with_parts(cloud: Cloud, parts: list[Part]) -> Content:
    content = mesh_content(cloud)
    if cloud.mesh and len(parts) > 1:
        current = np.repeat(np.arange(len(parts)), [len(part.geometry.faces) for part in parts])
        names = [str(part.node) for part in parts]
        content.tables[FACE]["node"], legend = numbered(names, current, "node")
        content.notes.extend(legend)
    return content


def _attributes(part: Part) -> Iterator[tuple[str, Array]]:
    count = len(part.geometry.vertices)
    attributes: dict[str, Any] = getattr(part.geometry, "vertex_attributes", {})
    for alias, values in attributes.items():
        if not alias.startswith(_ALIAS) or len(values) != count:
            continue
        name, table = alias.removeprefix(_ALIAS), np.reshape(values, (count, -1))
        linear = part.transform[:3, :3]
        if name in ("NORMAL", "TANGENT") and (linear != np.eye(3)).any():
            turned = table[:, :3] @ (np.linalg.pinv(linear) if name == "NORMAL" else linear.T)
            turned /= np.linalg.norm(turned, axis=1, keepdims=True).clip(1e-30)
            table = np.hstack([turned, table[:, 3:]]).astype(np.float32)
        if name == "TEXCOORD_0" and table.dtype.kind == "f":  # In PLY, v counts from the bottom.
            table = np.stack([table[:, 0], 1 - table[:, 1].astype(np.float64)], axis=1)
        numbered_names = [f"{name}_{place}" for place in range(table.shape[1])]
        names = [name] if table.shape[1] == 1 else _USUAL_NAMES.get(name, numbered_names)
        yield from zip(names, table.T, strict=True)
