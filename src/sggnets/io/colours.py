"""Colours as files store them."""

import numpy as np

from ..names import Array
from .cloud import COLOUR_FIELDS, plain

CHANNELS = COLOUR_FIELDS[0]
# The spherical harmonic of degree 0, which is 1 / (2 sqrt(pi)).
_HARMONIC = 0.28209479177387814


def is_channel(name: str) -> bool:
    return any(plain(name) in names for names in COLOUR_FIELDS)


def find_channels(fields: dict[str, Array]) -> list[Array]:
    """The fields that hold red, green and blue, or none."""
    named = {plain(name): column for name, column in fields.items()}
    names = next((names for names in COLOUR_FIELDS if set(names) <= named.keys()), ())
    return [named[name] for name in names]


def range_by_type(fields: dict[str, Array]) -> float | None:
    """Only bytes settle it: 16 bits and floats often hold values from 0 to 255."""
    channels = find_channels(fields)
    return 255 if channels and all(channel.dtype == np.uint8 for channel in channels) else None


def channel_fields(colours: Array) -> dict[str, Array]:
    """From `[N, 3]`."""
    return dict(zip(CHANNELS, colours.T, strict=True))


def byte_fields(colours: Array) -> dict[str, Array]:
    """From `[N, 3]` as OBJ and OFF have them: fractions of 1, or numbers up to 255."""
    colours = np.nan_to_num(colours, posinf=0)
    # Fractions overshoot a little after filtering, but do not reach 2.
    scale = 255 if colours.max(initial=0) < 2 else 1
    return channel_fields((colours * scale).clip(0, 255).round().astype(np.uint8))


def splat_fields(fields: dict[str, Array]) -> dict[str, Array]:
    """The colours of Gaussian splats, from 0 to 1, or no fields if these are not splats."""
    names = [f"f_dc_{index}" for index in range(3)]
    if not set(names) <= fields.keys():
        return {}
    weights = np.stack([fields[name] for name in names], axis=1, dtype=np.float32)
    return channel_fields((0.5 + _HARMONIC * weights).clip(0, 1))
