"""A ModelNet40 classifier on real furniture, cut from S3DIS's rooms by their labels.

Usage: python -m benchmarks.scanned_objects RUN S3DIS [tuning|reporting]

Every other room is for tuning, and the rest for reporting.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

import sggnets

from .timing import heading, row

# S3DIS's classes, and ModelNet40's for them. Its tables are mostly desks.
CLASSES = {
    "chair": ["chair"],
    "table": ["table", "desk"],
    "bookcase": ["bookshelf"],
    "door": ["door"],
}
GAP, FEWEST_POINTS = 0.1, 256  # Points further apart than that, in metres, are of two objects.


def objects(room, name):
    for path in sorted(room.glob(f"Annotations/{name}_*.txt")):
        points = np.loadtxt(path, usecols=(0, 1, 2), ndmin=2)
        tree = KDTree(points)
        count, pieces = connected_components(tree.sparse_distance_matrix(tree, GAP))
        for piece in range(count):
            if np.count_nonzero(pieces == piece) >= FEWEST_POINTS:
                yield points[pieces == piece]


def report(name, right, answers):
    row(name, str(len(right)), *(f"{100 * share:.1f}" for share in np.mean(right, 0)), answers)


def main(run, data, half="reporting"):
    rooms = sorted(each.parent for each in Path(data).glob("Area_*/*/Annotations"))
    rooms = rooms[["tuning", "reporting"].index(half) :: 2]
    predictor, total = sggnets.load(run), []
    members = np.array([np.isin(predictor.class_names, names) for names in CLASSES.values()])
    heading("Class", "Objects", "Right among 40", "Right among these 4", "Commonest answers")
    for number, (name, truths) in enumerate(CLASSES.items()):
        results = list(predictor.predict_many(c for room in rooms for c in objects(room, name)))
        right = [
            (r.label in truths, (members @ r.probabilities).argmax() == number) for r in results
        ]
        answers = Counter(result.label for result in results).most_common(4)
        report(name, right, ", ".join(f"{label} {count}" for label, count in answers))
        total += right
    report("All", total, "")


if __name__ == "__main__":
    main(*sys.argv[1:])
