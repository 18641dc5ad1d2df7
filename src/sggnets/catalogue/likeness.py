"""Which parts are so alike that many views cannot tell them apart."""

from collections.abc import Iterable

import numpy as np

from ..names import Array
from .folder import Likeness
from .matching import Catalogue
from .poses import moved
from .scan import Scan
from .search import Search

_POINTS = 1024
_TOLERANCE = 0.005  # In part sizes
_ALIKE, _IDENTICAL = 0.8, 0.999


def find_alike(catalogue: Catalogue, numbers: Iterable[int]) -> list[Likeness]:
    """Match the whole outside of each of these parts against all the other parts."""
    names, sizes = list(catalogue.sizes), list(catalogue.sizes.values())
    shares: dict[tuple[int, int], float] = {}
    for own in numbers if len(names) > 1 else ():
        points = sizes[own] * catalogue.part(own).outline.points[:_POINTS]
        scan = Scan(points, np.random.default_rng(0).permutation(len(points)), np.zeros(3))
        search = Search(scan, catalogue.part, sizes)
        for _, other, fit in search.run(*catalogue.shortlister.nearest(scan, without=own)):
            there = fit.pose @ np.diag([*[sizes[own] / sizes[other]] * 3, 1])
            back = np.linalg.inv(there)
            share = min(_share(catalogue, own, other, there), _share(catalogue, other, own, back))
            pair = min(own, other), max(own, other)
            shares[pair] = max(share, shares.get(pair, 0))
    return [
        Likeness(parts=(names[a], names[b]), shared=round(share, 4), identical=share >= _IDENTICAL)
        for (a, b), share in sorted(shares.items())
        if share >= _ALIKE
    ]


def _share(catalogue: Catalogue, own: int, other: int, pose: Array) -> float:
    distances = catalogue.part(other).surface.distances(moved(catalogue.part(own).outline.points, pose))
    return float((distances < _TOLERANCE).mean())
