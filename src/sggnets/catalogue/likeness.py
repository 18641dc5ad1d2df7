"""Which parts are so alike that many views cannot tell them apart."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ..names import Array
from .folder import Likeness
from .part import Part
from .poses import moved
from .scan import Scan
from .search import Search
from .shortlist import Shortlister

_POINTS = 1024
_TOLERANCE = 0.004  # In part sizes
_ALIKE, _IDENTICAL = 0.75, 0.9995


def find_alike(
    names: Sequence[str],
    parts: Callable[[int], Part],
    shortlister: Shortlister,
    numbers: Iterable[int],
) -> list[Likeness]:
    """Match the whole outside of each of the parts with these numbers against all the others."""
    shares: dict[tuple[int, int], float] = {}
    for own in numbers if len(names) > 1 else ():
        points = parts(own).outline.points[:_POINTS]
        origin = points.mean(axis=0)
        scan = Scan(points - origin, np.random.default_rng(0).permutation(len(points)), origin)
        for _, other, fit in Search(scan, parts).run(*shortlister.nearest(scan, without=own)):
            there = moved(parts(own).outline.points - origin, fit.pose)
            back = moved(parts(other).outline.points, np.linalg.inv(fit.pose)) + origin
            share = min(_share_on(parts(other), there), _share_on(parts(own), back))
            pair = min(own, other), max(own, other)
            shares[pair] = max(share, shares.get(pair, 0))
    return [
        Likeness(parts=(names[a], names[b]), shared=round(share, 4), identical=share >= _IDENTICAL)
        for (a, b), share in sorted(shares.items())
        if share >= _ALIKE
    ]


def _share_on(part: Part, points: Array) -> float:
    return float((part.surface.distances(points) < _TOLERANCE * part.size).mean())
