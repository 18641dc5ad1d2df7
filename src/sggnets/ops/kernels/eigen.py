"""Kernels of `eigenvectors` and `face_axes`: Jacobi turns."""

import math
from typing import Any

from .launch import Array, inlined, kernel
from .simd import LANES, absolute, full, load, sqrt, store, where

SWEEPS = 5


@inlined
def _turn(a: Any, b: Any, cosine: Any, sine: Any) -> tuple[Any, Any]:
    return cosine * a - sine * b, sine * a + cosine * b


@kernel
def diagonalise(matrices: Array, values: Array, vectors: Array, start: int, stop: int) -> None:
    """Matrices and vectors are `[9, R]`, values `[3, R]`, in no order. An item is 16 of R."""
    size = matrices.shape[1]
    for first in range(start * LANES, min(stop * LANES, size), LANES):
        left = size - first
        pp, pq = load(matrices, first, left), load(matrices, size + first, left)
        pr, qq = load(matrices, 2 * size + first, left), load(matrices, 4 * size + first, left)
        qr, rr = load(matrices, 5 * size + first, left), load(matrices, 8 * size + first, left)
        one, zero = full(matrices, 1), full(matrices, 0)
        px, py, pz, qx, qy, qz, rx, ry, rz = one, zero, zero, zero, one, zero, zero, zero, one
        for _ in range(3 * SWEEPS):
            gap = qq - pp
            below = absolute(gap) + sqrt(gap * gap + 4 * pq * pq)
            tangent = where(gap < 0, -2 * pq, 2 * pq) / where(below > 0, below, 1)
            cosine = 1 / sqrt(1 + tangent * tangent)
            sine = tangent * cosine
            pr, qr = _turn(pr, qr, cosine, sine)
            px, qx = _turn(px, qx, cosine, sine)
            py, qy = _turn(py, qy, cosine, sine)
            pz, qz = _turn(pz, qz, cosine, sine)
            # Renaming (p, q, r) to (q, r, p) brings up the next pair.
            pp, qq, rr, pq, qr, pr = qq + tangent * pq, rr, pp - tangent * pq, qr, pr, zero
            px, py, pz, qx, qy, qz, rx, ry, rz = qx, qy, qz, rx, ry, rz, px, py, pz
        for row, value in enumerate((pp, qq, rr)):
            store(values, row * size + first, left, value)
        for row, value in enumerate((px, qx, rx, py, qy, ry, pz, qz, rz)):
            store(vectors, row * size + first, left, value)


@kernel
def turn_to_faces(moments: Array, pairs: Array, axes: Array, start: int, stop: int) -> None:
    """Turns `axes` in place."""
    for cloud in range(start, stop):
        for pair in pairs:
            a, b = axes[cloud, :, pair[0]], axes[cloud, :, pair[1]]
            x = y = 0.0
            for row in range(9):
                i, j = divmod(row, 3)
                for column in range(9):
                    m, n = divmod(column, 3)
                    first, second = a[i] * a[j] - b[i] * b[j], a[m] * a[n] - b[m] * b[n]
                    moment = moments[cloud, row, column]
                    x += moment * (first * second - 4 * a[i] * b[j] * a[m] * b[n])
                    y += moment * 4 * first * a[m] * b[n]
            angle = math.atan2(y, x) / 4
            cosine, sine = math.cos(angle), math.sin(angle)
            for i in range(3):
                a[i], b[i] = cosine * a[i] + sine * b[i], cosine * b[i] - sine * a[i]
