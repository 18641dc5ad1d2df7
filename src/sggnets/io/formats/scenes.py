"""GLB and STEP: scenes of placed parts, through trimesh."""

import io
import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import trimesh

from ...names import Array
from ..colours import channel_fields
from ..limits import MAX_FACES, check_count
from ..mesh import Mesh
from ..ragged import Ragged

_DRACO = "KHR_draco_mesh_compression"
# The primitives that trimesh makes a part of: points, lines, triangles and strips.
_LOADED_MODES = (0, 1, 4, 5)
# By glTF's codes for signed and unsigned bytes and shorts.
_LARGEST = {5120: 127, 5121: 255, 5122: 32767, 5123: 65535}


class Part(NamedTuple):
    """One placing of a mesh. `turn` is its node's number in the order of the scene."""

    geometry: Any
    transform: Array
    node: object
    turn: int


def split_glb(content: bytes) -> tuple[Any, bytes]:
    """A GLB file's JSON, and the chunks after it."""
    if len(content) < 20 or not content.startswith(b"glTF"):
        raise ValueError("expected a GLB file, which starts with glTF")
    size = int.from_bytes(content[12:16], "little")
    if 20 + size > len(content):
        raise ValueError("it is cut short")
    return json.loads(content[20 : 20 + size].decode(errors="replace")), content[20 + size :]


def read_glb(path: Path) -> Mesh:
    content = path.read_bytes()
    description = split_glb(content)[0]
    for name in description.get("extensionsRequired", []):
        if name.endswith("_meshopt_compression"):
            raise ValueError(f"it is compressed with {name}; export it without")
    for accessor in description.get("accessors", []):
        check_count(accessor["count"], "values in one array", 3 * MAX_FACES)
    primitives = [each for mesh in description.get("meshes", []) for each in mesh["primitives"]]
    is_draco = any(_DRACO in each.get("extensions", {}) for each in primitives)
    if is_draco and find_spec("DracoPy") is None:
        raise ValueError("it is compressed with Draco, which needs sggnets' [draco] extra")
    scene = load_scene(content, "glb")
    # trimesh leaves zeros where it fails to decode.
    if is_draco and not all(part.vertices.any() for part in scene.geometry.values()):
        raise ValueError("its Draco data is damaged")
    _scale_normalized(scene, primitives, description.get("accessors", []))
    return _flatten(scene)


def _scale_normalized(scene: trimesh.Scene, primitives: list[Any], accessors: list[Any]) -> None:
    """Quantized positions can be fractions of their type's largest value. trimesh misses that."""
    loaded = [each for each in primitives if each.get("mode", 4) in _LOADED_MODES]
    positions = [accessors[each["attributes"]["POSITION"]] for each in loaded]
    if any(accessor.get("normalized") for accessor in positions):
        for part, accessor in zip(scene.geometry.values(), positions, strict=True):
            if accessor.get("normalized") and accessor["componentType"] in _LARGEST:
                largest = _LARGEST[accessor["componentType"]]
                part.vertices = np.maximum(part.vertices / largest, -1)


def read_step(path: Path) -> Mesh:
    """In metres, whatever the file's unit, and along the file's own axes."""
    content = path.read_bytes()
    # OpenCASCADE would print its own complaint, to standard output.
    if b"END-ISO-10303-21" not in content:
        raise ValueError("expected a whole STEP file, which ends with END-ISO-10303-21")
    return _flatten(load_scene(content, "step"))


def load_scene(content: bytes, kind: str) -> trimesh.Scene:
    # From memory, so that a file cannot make trimesh open the others that it names.
    return trimesh.load_scene(io.BytesIO(content), kind, process=False, skip_materials=True)


def placed_parts(scene: trimesh.Scene) -> list[Part]:
    """Those with triangles, or if there are none, with points; in the order of the meshes."""
    placed = [(node, *scene.graph[node]) for node in scene.graph.nodes_geometry]
    ranks = {name: rank for rank, name in enumerate(scene.geometry)}
    parts = [
        Part(scene.geometry[name], transform, node, turn)
        for turn, (node, transform, name) in sorted(enumerate(placed), key=lambda x: ranks[x[1][2]])
    ]
    surfaces = [part for part in parts if len(_faces(part.geometry))]
    return surfaces or [part for part in parts if isinstance(part.geometry, trimesh.PointCloud)]


def _flatten(scene: trimesh.Scene) -> Mesh:
    """The triangles of all parts, in their places; or, if there are none, the points."""
    if not (placed := placed_parts(scene)):
        raise ValueError("it holds no triangles and no points")
    check_count(sum(len(each.geometry.vertices) for each in placed))
    check_count(sum(len(_faces(each.geometry)) for each in placed), "faces", MAX_FACES)

    # Vertices and faces go in the order of the file's meshes, and sampling in that of the scene.
    vertices, faces, fields, face_indices = [], [], [], {}
    vertex_count = face_count = 0
    for part, transform, _, turn in placed:
        own = _faces(part)
        if len(own) and own.max() >= len(part.vertices):
            raise ValueError("a face refers to a vertex that is not among those of its part")
        if np.linalg.det(transform[:3, :3]) < 0:  # A mirror turns the faces inside out.
            own = own[:, [0, 2, 1]]
        vertices.append(trimesh.transform_points(part.vertices, transform))
        faces.append(own + vertex_count)
        fields.append(_fields(part))
        face_indices[turn] = face_count + np.arange(len(own))
        vertex_count, face_count = vertex_count + len(part.vertices), face_count + len(own)
    shared = {
        name: np.concatenate([each[name] for each in fields])
        for name in fields[0]
        if all(name in each for each in fields)
    }
    triangles = np.concatenate(faces)
    order = np.concatenate([face_indices[turn] for turn in sorted(face_indices)])
    return Mesh(
        np.concatenate(vertices), Ragged.from_rows(triangles), triangles[order], order, shared
    )


def _faces(part: Any) -> Array:
    if not isinstance(part, trimesh.Trimesh):
        return np.empty((0, 3), np.int64)
    return np.asarray(part.faces, np.int64).reshape(-1, 3)


def _fields(part: Any) -> dict[str, Array]:
    """Vertex colours, and a file's own attributes of one number a vertex, such as _LABEL."""
    fields = {
        name: np.reshape(values, -1)
        for name, values in getattr(part, "vertex_attributes", {}).items()
        if np.size(values) == len(part.vertices)
    }
    if part.visual is not None and part.visual.kind == "vertex":
        colours = np.asarray(part.visual.vertex_colors)
        if len(colours) == len(part.vertices):
            fields |= channel_fields(colours[:, :3])
    return fields
