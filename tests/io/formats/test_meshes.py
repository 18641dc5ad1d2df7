import io
import json
import struct
import subprocess
import sys

import numpy as np
import pytest
import trimesh
from mangling import check_mangled, read

from sggnets import InputError, read_cloud
from sggnets.io.labelled import plan_copy
from sggnets.io.mesh import sample_surface
from sggnets.io.writers.predictions import Predictions

BOX = trimesh.creation.box((1, 2, 4))


def random_mesh(random):
    low, high = random.choice([[3, 3], [4, 4], [3, 6]])
    faces = [random.permutation(15)[: random.integers(low, high + 1)].tolist() for _ in range(12)]
    return random.normal(size=(15, 3)), faces, random.integers(256, size=(15, 3))


def line(*values):
    return " ".join(map(str, values)) + "\n"


def off(vertices, faces, colours):
    text = f"# A comment\nCOFF\n{len(vertices)} {len(faces)} 0\n"
    text += "".join(line(*v, *c, 255) for v, c in zip(vertices, colours, strict=True))
    return text + "".join(line(len(face), *face) for face in faces)


def obj(vertices, faces, colours, random):
    text = "".join(line("v", *v, *c / 255) for v, c in zip(vertices, colours, strict=True))
    text += "vt 0 0\nvt 1 1\nvn 0 0 1\n"
    for index, face in enumerate(faces):
        if index % 3 == 0:
            text += f"g part{index}\nusemtl m{random.integers(3)}\n"
            corner = random.choice(["{}", "{}/1", "{}//1", "{}/2/1"])
        text += line("f", *(corner.format(vertex + 1) for vertex in face))
    return text


def polygons(mesh):
    return [part.tolist() for part in np.split(mesh.faces.values, mesh.faces.starts[1:])]


def sampled_through_trimesh(content, kind):
    scene = trimesh.load_scene(io.BytesIO(content), kind, process=False, skip_materials=True)
    corners = scene.triangles.reshape(-1, 3)
    return sample_surface(corners, np.arange(len(corners)).reshape(-1, 3), {}, 100)[0]


@pytest.mark.parametrize("kind", ["off", "obj"])
def test_vertices_and_polygons_are_the_files_own(tmp_path, kind):
    for seed in range(15):
        random = np.random.default_rng(seed)
        vertices, faces, colours = parts = random_mesh(random)
        text = off(*parts) if kind == "off" else obj(*parts, random)
        cloud = read(tmp_path, f"a.{kind}", text.replace("\n", "\r\n"), samples=100)
        mesh = cloud.mesh
        np.testing.assert_array_equal(mesh.vertices, vertices)
        np.testing.assert_array_equal(list(mesh.vertex_fields.values()), colours.T)
        assert (polygons(mesh), cloud.declared.colour_range) == (faces, 255)
        for triangle, face in zip(mesh.triangles, mesh.triangle_faces, strict=True):
            assert set(triangle) <= set(faces[face])
        if kind == "obj":
            np.testing.assert_array_equal(cloud.rows, sampled_through_trimesh(text.encode(), kind))


def test_obj_counts_back_from_the_last_vertex_so_far(tmp_path):
    text = "\ufeffv 0 0 0\nv\t1 0 0 # here\n  v 0 1 \\\n0\nf -3 -2 -1\nv 0 0 1 1\nl 1 2\nf 1 -2 -1"
    mesh = read(tmp_path, "a.obj", text).mesh
    assert mesh.vertices.tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]
    assert polygons(mesh) == [[0, 1, 2], [0, 2, 3]]


def test_off_face_colours(tmp_path):
    text = "OFF4 2 0\n0 0 0\n1 0 0\n1 1 0\n0 1 0\n3 0 1 2 1.0 0 0\n3 0 2 3 0 0.2 0\n"
    cloud = read(tmp_path, "a.off", text)
    is_first = cloud.rows[:, 0] > cloud.rows[:, 1]
    np.testing.assert_array_equal(cloud.fields["red"], np.where(is_first, 255, 0))
    np.testing.assert_array_equal(cloud.fields["green"], np.where(is_first, 0, 51))


def binary_stl(triangles, header=b"solid box"):
    rows = (struct.pack("<12fH", 0, 0, 0, *triangle.ravel(), 0) for triangle in triangles)
    return header.ljust(80) + struct.pack("<I", len(triangles)) + b"".join(rows)


@pytest.mark.parametrize("header", [b"", b"solid box", b"solid a\nendsolid a"])
@pytest.mark.parametrize("padding", [b"", b"\n", b"endsolid box", bytes(100)])
def test_binary_stl(tmp_path, header, padding):
    triangles = np.random.default_rng(0).normal(size=(7, 3, 3)).astype(np.float32)
    mesh = read(tmp_path, "a.stl", binary_stl(triangles, header) + padding).mesh
    np.testing.assert_array_equal(mesh.vertices[mesh.triangles], triangles)


def test_text_stl_with_two_solids(tmp_path):
    text = BOX.export(file_type="stl_ascii").replace("solid ", "solid outer vertex 1")
    mesh = read(tmp_path, "a.stl", text + text.upper()).mesh
    np.testing.assert_array_equal(mesh.vertices[mesh.triangles], [*BOX.triangles] * 2)
    with pytest.raises(InputError, match="cut short"):
        read(tmp_path, "a.stl", text + text[: len(text) // 2])


@pytest.mark.parametrize(("count", "cause"), [(5, "holds 12"), (13, "too short"), (10**8, "limit")])
def test_an_stl_with_a_wrong_count_is_refused(tmp_path, count, cause):
    content = binary_stl(BOX.triangles)
    with pytest.raises(InputError, match=cause):
        read(tmp_path, "a.stl", content[:80] + struct.pack("<I", count) + content[84:])


@pytest.mark.parametrize("name", ["a.off", "a.obj", "binary.stl", "text.stl"])
def test_mangled(tmp_path, name):
    parts = random_mesh(random := np.random.default_rng(0))
    contents = {
        "a.off": off(*parts).encode(),
        "a.obj": obj(*parts, random).encode(),
        "binary.stl": binary_stl(BOX.triangles),
        "text.stl": BOX.export(file_type="stl_ascii").encode(),
    }
    check_mangled(tmp_path, name, contents[name])


def test_glb_parts_keep_their_order_places_and_fields(tmp_path):
    random, scene, vertices, colours = np.random.default_rng(0), trimesh.Scene(), [], []
    for index in range(3):
        part, pose = BOX.copy(), trimesh.transformations.euler_matrix(*random.random(3))
        part.visual.vertex_colors = random.integers(256, size=(8, 4), dtype=np.uint8)
        part.vertex_attributes["_label"] = np.full(8, index, np.float32)
        scene.add_geometry(part, transform=pose)
        vertices.append(part.vertices @ pose[:3, :3].T)
        colours.append(part.visual.vertex_colors[:, 2])
    cloud = read(tmp_path, "a.glb", content := scene.export(file_type="glb"), samples=100)
    np.testing.assert_allclose(cloud.mesh.vertices, np.concatenate(vertices), atol=1e-6)
    np.testing.assert_array_equal(cloud.mesh.vertex_fields["blue"], np.concatenate(colours))
    np.testing.assert_array_equal(cloud.mesh.vertex_fields["_label"], np.repeat([0, 1, 2], 8))
    np.testing.assert_allclose(cloud.rows, sampled_through_trimesh(content, "glb"), atol=1e-12)
    declared = cloud.declared
    assert (declared.up, declared.metres, declared.colour_range) == ("y", None, 255)


def test_glb_lines_and_points_yield_to_triangles(tmp_path):
    far = np.array([[9.0, 9, 9], [8, 9, 9]])
    others = [trimesh.load_path(far[None]), trimesh.PointCloud(far)]
    cloud = read(tmp_path, "a.glb", trimesh.Scene([*others, BOX]).export(file_type="glb"))
    np.testing.assert_array_equal(cloud.mesh.vertices, BOX.vertices)
    cloud = read(tmp_path, "a.glb", trimesh.Scene(others).export(file_type="glb"))
    assert (cloud.rows.tolist(), cloud.mesh) == (far.tolist(), None)


def test_a_mirrored_node_has_outward_normals(tmp_path):
    scene = trimesh.Scene()
    scene.add_geometry(BOX, transform=np.diag([-1.0, 1, 1, 1]))
    cloud = read(tmp_path, "a.glb", scene.export(file_type="glb"))
    assert ((cloud.points * cloud.normals).sum(axis=1) > 0.49).all()


def glb(data, primitive, accessors):
    description = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}} | primitive]}],
        "accessors": accessors,
        "bufferViews": [{"buffer": 0, "byteLength": len(data)}],
        "buffers": [{"byteLength": len(data)}],
    }
    text = json.dumps(description).encode()
    body = struct.pack("<I4s", len(text), b"JSON") + text
    body += struct.pack("<I4s", len(data), b"BIN") + data
    return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body


def test_quantized_positions_are_fractions(tmp_path):
    data = struct.pack("<9h", 0, 0, 0, 32767, 0, 0, 0, -32768, 0)
    accessor = {"bufferView": 0, "componentType": 5122, "count": 3, "type": "VEC3"}
    mesh = read(tmp_path, "a.glb", glb(data, {}, [accessor | {"normalized": True}])).mesh
    assert mesh.vertices.tolist() == [[0, 0, 0], [1, 0, 0], [0, -1, 0]]


def draco_glb(data):
    extensions = {"KHR_draco_mesh_compression": {"bufferView": 0, "attributes": {"POSITION": 0}}}
    accessors = [
        {"componentType": 5126, "count": 8, "type": "VEC3"},
        {"componentType": 5125, "count": 36, "type": "SCALAR"},
    ]
    return glb(data, {"indices": 1, "extensions": extensions}, accessors)


def test_draco(tmp_path, monkeypatch):
    import DracoPy

    content = draco_glb(DracoPy.encode(BOX.vertices, BOX.faces, preserve_order=True))
    mesh = read(tmp_path, "a.glb", content).mesh
    np.testing.assert_allclose(mesh.vertices[mesh.triangles], BOX.triangles, atol=1e-3)
    with pytest.raises(InputError, match="Draco data is damaged"):
        read(tmp_path, "a.glb", draco_glb(bytes(40)))
    monkeypatch.setitem(sys.modules, "DracoPy", None)
    with pytest.raises(InputError, match=r"\[draco\] extra"):
        read(tmp_path, "a.glb", content)


def step(mesh, unit):
    """A solid with a planar face for each triangle."""
    entities = []

    def add(text):
        entities.append(f"#{len(entities) + 1}={text};")
        return f"#{len(entities)}"

    def triple(kind, values):
        return add(f"{kind}('',({','.join(f'{value:.6f}' for value in values)}))")

    points, faces = [triple("CARTESIAN_POINT", vertex) for vertex in mesh.vertices], []
    for face, normal, (a, b, _) in zip(mesh.faces, mesh.face_normals, mesh.triangles, strict=True):
        axes = f"{points[face[0]]},{triple('DIRECTION', normal)},{triple('DIRECTION', b - a)}"
        plane = add("PLANE(''," + add(f"AXIS2_PLACEMENT_3D('',{axes})") + ")")
        loop = add(f"POLY_LOOP('',({','.join(points[corner] for corner in face)}))")
        bound = add(f"FACE_OUTER_BOUND('',{loop},.T.)")
        faces.append(add(f"FACE_SURFACE('',({bound}),{plane},.T.)"))
    solid = add("FACETED_BREP(''," + add(f"CLOSED_SHELL('',({','.join(faces)}))") + ")")
    length = add("(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT(.MILLI.,.METRE.))")
    if unit == "inch":
        size = add(f"LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE(25.4),{length})")
        powers = add("DIMENSIONAL_EXPONENTS(1.,0.,0.,0.,0.,0.,0.)")
        length = add(f"(CONVERSION_BASED_UNIT('INCH',{size})LENGTH_UNIT()NAMED_UNIT({powers}))")
    angle = add("(NAMED_UNIT(*)PLANE_ANGLE_UNIT()SI_UNIT($,.RADIAN.))")
    context = add(
        f"(GEOMETRIC_REPRESENTATION_CONTEXT(3)GLOBAL_UNIT_ASSIGNED_CONTEXT(({length},{angle}))"
        "REPRESENTATION_CONTEXT('',''))"
    )
    shape = add(f"FACETED_BREP_SHAPE_REPRESENTATION('',({solid}),{context})")
    field = add("APPLICATION_CONTEXT('design')")
    product = add("PRODUCT('box','box','',(" + add(f"PRODUCT_CONTEXT('',{field},'')") + "))")
    formation = add(f"PRODUCT_DEFINITION_FORMATION('','',{product})")
    stage = add(f"PRODUCT_DEFINITION_CONTEXT('part definition',{field},'design')")
    definition = add(f"PRODUCT_DEFINITION('','',{formation},{stage})")
    described = add(f"PRODUCT_DEFINITION_SHAPE('','',{definition})")
    add(f"SHAPE_DEFINITION_REPRESENTATION({described},{shape})")
    header = "FILE_DESCRIPTION((''),'2;1');FILE_NAME('','',(''),(''),'','','');"
    header += "FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));"
    data = "\n".join(entities)
    return f"ISO-10303-21;\nHEADER;\n{header}\nENDSEC;\nDATA;\n{data}\nENDSEC;\nEND-ISO-10303-21;\n"


@pytest.mark.parametrize(("unit", "metres"), [("mm", 0.001), ("inch", 0.0254)])
def test_step_comes_out_in_metres_and_is_not_turned(tmp_path, unit, metres):
    box = BOX.copy().apply_translation([10, 20, 30])
    cloud = read(tmp_path, "a.step", step(box, unit))
    vertices = cloud.mesh.vertices
    np.testing.assert_allclose([vertices.min(0), vertices.max(0)], box.bounds * metres, rtol=1e-6)
    assert (cloud.declared.metres, cloud.declared.up) == ((1, 1), None)
    copy = plan_copy(cloud)
    on_faces = Predictions(np.zeros(12, int), np.ones(12), ["a"])
    labels = Predictions(np.zeros(len(vertices), int), np.ones(len(vertices)), ["a"], on_faces)
    copy.write(tmp_path / "a.ply", labels)
    back = read_cloud(tmp_path / "a.ply")
    np.testing.assert_array_equal(back.mesh.vertices, vertices)
    assert (back.declared.metres, copy.lacks) == ((1, 1), ["exact surfaces"])


def test_importing_the_readers_leaves_trimeshs_logger_alone():
    code = "import logging, sggnets.io.formats.meshes, sggnets.io.formats.scenes;"
    code += "print(logging.getLogger('trimesh').handlers, logging.root.handlers)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert printed.split() == [b"[]", b"[]"]
