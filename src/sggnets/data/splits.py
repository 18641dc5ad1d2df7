"""Which clouds train, and which pick the epoch."""

import numpy as np

from ..errors import InputError
from .dataset import Dataset, Split
from .identity import copy_groups


def training_splits(
    dataset: Dataset, validation_share: float, fraction: float, seed: int
) -> tuple[Split, Split]:
    """The data's own validation split, or else a share of its training clouds; or none, at 0."""
    train, validation = dataset.splits.get("train"), dataset.splits.get("validation", Split([]))
    if not train:
        raise InputError(f"{dataset.name}: it has no training clouds")
    if not validation_share:
        train, validation = Split([*train.samples, *validation.samples]), Split([])
    elif not validation:
        train, validation = split_off(train, validation_share, seed)
    if fraction < 1:
        train = split_off(train, 1 - fraction, seed)[0]
        validation = validation and split_off(validation, 1 - fraction, seed)[0]
    return train, validation


def split_off(split: Split, share: float, seed: int) -> tuple[Split, Split]:
    """Keep some clouds and hold out the rest: `share` of each class, identical ones together."""
    strata = np.array([s.category or 0 if s.labels.ndim else s.labels for s in split.samples])
    groups = np.array(copy_groups(split.samples))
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
