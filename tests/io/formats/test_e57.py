import numpy as np
import pye57
import pytest
from pye57 import libe57
from scipy.spatial.transform import Rotation

from sggnets import read_cloud

CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
COLOURS = ("colorRed", "colorGreen", "colorBlue")


def write(path, *scans):
    """Each scan is its columns, and a nested dict of its other numbers."""

    def structure(entries):
        node = libe57.StructureNode(image)
        for name, value in entries.items():
            is_nested = isinstance(value, dict)
            node.set(name, structure(value) if is_nested else libe57.FloatNode(image, float(value)))
        return node

    with pye57.E57(str(path), "w") as file:
        image = file.image_file
        for columns, entries in scans:
            scan, prototype = structure(entries), structure(dict.fromkeys(columns, 0))
            points = libe57.CompressedVectorNode(image, prototype, libe57.VectorNode(image, True))
            scan.set("points", points)
            file.data3d.append(scan)
            arrays = [np.array(column, np.float64) for column in columns.values()]
            buffers = libe57.VectorSourceDestBuffer()
            for name, array in zip(columns, arrays, strict=True):
                buffers.append(libe57.SourceDestBuffer(image, name, array, len(array), True, True))
            writer = points.writer(buffers)
            writer.write(len(arrays[0]))
            writer.close()
    return read_cloud(path)


@pytest.mark.parametrize("seed", range(4))
def test_scans_come_back_in_common_coordinates_with_every_row(tmp_path, seed):
    random = np.random.default_rng(seed)
    scans, expected, states = [], [], random.integers(3, size=(2, 30))
    for kind, state in zip(("cartesian", "spherical"), states, strict=True):
        x, y, z = points = random.normal(size=(3, 30))
        distance = np.linalg.norm(points, axis=0)
        columns = dict(zip(CARTESIAN, points, strict=True))
        if kind == "spherical":
            columns = {
                "sphericalRange": distance,
                "sphericalAzimuth": np.arctan2(y, x),
                "sphericalElevation": np.arcsin(z / distance),
            }
        turn, shift = Rotation.from_rotvec(random.normal(size=3)), random.normal(size=3)
        pose = {
            "rotation": dict(zip("xyzw", turn.as_quat(), strict=True)),
            "translation": dict(zip("xyz", shift, strict=True)),
        }
        scans.append((columns | {f"{kind}InvalidState": state}, {"pose": pose}))
        expected.append(np.where(state[:, None] == 2, np.nan, turn.apply(points.T) + shift))
    cloud = write(tmp_path / "a.e57", *scans)
    np.testing.assert_allclose(cloud.rows, np.concatenate(expected), atol=1e-12)
    np.testing.assert_array_equal(cloud.declared.withheld, states.ravel() != 0)
    assert (cloud.declared.metres, cloud.declared.colour_range, cloud.fields) == ((1, 1), None, {})


def test_limits_are_declared_and_shared_between_scans(tmp_path):
    def scan(top, lowest):
        columns = dict.fromkeys((*CARTESIAN, "intensity"), (1, 2)) | dict.fromkeys(
            COLOURS, (0, top)
        )
        limits = {
            "colorLimits": {f"{name}Maximum": top for name in COLOURS},
            "intensityLimits": {"intensityMinimum": lowest, "intensityMaximum": 2047},
        }
        return columns, limits

    cloud = write(tmp_path / "a.e57", scan(255, 0), scan(65535, -2048))
    assert (cloud.declared.colour_range, cloud.declared.intensity_range) == (65535, (-2048, 2047))
    assert cloud.fields["green"].tolist() == [0, 65535, 0, 65535]
    assert cloud.fields["intensity"].tolist() == [1, 2, 1, 2]
