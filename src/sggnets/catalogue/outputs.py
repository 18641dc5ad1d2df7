"""What is written of a match: a picture, and a copy of the scan with each point's distance."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ..io.cloud import Cloud, Declared
from ..io.contents.content import VERTEX, Content, with_coordinates
from ..io.files import replacing, writing
from ..io.writers.ply import ply_writer
from ..io.writers.predictions import Predictions
from ..names import Array, Unit
from ..pictures.solid import camera
from ..pictures.view import View
from ..pictures.views import draw
from .results import Match

_MOST_DRAWN, _GREY = 30_000, 0.8
_TOWARDS_VIEWER = camera(35, 25)[:, 2]


def write_distances(path: Path, cloud: Cloud, distances: Array, match: Match) -> None:
    """A PLY file with a row for each of the scan's. Its prediction says which points fit."""
    table = with_coordinates(cloud.rows, {"distance": distances.astype(np.float32)})
    labels = np.select([~cloud.valid, distances > match.candidates[0].tolerance], [-1, 1], 0)
    predictions = Predictions(labels, cloud.valid, ["on the part", "off the part"])
    write = ply_writer(Content({VERTEX: table}, declared=Declared(cloud.declared.metres)))
    with writing(path), replacing(path, durable=False) as temporary:
        write(temporary, predictions)


def draw_match(
    path: Path, cloud: Cloud, distances: Array, surface: Array, match: Match, units: Unit | None
) -> None:
    """The scan, coloured by distance, on the grey part; turned so that its own side shows."""
    candidate, step = match.candidates[0], 1 + len(cloud.points) // _MOST_DRAWN
    points, distances = cloud.points[::step], distances[cloud.valid][::step]
    centre, reddest = surface.mean(axis=0), 2 * candidate.tolerance
    near = points[distances <= max(reddest, np.median(distances))]
    side = near.mean(axis=0) - centre
    turn = Rotation.align_vectors(_TOWARDS_VIEWER, side if side.any() else _TOWARDS_VIEWER)[0]
    # Where the scan lies on the part, the part's own points would speckle it.
    tree = KDTree(near)
    spacing = np.median(tree.query(near, 10)[0][:, -1])
    covered = tree.query(surface, distance_upper_bound=spacing)[0] <= spacing
    # A sparse scan would seem to float, with nothing under it.
    bare = surface if spacing > 3 * reddest else surface[~covered]
    colours = colormaps["turbo"](0.1 + 0.8 * (distances / reddest).clip(max=1))[:, :3]
    verdict = " or ".join(match.ambiguous) or match.part or f"no part; nearest {candidate.part}"
    legend = f"blue lies on it, and red {reddest:.2g} {units or 'units'} or more off"
    view = View(
        turn.apply(np.concatenate([points, bare]) - centre),
        f"{Path(cloud.source).name}: {verdict} ({legend})",
        colours=np.concatenate([colours, np.full(bare.shape, _GREY)]),
        unit=units,
    )
    with writing(path):
        draw(path, view)
