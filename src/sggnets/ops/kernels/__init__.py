"""Numba kernels. Each is serial and works on items `start` to `stop`: see `launch`."""
