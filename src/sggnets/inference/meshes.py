"""From the labels of points on a mesh's surface to those of its vertices and faces."""

from dataclasses import replace

import numpy as np

from ..io.cloud import Cloud
from ..names import Array
from ..pipeline.batch import IGNORED
from ..tasks import Segmentation


def label_mesh(cloud: Cloud, result: Segmentation) -> tuple[Segmentation, Segmentation]:
    """The results for the vertices and for the faces, from that for the cloud's rows.

    The samples on a face vote for its label. A face too small to have one, and each vertex,
    takes the label of the nearest sample.
    """
    from scipy.spatial import KDTree  # Here, so that `sgg predict` starts sooner.

    assert cloud.mesh is not None
    mesh, known = cloud.mesh, result.labels != IGNORED
    labels, confidence = result.labels[known], result.confidence[known]
    tree = KDTree(cloud.rows[known], balanced_tree=False)

    def nearest(points: Array) -> Segmentation:
        found = np.full(len(points), tree.n)  # As the tree answers if it finds nothing.
        finite = np.isfinite(points).all(axis=1)
        found[finite] = tree.query(points[finite])[1]
        return replace(
            result,
            labels=np.append(labels, IGNORED)[found],
            confidence=np.append(confidence, np.float32(0))[found],
        )

    on_vertices, on_faces = nearest(mesh.vertices), nearest(mesh.face_centres)
    faces, classes = mesh.sampled_faces(len(cloud.rows))[known], len(result.class_names)
    pairs, pair_of_sample = np.unique(faces * classes + labels, return_inverse=True)
    voted, candidates = np.divmod(pairs, classes)
    shares = np.bincount(pair_of_sample, confidence) / np.bincount(faces)[voted]
    order = np.lexsort((-shares, voted))
    winners = order[np.unique(voted[order], return_index=True)[1]]
    on_faces.labels[voted[winners]] = candidates[winners]
    on_faces.confidence[voted[winners]] = shares[winners]
    return on_vertices, on_faces
