import numpy as np
import pytest
import trimesh

from sggnets.io.mesh import Mesh, triangulate
from sggnets.io.ragged import Ragged

# A unit square, and to its right a triangle of the same area.
VERTICES = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [3, 0, 0]], float)
FACES = Ragged(np.array([0, 1, 2, 3, 1, 4, 2]), np.array([4, 3]))
MESH = Mesh.from_faces(VERTICES, FACES)


def test_triangles_come_in_trimeshs_order():
    random = np.random.default_rng(0)
    faces = [random.permutation(20)[:length].tolist() for length in random.integers(1, 8, 50)]
    triangles, owners = triangulate(Ragged(np.concatenate(faces), np.array([*map(len, faces)])))
    np.testing.assert_array_equal(triangles, trimesh.geometry.triangulate_quads(faces))
    assert all(set(t) <= set(faces[owner]) for t, owner in zip(triangles, owners, strict=True))


def test_face_centres():
    np.testing.assert_allclose(MESH.face_centres, [[0.5, 0.5, 0], [5 / 3, 1 / 3, 0]])


def test_points_carry_the_fields_of_faces_and_vertices():
    mesh = MESH.with_field("label", ["square", "tip"]).with_field("corner", np.arange(5))
    rows, fields = mesh.sample(400)
    np.testing.assert_array_equal(rows, MESH.sample(400)[0])
    np.testing.assert_array_equal(fields["label"], np.where(rows[:, 0] < 1, "square", "tip"))
    assert (fields["label"] == "tip").sum() == 200
    distances = np.linalg.norm(rows[:, None] - VERTICES, axis=2)
    is_close = distances.min(axis=1) < 0.3
    np.testing.assert_array_equal(fields["corner"][is_close], distances.argmin(axis=1)[is_close])
    assert MESH.vertex_fields == MESH.face_fields == {}


def test_a_new_field_replaces_its_namesakes():
    mesh = MESH.with_field("scalar_Label", np.arange(5)).with_field("label", [7, 8])
    assert (mesh.vertex_fields, list(mesh.face_fields)) == ({}, ["label"])


def test_vertices_win_a_tie_and_other_lengths_are_refused():
    faces = Ragged.from_rows(np.array([[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]]))
    assert "a" in Mesh.from_faces(VERTICES[:4], faces).with_field("a", range(4)).vertex_fields
    with pytest.raises(ValueError, match="5 vertices or 2 faces, and found 3"):
        MESH.with_field("a", [1, 2, 3])


@pytest.mark.parametrize(
    ("name", "on_vertices", "expected"),
    [("label", [1, 1, 2, 2, 2], {1, 2}), ("label", [0] * 5, {7, 8}), ("red", [0] * 5, {0})],
)
def test_the_vertices_field_counts_unless_it_is_a_filler(name, on_vertices, expected):
    mesh = Mesh.from_faces(VERTICES, FACES, {name: np.array(on_vertices)}, {name: np.array([7, 8])})
    assert set(mesh.sample(100)[1][name]) == expected
