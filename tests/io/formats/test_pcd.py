import random as global_random
import struct

import numpy as np
import pytest
from mangling import check_mangled, read

from sggnets import InputError

ENCODINGS = ["ascii", "binary", "binary_compressed"]


def literal_lzf(data):
    """LZF without back references: runs of up to 32 bytes, each after its length less one."""
    runs = [data[start : start + 32] for start in range(0, len(data), 32)]
    return b"".join(bytes([len(run) - 1]) + run for run in runs)


def write(fields, encoding, with_padding=True):
    """`fields` is a list of names and arrays `[N, count]`."""
    lines = {
        "VERSION": [".5"],
        "FIELDS": [name for name, _ in fields],
        "SIZE": [values.itemsize for _, values in fields],
        "TYPE": [values.dtype.kind.upper() for _, values in fields],
        "COUNT": [values.shape[1] for _, values in fields],
        "WIDTH": [count := len(fields[0][1])],
        "HEIGHT": [1],
        "POINTS": [count],
        "DATA": [encoding],
    }
    header = "# M\xfcller\n" + "".join(f"{k} {' '.join(map(str, v))} \n" for k, v in lines.items())
    held = [values for name, values in fields if with_padding or name != "_"]
    if encoding == "ascii":
        rows = (
            [value for values in held for value in values[row].tolist()] for row in range(count)
        )
        body = "".join("  ".join(map(str, row)) + " \r\n" for row in rows).encode()
    elif encoding == "binary":
        body = b"".join(values[row].tobytes() for row in range(count) for _, values in fields)
    else:
        packed = literal_lzf(data := b"".join(values.tobytes() for values in held))
        body = struct.pack("<II", len(packed), len(data)) + packed
    return header.encode("latin-1") + body + bytes(0 if encoding == "ascii" else 37)


def random_fields(random, count=9):
    fields = [(axis, random.normal(size=(count, 1)).astype("f4")) for axis in "xyz"]
    fields.append(("rgb", random.integers(2**24, size=(count, 1), dtype="u4").view("f4")))
    for index in range(4):
        dtype = random.choice(["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
        shape = count, random.choice([1, 1, 3])
        fields.append((f"f{index}", random.integers(np.iinfo(dtype).max, size=shape, dtype=dtype)))
        fields.append(("_", np.zeros((count, random.integers(4)), "u1")))
    return [fields[index] for index in random.permutation(len(fields))]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_any_layout_comes_back_without_its_padding(tmp_path, encoding):
    state = global_random.getstate()
    for seed in range(20):
        fields = random_fields(np.random.default_rng(seed), count=1 + seed)
        cloud = read(tmp_path, "a.pcd", write(fields, encoding, with_padding=seed % 2))
        named = dict(fields)
        np.testing.assert_array_equal(cloud.rows, np.hstack([named[axis] for axis in "xyz"]))
        packed = named["rgb"].view("u4")[:, 0]
        expected = {"red": packed >> 16, "green": (packed >> 8) & 255, "blue": packed & 255}
        for name in ("f0", "f1", "f2", "f3"):
            for index, column in enumerate(named[name].T):
                expected[name if named[name].shape[1] == 1 else f"{name}__{index:04d}"] = column
        np.testing.assert_equal(cloud.fields, expected)
        assert cloud.declared.colour_range == 255
    assert global_random.getstate() == state


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_mangled(tmp_path, encoding):
    check_mangled(tmp_path, "a.pcd", write(random_fields(np.random.default_rng(0)), encoding))


def test_text_keeps_its_digits_and_needs_no_count_line(tmp_path):
    header = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 1\nHEIGHT 2\nDATA ascii\n"
    cloud = read(tmp_path, "a.pcd", header + "500000.12 5400000.27 3\nnan nan nan\n")
    np.testing.assert_array_equal(cloud.rows, [[500000.12, 5400000.27, 3], [np.nan] * 3])


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_too_many_points_are_refused_from_the_header(tmp_path, encoding):
    content = write(random_fields(np.random.default_rng(0)), encoding)
    with pytest.raises(InputError, match="200,000,001 points, and the limit"):
        read(tmp_path, "a.pcd", content.replace(b"POINTS 9", b"POINTS 200000001"))
