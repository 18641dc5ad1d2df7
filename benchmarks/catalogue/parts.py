"""Families of machine parts, in millimetres. Those of a family differ in a dimension or a hand."""

import numpy as np
from manifold3d import CrossSection, Manifold


def _box(size, at=(0, 0, 0)):
    return Manifold.cube(tuple(map(float, size))).translate(tuple(map(float, at)))


def _rod(diameter, length, at=(0, 0, 0), axis="z", sides=48, tip=None):
    rod = Manifold.cylinder(length, diameter / 2, (tip or diameter) / 2, sides)
    turn = {"x": (0, 90, 0), "y": (-90, 0, 0), "z": (0, 0, 0)}[axis]
    return rod.rotate(turn).translate(tuple(map(float, at)))


def _ring_of(solid, count):
    copies = [solid.rotate((0, 0, 360 * number / count)) for number in range(count)]
    return sum(copies[1:], copies[0])


def bolt(diameter, length, socket=False):
    chamfer = 0.1 * diameter
    shank = _rod(diameter, length - chamfer)
    shank += _rod(diameter, chamfer, (0, 0, length - chamfer), tip=diameter - 2 * chamfer)
    if socket:
        head = _rod(1.6 * diameter, diameter, (0, 0, -diameter))
        return shank + head - _rod(0.87 * diameter, diameter, (0, 0, -1.4 * diameter), sides=6)
    return shank + _rod(1.87 * diameter, 0.66 * diameter, (0, 0, -0.66 * diameter), sides=6)


def bracket(length, height, width, left):
    """An angle with a gusset on one side and holes off the middle."""
    gusset = CrossSection([[(0, 0), (0.6 * length, 0), (0, 0.6 * height)]]).extrude(3)
    solid = _box((length, 3, width)) + _box((3, height, width)) + gusset
    solid -= _rod(6, 5, (0.75 * length, -1, 0.65 * width), "y")
    solid -= _rod(5, 5, (-1, 0.7 * height, 0.6 * width), "x")
    return solid.mirror((0, 0, 1)) if left else solid


def lever(length, offset, left):
    arm = _box((length, 8, 5), (0, -4, 0)) + _box((8, offset, 5), (length - 8, 0, 0))
    solid = arm + _rod(16, 12) + _rod(6, 16, (length - 4, offset - 4, 0))
    solid -= _rod(8, 14, (0, 0, -1))
    return solid.mirror((0, 1, 0)) if left else solid


def flange(diameter, hub, holes):
    solid = _rod(diameter, 5) + _rod(0.45 * diameter, hub) - _rod(0.25 * diameter, 60, (0, 0, -1))
    return solid - _ring_of(_rod(5, 7, (0.37 * diameter, 0, -1)), holes)


def gear(teeth, width):
    angles = 2 * np.pi * (np.arange(teeth)[:, None] + [0, 0.2, 0.45, 0.65]).ravel() / teeth
    radii = 1.25 * teeth + np.tile([-3, 2.5, 2.5, -3], teeth)
    solid = CrossSection([np.c_[radii * np.cos(angles), radii * np.sin(angles)]]).extrude(width)
    return solid + _rod(18, width + 6) - _rod(10, 40, (0, 0, -1))


def shaft(diameter, length, step):
    solid = _rod(diameter, length) + _rod(1.5 * diameter, step, (0, 0, 6))
    return solid - _box((diameter, 4, 12), (diameter / 2 - 2.5, -2, length - 14))


def tee(diameter, length, branch):
    def pipes(width, extra):
        run = _rod(width, length + 2 * extra, (0, 0, -extra))
        return run + _rod(width, branch + extra, (0, 0, 0.4 * length), "x")

    return pipes(diameter, 0) - pipes(diameter - 5, 1)


def bearing_block(bore, length, width):
    height = bore / 2 + 7
    solid = _box((length, width, 5), (-length / 2, 0, 0))
    solid += _rod(bore + 9, width, (0, 0, height), "y") - _rod(bore, 40, (0, -1, height), "y")
    return solid - _ring_of(_rod(5, 7, (length / 2 - 5, 0, -1)), 2).translate((0, width / 2, 0))


def nut(diameter, height):
    return _rod(1.73 * diameter, height, sides=6) - _rod(0.85 * diameter, 40, (0, 0, -1))


# Each family's function, and the values of each of its arguments.
FAMILIES = {
    bolt: [(6, 8, 10, 12), (20, 25, 30, 40), (False, True)],
    bracket: [(30, 36, 42), (22, 28), (18, 24, 30), (False, True)],
    lever: [(30, 35, 40, 45), (12, 16, 20, 24), (False, True)],
    flange: [(34, 38, 42, 46), (10, 14, 18), (3, 4, 6)],
    gear: [(11, 12, 13, 14, 15, 16, 17, 18), (5, 8, 11, 14)],
    shaft: [(8, 10, 12), (36, 42, 48, 54), (6, 10, 14)],
    tee: [(12, 15, 18), (32, 38, 44), (14, 18, 22)],
    bearing_block: [(10, 13, 16), (42, 48, 54), (10, 14, 18)],
    nut: [(14, 16, 18, 20, 22, 24), (8, 11, 14, 17)],
}


def machine_parts(count, strangers, random):
    """Two dictionaries of meshes by name: a catalogue's parts, and others.

    Parts come in pairs that differ in one argument, and each stranger differs so from a part.
    """

    def neighbour(family, values):
        place = random.integers(len(values))
        choices = FAMILIES[family][place]
        step = choices.index(values[place]) + random.choice([-1, 1])
        value = choices[np.clip(step, 0, len(choices) - 1)]
        return family, (*values[:place], value, *values[place + 1 :])

    chosen = dict.fromkeys([(bolt, (8, 30, False)), (bolt, (8, 20, False))])
    chosen |= dict.fromkeys((bracket, (36, 28, 24, left)) for left in (False, True))
    while len(chosen) < count:
        for family in list(FAMILIES)[::-1]:
            part = family, tuple(each[random.integers(len(each))] for each in FAMILIES[family])
            chosen |= dict.fromkeys([part, neighbour(*part)])
    parts, others = list(chosen)[:count], {}
    while len(others) < strangers:
        if (other := neighbour(*parts[random.integers(count)])) not in parts:
            others[other] = None
    return _meshes(parts), _meshes(others)


def _meshes(parts):
    meshes = {}
    for family, values in parts:
        mesh = family(*values).to_mesh64()
        name = "-".join([family.__name__, *(str(int(value)) for value in values)])
        meshes[name] = np.array(mesh.vert_properties[:, :3]), np.array(mesh.tri_verts, np.int64)
    return meshes
