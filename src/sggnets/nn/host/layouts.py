"""A stage's features, in layouts such as BCN: clouds, channels, points, and K for neighbours.

Without a B, the N counts through all clouds, as in PyG.
"""

from torch import Tensor

from ...errors import InputError

# Those that are tried unasked. Among layouts with N in the same place, the usual one is first.
COMMON = ("NC", "BNC", "BCN", "NBC", "BNKC", "BCNK", "BCKN", "BNCK", "BKNC", "BKCN")


def check_layout(layout: object) -> None:
    if not isinstance(layout, str) or "".join(sorted(layout)) not in ("CN", "BCN", "CKN", "BCKN"):
        raise InputError(f"`layout` must be letters such as BNC, BCN, BCNK or NC, got {layout!r}")


def size(features: Tensor, layout: str, letter: str) -> int:
    return features.shape[layout.index(letter)] if letter in layout else 1


def count_rows(features: Tensor, layout: str) -> int:
    """How many points the features are for, in all clouds together."""
    return size(features, layout, "B") * size(features, layout, "N")


def to_rows(features: Tensor, layout: str) -> Tensor:
    """A row for each point, cloud after cloud."""
    order = [layout.index(letter) for letter in "BNCK" if letter in layout]
    return features.permute(order).reshape(count_rows(features, layout), -1)


def from_rows(rows: Tensor, features: Tensor, layout: str) -> Tensor:
    """`[..., C]`, shaped to be added to the features. A point's edges all get its row."""
    letters = [letter for letter in "BNCK" if letter in layout]
    shape = [1 if letter == "K" else size(features, layout, letter) for letter in letters]
    return rows.reshape(shape).permute([letters.index(letter) for letter in layout])
