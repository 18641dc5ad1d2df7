import io
import struct

import laspy
import numpy as np
import pytest
from laspy.vlrs.vlrlist import VLRList
from mangling import read
from pyproj import CRS

from sggnets import InputError

FOOT, SURVEY_FOOT = 0.3048, 1200 / 3937


def write(las, compress=False):
    las.write(buffer := io.BytesIO(), do_compress=compress)
    return buffer.getvalue()


def small(records=(), extended=(), x=1.0):
    las = laspy.create(point_format=6)
    las.x, las.y, las.z = np.full((3, 2), x)
    las.vlrs.extend(records)
    las.evlrs = VLRList(extended)
    return write(las)


def wkt_record(text):
    return laspy.VLR("LASF_Projection", 2112, "", text.encode("latin-1") + b"\0")


def key_records(keys):
    """A float goes into the record of doubles."""
    doubles = [value for value in keys.values() if isinstance(value, float)]
    directory = struct.pack("<4H", 1, 1, 0, len(keys))
    for key, value in keys.items():
        place, value = (34736, doubles.index(value)) if isinstance(value, float) else (0, value)
        directory += struct.pack("<4H", key, place, 1, value)
    return [
        laspy.VLR("LASF_Projection", 34735, "", directory),
        laspy.VLR("LASF_Projection", 34736, "", np.array(doubles, "<f8").tobytes()),
    ]


def meaning(cloud):
    declared = cloud.declared
    return declared.metres, declared.degrees, declared.georeferenced, declared.up


def projected(horizontal, vertical):
    return pytest.approx((horizontal, vertical), rel=1e-9), False, True, "z"


DEGREES, NOTHING = (None, True, True, "z"), (None, False, False, None)


@pytest.mark.parametrize("point_format", [0, 3, 6, 8])
@pytest.mark.parametrize("suffix", ["las", "laz"])
def test_points_and_flags_come_back(tmp_path, point_format, suffix):
    random = np.random.default_rng(point_format)
    las = laspy.create(point_format=point_format)
    las.header.offsets = [500000, 5400000, 0]
    points = (las.header.offsets + 100 * random.random((50, 3))).round(2)
    classes, withheld = random.integers(32, size=50), random.random(50) < 0.2
    las.x, las.y, las.z = points.T
    las.classification, las.withheld = classes, withheld
    cloud = read(tmp_path, f"a.{suffix}", write(las, suffix == "laz"))
    np.testing.assert_allclose(cloud.rows, points, rtol=0, atol=1e-8)
    np.testing.assert_array_equal(cloud.fields["classification"], classes)
    np.testing.assert_array_equal(cloud.declared.withheld, withheld, strict=True)
    assert (cloud.declared.asprs_classes, cloud.declared.colour_range) == (True, None)
    assert meaning(cloud) == NOTHING


@pytest.mark.parametrize("version", ["WKT1_GDAL", "WKT1_ESRI", "WKT2_2019"])
@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("25832", projected(1, 1)),
        ("2263", projected(SURVEY_FOOT, SURVEY_FOOT)),
        ("2992", projected(FOOT, FOOT)),
        ("2263+5703", projected(SURVEY_FOOT, 1)),
        ("26910+6360", projected(1, SURVEY_FOOT)),
        ("4326", DEGREES),
        ("4269+5703", DEGREES),
    ],
)
def test_wkt(tmp_path, version, code, expected):
    records = [wkt_record(CRS(f"EPSG:{code}").to_wkt(version).replace("’", "'"))]  # noqa: RUF001
    assert meaning(read(tmp_path, "a.las", small(records))) == expected
    assert meaning(read(tmp_path, "a.las", small(extended=records))) == expected


def test_wkt_with_a_datum_shift(tmp_path):
    plane = CRS("+proj=utm +zone=10 +ellps=GRS80 +towgs84=1,2,3 +units=ft").to_wkt("WKT1_GDAL")
    text = f'COMPD_CS["both",{plane},{CRS(5703).to_wkt("WKT1_GDAL")}]'
    assert meaning(read(tmp_path, "a.las", small([wkt_record(text)]))) == projected(FOOT, 1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('LOCAL_CS["H\xf6he",UNIT["foot",0.3048]]', ((FOOT, FOOT), False, False, None)),
        ('LOCAL_CS["unnamed",UNIT["unknown",1]]', NOTHING),
        ('PROJCS["cut', NOTHING),
        ("''", NOTHING),
    ],
)
def test_local_and_broken_wkt(tmp_path, text, expected):
    assert meaning(read(tmp_path, "a.las", small([wkt_record(text)]))) == expected


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({1024: 1, 3072: 2263}, projected(SURVEY_FOOT, SURVEY_FOOT)),
        ({1024: 1, 3072: 26910, 3076: 9002}, projected(FOOT, FOOT)),
        ({3072: 2263, 4099: 9001}, projected(SURVEY_FOOT, 1)),
        ({3072: 26910, 4096: 6360}, projected(1, SURVEY_FOOT)),
        ({3072: 26910, 4096: 5703, 4099: 9003}, projected(1, SURVEY_FOOT)),
        ({3072: 2992, 4096: 5105}, projected(FOOT, FOOT)),  # GeoTIFF 1.0's code for a datum.
        ({1024: 1, 2048: 4269, 3072: 32767, 3076: 9002}, projected(FOOT, FOOT)),
        ({1024: 1, 3075: 1, 3076: 32767, 3077: 0.5}, projected(0.5, 0.5)),
        ({1024: 1, 3076: 9002}, ((FOOT, FOOT), False, False, None)),
        ({1024: 2, 2048: 4326, 4099: 9001}, DEGREES),
        ({2048: 4326}, DEGREES),
        ({1024: 3, 2048: 4978}, ((1, 1), False, True, None)),
        ({3072: 1}, NOTHING),
    ],
)
def test_geotiff_keys(tmp_path, keys, expected):
    assert meaning(read(tmp_path, "a.las", small(key_records(keys)))) == expected


def test_keys_fill_in_what_wkt_leaves_out(tmp_path):
    records = [wkt_record(CRS(26910).to_wkt()), *key_records({4099: 9002})]
    assert meaning(read(tmp_path, "a.las", small(records))) == projected(1, FOOT)


def test_coordinates_that_cannot_be_angles_are_not_degrees(tmp_path):
    assert meaning(read(tmp_path, "a.las", small(key_records({2048: 4326}), x=5e5))) == NOTHING


@pytest.mark.parametrize("place", [100, 243])
def test_billions_of_header_records_are_refused(tmp_path, place):
    content = small()
    with pytest.raises(InputError, match="records, and is too short"):
        read(tmp_path, "a.las", content[:place] + b"\xff" * 4 + content[place + 4 :])


def test_a_laz_with_billions_of_chunks_is_refused(tmp_path):
    content = bytearray(write(laspy.read(io.BytesIO(small())), compress=True))
    (points,) = struct.unpack_from("<I", content, 96)
    (table,) = struct.unpack_from("<q", content, points)
    struct.pack_into("<I", content, table + 4, 4_000_000_000)
    with pytest.raises(InputError, match="chunks, and is too short"):
        read(tmp_path, "a.laz", content)
