"""The geometry that is drawn: a mesh's triangles, or a ball for each point."""

import math
from typing import NamedTuple

import numpy as np

from ..io.mesh import sample_surface
from ..names import AXES, Array
from .view import View

MOST_POINTS, MOST_TRIANGLES = 150_000, 300_000
# The frame leaves out this share of the points on each side, then grows by this share of its size.
_OUTSIDE_SHARE, _MARGIN, _FEWEST_TO_FRAME = 0.025, 0.5, 20
_SAMPLES_TO_FRAME = 4096
_MOST_AREA, _MOST_LENGTH = 100, 10_000  # Of all triangles, for a mesh of size 1.
# Balls of this share of the distance to this neighbour all but close a surface.
_NEIGHBOUR, _BALL = 5, 0.7
# Shares of the cloud's size: the radius that no ball passes, and one that hides nothing.
_LARGEST_BALL, _SMALL_BALL = 0.035, 0.002
_ELONGATED = 2  # Times as long as wide.
_ISOLATED = 6  # Times the spacing that nine points in ten stay under.


class Solid(NamedTuple):
    """A view's geometry: thinned, without what lies far outside, centred, and with z up.

    Attributes:
        points: `[M, 3]`, or `[M, 3, 3]` for triangles.
        rows: `[M]`: the view's row for each.
        radii: `[M]` for points, and None for triangles.
        framed: `[K, 3]`: the places that a picture must hold. Isolated points are not among them.
        note: What was left out.
    """

    points: Array
    rows: Array
    radii: Array | None
    framed: Array
    note: str

    @classmethod
    def of(cls, view: View) -> "Solid":
        points, rows = _thinned(view)
        notes = [f"{len(rows):,} points drawn"] if len(rows) < len(view.points) else []
        points = np.roll(points.astype(np.float64), 2 - AXES.index(view.up), axis=-1)
        if points.ndim == 3:
            near = _is_near(points.mean(axis=1), _on_surface(points, _SAMPLES_TO_FRAME)[0])
            radii, framed = None, points[near].reshape(-1, 3)
        else:
            # A sensor can write one value for half of its points.
            distinct, places = _distinct(points)
            kept = _is_near(distinct, distinct)
            radii = np.zeros(len(distinct))
            radii[kept], framed = _balls(distinct[kept])
            near = kept[places]
            radii = radii[places[near]]
        if not near.all():
            notes.append("far points left out")
        centre = (framed.min(axis=0) + framed.max(axis=0)) / 2
        return cls(points[near] - centre, rows[near], radii, framed - centre, ", ".join(notes))

    @property
    def usual_radius(self) -> float:
        return 0.0 if self.radii is None else float(np.median(self.radii))

    def select(self, kept: Array) -> "Solid":
        radii = None if self.radii is None else self.radii[kept]
        return self._replace(points=self.points[kept], rows=self.rows[kept], radii=radii)


def camera(turn: float, tilt: float) -> Array:
    """`[3, 3]`, whose columns point right, up and at the viewer. Angles are in degrees."""
    turn, tilt = math.radians(turn), math.radians(tilt)
    right = np.array([math.cos(turn), math.sin(turn), 0])
    toward = np.array([right[1] * math.cos(tilt), -right[0] * math.cos(tilt), math.sin(tilt)])
    return np.stack([right, np.cross(toward, right), toward], axis=1)


def oblique_angles(view: View, solid: Solid) -> tuple[float, float]:
    """The turn and tilt of the first look. It is steeper for a scene, to see between things.

    A street is seen from its lower side, so that it fills the picture and no facade hides it.
    """
    if not view.scene:
        return 35, 25
    spread = np.cov(solid.framed.T, bias=True)
    (narrow, long), directions = np.linalg.eigh(spread[:2, :2])
    if long <= _ELONGATED**2 * narrow:
        return 30, 40
    x, y = directions[:, 0] * np.copysign(1, directions[:, 0] @ spread[:2, 2])
    return math.degrees(math.atan2(-x, y)) + 15, 35


def _thinned(view: View) -> tuple[Array, Array]:
    count = len(view.points)
    if view.is_mesh and (count > MOST_TRIANGLES or _is_tangled(view.points)):
        return _on_surface(view.points, MOST_POINTS)
    if view.is_mesh or count <= MOST_POINTS:
        return view.points, np.arange(count)
    rows = np.sort(np.random.default_rng(0).choice(count, MOST_POINTS, replace=False))
    return view.points[rows], rows


def _is_tangled(triangles: Array) -> bool:
    """Whether they are so long, or overlap so much, that filling them in would take minutes."""
    edges = (triangles[:, 1:] - triangles[:, :1]) / np.ptp(triangles, axis=(0, 1)).max()
    area = np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1).sum() / 2
    return bool(area > _MOST_AREA or abs(edges).max(axis=(1, 2)).sum() > _MOST_LENGTH)


def _on_surface(triangles: Array, count: int) -> tuple[Array, Array]:
    """Points spread by area, and the triangle of each."""
    corners = np.arange(3 * len(triangles))
    points, fields = sample_surface(
        triangles.reshape(-1, 3), corners.reshape(-1, 3), {"triangle": corners // 3}, count
    )
    return points, fields["triangle"]


def _distinct(points: Array) -> tuple[Array, Array]:
    """As `np.unique` of rows with its inverse, but several times faster."""
    order = np.lexsort(points.T)
    is_new = np.append(True, (points[order[1:]] != points[order[:-1]]).any(axis=1))
    places = np.empty_like(order)
    places[order] = is_new.cumsum() - 1
    return points[order[is_new]], places


def _is_near(points: Array, most: Array) -> Array:
    """bool `[N]`: the points near the box that holds nearly all of `most`."""
    if len(most) < _FEWEST_TO_FRAME:
        return np.ones(len(points), bool)
    low = np.quantile(most, _OUTSIDE_SHARE, axis=0, method="higher")
    high = np.quantile(most, 1 - _OUTSIDE_SHARE, axis=0, method="lower")
    margin = _MARGIN * (high - low).max()
    return ((low - margin <= points) & (points <= high + margin)).all(axis=1)


def _balls(points: Array) -> tuple[Array, Array]:
    """A radius for each of some distinct points, and those of them that are not isolated."""
    from scipy.spatial import KDTree  # Slow to import.

    if len(points) == 1:
        return np.ones(1), points
    neighbour = min(_NEIGHBOUR, len(points) - 1)
    spacing = KDTree(points, balanced_tree=False).query(points, [neighbour + 1])[0][:, 0]
    usual, wide = np.quantile(spacing, [0.5, 0.9])
    framed = points[spacing <= _ISOLATED * wide]
    # Lone points, wires and twigs would otherwise swell and hide what is behind them.
    size = np.ptp(framed, axis=0).max()
    largest = np.clip(_BALL * min(wide, 2 * usual), _SMALL_BALL * size, _LARGEST_BALL * size)
    return (_BALL * spacing).clip(_BALL * usual / 2, largest), framed
