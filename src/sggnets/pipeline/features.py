"""What a network reads beside the coordinates, on the scales of its training data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..io.cloud import Cloud, smallest_range
from ..names import Array, Feature

_INTENSITY_RANGES = (1.0, 255.0, 4095.0, 65535.0)
# The usual ranges are at least 16 times apart. Values are taken to be of another if they reach this
# many times past the top, or if their mean is this many times lower than in training.
_TOO_HIGH, _TOO_LOW = 4, 12
_PROPERTIES = {
    "normals": "normals",
    "colour": "raw_colours",
    "intensity": "raw_intensity",
    "returns": "returns",
}


@dataclass(frozen=True)
class IntensityScale:
    """The training data's range of intensity, and its mean as a share of that range."""

    low: float
    high: float
    mean: float


class IntensityFacts(NamedTuple):
    """Of one file."""

    declared: Sequence[float] | None
    top: float
    mean: float


def raw(cloud: Cloud, feature: Feature) -> Array:
    """float32 `[N, C]`: the values that the file has for a feature."""
    if (values := getattr(cloud, _PROPERTIES[feature])) is None:
        raise InputError(f"{cloud.source}: it has no {feature}, which the model reads")
    return values


def _is_fraction(values: Array) -> bool:
    return smallest_range(values) == 1 and bool((values != values.round()).any())


def normals(cloud: Cloud, rows: Array) -> Array:
    values = raw(cloud, "normals")[rows]
    if not (values.any() or cloud.declared.is_piece):
        raise InputError(f"{cloud.source}: its normals are all zero, and the model reads them")
    return values


def colours(cloud: Cloud, rows: Array, usual: float | None, stated: float | None) -> Array:
    """From 0 to 1.

    Args:
        usual: The range of the training files, or None to go by each file's own values.
        stated: The range that the user gives for files that declare none.
    """
    values = raw(cloud, "colour")[rows]
    brightest = cloud.declared.colour_range or stated
    if brightest is None:
        brightest = smallest_range(values)
        # Values too large for the usual range, or fractions, can be read in one way only.
        if usual and brightest < usual and values.any() and not _is_fraction(values):
            raise InputError(
                f"{cloud.source}: its colours reach {values.max():g}, and the training files' run "
                f"to {usual:g}; is it dark, or of another range? Say which with `colour_range`"
            )
    return (values / np.float32(brightest)).clip(0, 1)


def intensity_facts(cloud: Cloud) -> IntensityFacts | None:
    if (values := cloud.raw_intensity) is None:
        return None
    declared = cloud.declared.intensity_range
    values = np.abs(values - declared[0] if declared else values)
    return IntensityFacts(declared, float(np.quantile(values, 0.99)), float(values.mean()))


def fit_intensity(files: Sequence[IntensityFacts], stated: float | None) -> IntensityScale:
    """One scale for a data set."""
    ranges = [file.declared for file in files if file.declared]
    low, high = ranges[0] if ranges and not stated else (0.0, stated)
    if high is None:
        top = max(file.top for file in files)
        high = next((each for each in _INTENSITY_RANGES if top <= 1.5 * each), top)
    means = [file.mean / np.ptp(file.declared or (low, high)) for file in files]
    return IntensityScale(low, high, max(float(np.mean(means)), 1e-12))


def intensity(
    cloud: Cloud, rows: Array, usual: IntensityScale | None, stated: float | None
) -> Array:
    """In multiples of the training data's mean; or, without `usual`, of the cloud's own."""
    values = raw(cloud, "intensity")
    if usual is None:
        return values[rows] / np.abs(values).mean().clip(1e-12)
    values, span = values[rows], usual.high - usual.low
    if declared := cloud.declared.intensity_range:
        low, span = declared[0], declared[1] - declared[0]
    elif stated:
        low, span = 0.0, stated
    elif span > 1 and _is_fraction(values):
        low, span = 0.0, 1.0
    else:  # PTS's range is signed, which a bright file does not show.
        signed = cloud.source.lower().endswith(".pts") and values.max() <= usual.high
        low = usual.low if signed else 0.0
    shares = (values - np.float32(low)) / np.float32(span)
    too_high = np.quantile(np.abs(shares), 0.99) > _TOO_HIGH
    if not (declared or stated) and (too_high or np.abs(shares).mean() < usual.mean / _TOO_LOW):
        raise InputError(
            f"{cloud.source}: its mean intensity is {values.mean():.3g}, and the training files' "
            f"is {usual.mean * span:.3g} of {span:g}; give the top of its range with "
            "`intensity_range`"
        )
    return shares / np.float32(usual.mean)


def returns(cloud: Cloud, rows: Array) -> Array:
    """The return's number over the count, and 1 over the count: 1 for the last, and the only."""
    values = raw(cloud, "returns")[rows]
    if not (values.any() or cloud.declared.is_piece):
        raise InputError(f"{cloud.source}: its return numbers are all 0, and the model reads them")
    numbers = values[:, 0].clip(1)
    counts = np.maximum(values[:, 1], numbers)
    return np.stack([numbers / counts, 1 / counts], axis=1)


def raw_returns(features: Array) -> Array:
    """The inverse of `returns`."""
    counts = 1 / features[:, 1]
    return np.stack([features[:, 0] * counts, counts], axis=1).round()


def position(points: Array) -> Array:
    """Each point's place in the bounding box, from 0 to 1."""
    lowest, extent = points.min(axis=0), np.ptp(points, axis=0)
    return ((points - lowest) / extent.clip(1e-12)).astype(np.float32)
