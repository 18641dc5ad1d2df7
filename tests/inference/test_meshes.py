import numpy as np

from sggnets import Segmentation
from sggnets.inference.meshes import label_mesh
from sggnets.io.cloud import Declared
from sggnets.io.mesh import Mesh
from sggnets.io.ragged import Ragged


def test_large_faces_go_by_their_samples_and_small_ones_by_the_nearest():
    square = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]
    speck = 0.5 + 1e-5 * np.eye(3) - [0, 0, 0.5]
    vertices = np.vstack([square, speck, [np.nan] * 3])
    mesh = Mesh.from_faces(vertices, Ragged(np.arange(7), np.array([4, 3])))
    cloud = mesh.to_cloud(2000, Declared())
    in_middle = np.linalg.norm(cloud.rows[:, :2] - 0.5, axis=1) < 0.2
    labels = np.where(in_middle, 1, 0)
    labels[cloud.rows[:, 0] < 0.1] = -1
    result = Segmentation(labels, np.ones(2000, np.float32), ["rim", "middle"])
    on_vertices, on_faces = label_mesh(cloud, result)
    assert on_vertices.labels.tolist() == [0, 0, 0, 0, 1, 1, 1, -1]
    assert on_faces.labels.tolist() == [0, 1]
    np.testing.assert_allclose(on_faces.confidence, [1 - np.pi * 0.04 / 0.9, 1], atol=0.03)
