"""A colour for each class: the usual one where its name has one, and else a distinct one."""

import colorsys
import math
import re
from collections.abc import Iterator, Sequence
from itertools import chain, count

Colour = tuple[int, int, int]


def rgb(code: str) -> Colour:
    red, green, blue = bytes.fromhex(code.removeprefix("#"))
    return red, green, blue


_PALETTE = """
    #3d8fd1 #ff8c26 #45b045 #e04444 #a37bd1 #f2d23c #ee8acb #2cc7d6 #a06a50 #4f55b8
    #aec7e8 #ffc48c #a6e39a #ff9896 #8a8f2a #b02c7c #1c7c70 #d9c8f0 #5c6670 #d6ff5c
""".split()  # noqa: SIM905
# Of two classes that ask for one colour, the first gets it.
_USUAL = {
    name.strip(): rgb(code)
    for names, code in {
        "unclassified, unassigned, clutter, other, misc, unknown": "#a9adb3",
        "never classified, unlabelled, unlabeled": "#cfd1d4",
        "ground, terrain, soil, earth": "#b58a58",
        "low vegetation, grass": "#bfe07c",
        "medium vegetation, shrub, bush, hedge": "#72c450",
        "high vegetation, vegetation, tree, foliage, leaf, leaves": "#2f9647",
        "trunk, stem, wood": "#85562f",
        "building, facade, house": "#e8563c",
        "roof": "#ff9440",
        "noise, low noise, low point, outlier": "#f03cdc",
        "high noise": "#ff9bee",
        "water, river, lake, sea": "#3c8ce6",
        "rail, railway": "#7a4a6e",
        "road, road surface, street, asphalt": "#6e737c",
        "sidewalk, pavement": "#d4bfc8",
        "bridge, bridge deck": "#9a8fd0",
        "wire, wire conductor, power line, powerline, cable": "#ffd91f",
        "wire guard": "#fff2a0",
        "pole, transmission tower, tower, pylon": "#9446d6",
        "car, vehicle": "#25c2d9",
        "truck": "#2c5fb8",
        "fence": "#f09ab8",
        "person, pedestrian": "#d6246e",
        # Indoors: the hues of S3DIS's own pictures, softened so that shading shows.
        "ceiling": "#6fd66f",
        "floor": "#5577e0",
        "wall": "#86dbe0",
        "beam": "#f0e04a",
        "column": "#e055e0",
        "window": "#a3a8ff",
        "door": "#c8c864",
        "table, desk": "#aa78c8",
        "chair": "#ee4545",
        "sofa, couch": "#c87878",
        "bookcase, bookshelf": "#14b871",
        "board": "#f5c9a0",
    }.items()
    for name in names.split(",")
}
_TOO_CLOSE = 60  # As a distance between two colours' bytes.
_GOLDEN = (math.sqrt(5) - 1) / 2


def label_colour(label: int) -> str:
    return _PALETTE[label % len(_PALETTE)]


def class_colours(names: Sequence[str], others: Sequence[str] = ()) -> dict[str, Colour]:
    """The colours of `names` depend on nothing else, so all pictures of a run agree.

    Args:
        others: More classes, such as those of a file that the model lacks.
    """
    colours: dict[str, Colour] = {}
    for group in (names, others):
        for name in group:
            if (usual := _usual(name)) and usual not in colours.values():
                colours.setdefault(name, usual)
        spare = _spare(list(colours.values()))
        for name in group:
            if name not in colours:
                colours[name] = next(spare)
    return colours


def _usual(name: str) -> Colour | None:
    """By a bare number; or by the name without any code before it, or else by its last word."""
    if re.fullmatch(r"[0-9]{1,9}", name):  # The same in every file, whatever others it has.
        return rgb(_PALETTE[int(name)]) if int(name) < len(_PALETTE) else _spread(int(name))
    if "/" in name:  # An object's part, such as Car/roof.
        return None
    words = re.findall(r"[^\W\d_]+", name.lower())
    spellings = (" ".join(words), *words[-1:])
    found = (_USUAL.get(each) or _USUAL.get(each.removesuffix("s")) for each in spellings)
    return next(filter(None, found), None)


def _spare(taken: list[Colour]) -> Iterator[Colour]:
    apart = (
        colour
        for colour in map(rgb, _PALETTE)
        if all(math.dist(colour, other) > _TOO_CLOSE for other in taken)
    )
    return chain(apart, (each for each in map(_spread, count()) if each not in taken))


def _spread(number: int) -> Colour:
    """Steps by irrational shares never come back, and keep neighbours far apart."""
    hue, saturation, value = (number * step % 1 for step in (_GOLDEN, math.sqrt(2), math.sqrt(3)))
    red, green, blue = colorsys.hsv_to_rgb(hue, 0.4 + 0.5 * saturation, 1 - 0.35 * value)
    return round(255 * red), round(255 * green), round(255 * blue)
