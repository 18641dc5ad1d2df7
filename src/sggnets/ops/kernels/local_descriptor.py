"""Kernel of `local_descriptor`."""

import math

import numpy as np

from .launch import Array, kernel

# In multiples of the level's radius: lengths are squeezed beyond this, and a plane is this thick.
SOFT_REACH, THICKNESS = 4.0, 0.05


@kernel
def describe(
    points: Array,
    centres: Array,
    neighbours: Array,
    radius: float,
    upright: bool,
    edges: Array,
    patches: Array,
    start: int,
    stop: int,
) -> None:
    count, k = neighbours.shape[1:]
    offsets = np.empty((4, k), edges.dtype)
    real = edges.dtype.type
    up = real(1.0 if upright else 0.0)
    for item in range(start, stop):
        cloud, row = divmod(item, count)
        for slot in range(k):
            other = neighbours[cloud, row, slot]
            for axis in range(3):
                offsets[axis, slot] = (
                    points[cloud, other, axis] - centres[cloud, row, axis]
                ) / radius
        mx = my = mz = xx = xy = xz = yy = yz = zz = 0.0
        for slot in range(k):
            x, y, z = offsets[0, slot], offsets[1, slot], offsets[2, slot]
            length = math.sqrt(x * x + y * y + z * z)
            squeeze = real(1) / (real(1) + length * real(1 / SOFT_REACH))
            offsets[0, slot], offsets[1, slot] = x * squeeze, y * squeeze
            offsets[2, slot], offsets[3, slot] = z * squeeze, length * squeeze
        for slot in range(k):
            a, b, c = float(offsets[0, slot]), float(offsets[1, slot]), float(offsets[2, slot])
            mx, my, mz = mx + a, my + b, mz + c
            xx, xy, xz = xx + a * a, xy + a * b, xz + a * c
            yy, yz, zz = yy + b * b, yz + b * c, zz + c * c
        mx, my, mz, floor = mx / k, my / k, mz / k, THICKNESS**2
        xx, yy, zz = xx / k - mx * mx + floor, yy / k - my * my + floor, zz / k - mz * mz + floor
        xy, xz, yz = xy / k - mx * my, xz / k - mx * mz, yz / k - my * mz
        # The adjugate, which over its trace is about the normal times itself.
        nxx, nyy, nzz = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
        nxy, nxz, nyz = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
        trace, minors = xx + yy + zz, nxx + nyy + nzz
        thinnest = (xx * nxx + xy * nxy + xz * nxz) / minors
        nxx, nyy, nzz = nxx / minors, nyy / minors, nzz / minors
        nxy, nxz, nyz = nxy / minors, nxz / minors, nyz / minors
        # The way to the patch's plane; and the normal, times how far it points up.
        tx, ty = nxx * mx + nxy * my + nxz * mz, nxy * mx + nyy * my + nyz * mz
        tz = nxz * mx + nyz * my + nzz * mz
        patch = patches[cloud, row]
        patch[0], patch[1] = math.sqrt(trace), math.sqrt(minors / trace)
        patch[2], patch[3] = math.sqrt(thinnest), math.sqrt(mx * mx + my * my + mz * mz)
        patch[4] = math.sqrt(max(tx * mx + ty * my + tz * mz, 0.0))
        patch[5], patch[6] = up * math.sqrt(zz / trace), up * nzz
        patch[7], patch[8] = up * mz, up * tz
        for slot in range(k):
            a, b, c = float(offsets[0, slot]), float(offsets[1, slot]), float(offsets[2, slot])
            rise = nxz * a + nyz * b + nzz * c
            off_plane = nxx * a * a + nyy * b * b + 2 * (nxy * a * b + nxz * a * c + nyz * b * c)
            along = (
                xx * a * a + yy * b * b + zz * c * c + 2 * (xy * a * b + xz * a * c + yz * b * c)
            )
            edge = edges[cloud, row, slot]
            edge[0] = offsets[3, slot]
            edge[1] = math.sqrt(real(max(off_plane + nzz * c * c, 0.0)))
            edge[2] = math.sqrt(real(max(along / trace, 0.0)))
            edge[3] = math.sqrt(real(a * a + b * b)) if upright else a * mx + b * my + c * mz
            edge[4] = c if upright else a * tx + b * ty + c * tz
            edge[5] = up * rise
