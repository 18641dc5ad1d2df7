"""Recognises one cloud in another pose, order, unit or file, so that it never straddles a split."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ..names import Array
from .dataset import Split

# Above the error of a file with five digits; below the difference of two samples of one surface.
_TOLERANCE = 2e-5


def signature(points: Array) -> Array:
    """Six numbers that do not depend on pose, point order or units."""
    centred = points - points.mean(axis=0, dtype=np.float64)
    radii = np.linalg.norm(centred, axis=1)
    size = max(np.sqrt(np.mean(radii**2)), 1e-300)
    spreads = np.linalg.eigvalsh(centred.T @ centred / (len(points) * size**2))
    radii /= size
    return np.array(
        [*spreads[:2], radii.mean(), radii.min(), 1 / radii.max().clip(1), np.sin(7 * radii).mean()]
    )


def signatures(split: Split) -> Array:
    return np.array(
        [signature(s.points) if s.signature is None else s.signature for s in split.samples]
    )


def occurs_in(wanted: Array, known: Array) -> Array:
    """For each wanted signature, whether it is among the known ones."""
    return KDTree(known).query(wanted, p=np.inf)[0] <= _TOLERANCE


def split_off(split: Split, share: float, seed: int) -> tuple[Split, Split]:
    """Keep some clouds and hold out the rest: `share` of each class, identical ones together."""
    strata = np.array([s.category or 0 if s.labels.ndim else s.labels for s in split.samples])
    marks = signatures(split)
    pairs = KDTree(marks).query_pairs(_TOLERANCE, p=np.inf, output_type="ndarray").T
    links = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(len(split), len(split)))
    groups = connected_components(links, directed=False)[1]
    firsts = np.random.default_rng(seed).permutation(np.unique(groups, return_index=True)[1])
    held = []
    for stratum in np.unique(strata):
        members = firsts[strata[firsts] == stratum]
        held.extend(members[: min(round(share * len(members)), len(members) - 1)])
    is_held = np.isin(groups, groups[held])
    for stratum in np.unique(strata):  # Groups can span classes, and no class may go untrained.
        if is_held[strata == stratum].all():
            is_held[np.isin(groups, groups[strata == stratum])] = False
    return split.select(np.flatnonzero(~is_held)), split.select(np.flatnonzero(is_held))
