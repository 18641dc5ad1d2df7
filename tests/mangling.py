"""Reading files that a test has made, whole or damaged."""

import re
import tracemalloc
import warnings

import numpy as np

from sggnets import InputError, read_cloud

_COUNTS = (b"0", b"1", b"7", b"255", b"-3", b"150000000", b"4000000000", b"9" * 30, b"1e9", b"nan")


def read(folder, name, content, **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    with warnings.catch_warnings(action="error"):
        return read_cloud(folder / name, **options)


def mangled(content, random):
    """Cut short, with bytes changed or lost, or with a number edited."""
    place, kind = random.integers(len(content)), random.integers(5)
    if kind == 0:
        return content[:place]
    if kind == 1:
        return content[:place] + content[place + random.integers(1, 20) :]
    if kind == 2:
        return content[:place] + b"\xff\xff\xff\x7f" + content[place + 4 :]
    if kind == 3 and (numbers := list(re.finditer(rb"(?<=\s)\d+(?=\s)", content))[:30]):
        start, end = numbers[random.integers(len(numbers))].span()
        return content[:start] + _COUNTS[random.integers(len(_COUNTS))] + content[end:]
    changed = np.frombuffer(content, np.uint8).copy()
    changed[random.integers(len(content), size=3)] = random.integers(256, size=3)
    return changed.tobytes()


def check_mangled(folder, name, content, rounds=60):
    """Each damaged copy reads, or is refused by a check that was meant, in little memory."""
    random, refused = np.random.default_rng(0), 0
    read(folder, name, content)
    tracemalloc.start()
    try:
        for _ in range(rounds):
            try:
                read(folder, name, mangled(content, random), samples=16)
            except InputError as error:
                refused += 1
                # An IndexError, a MemoryError or a warning would be an accident.
                cause = error.__cause__
                if cause is not None and type(cause) is not ValueError:
                    raise
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert refused > rounds // 10
    assert peak < 100e6
