"""Eigenvectors of many symmetric 3 x 3 matrices. LAPACK is slow at that, and does not export."""

import torch
from torch import Tensor

from .dispatch import has_kernel
from .kernels import eigen as kernels
from .kernels.launch import launch
from .kernels.simd import LANES


def eigenvectors(matrices: Tensor) -> Tensor:
    """`[..., 3, 3]` -> the unit eigenvectors as columns, by falling eigenvalue, in float64."""
    flat = matrices.detach().double().reshape(-1, 3, 3)
    if has_kernel(flat):
        values, vectors = flat.new_empty(3, len(flat)), flat.new_empty(9, len(flat))
        items = -(-len(flat) // LANES)
        launch(kernels.diagonalise, flat.flatten(1).T, values, vectors, items=items, work=5000)
        values, vectors = values.T, vectors.T.unflatten(1, (3, 3))
    else:
        values, vectors = diagonalise_twin(flat)
    return vectors.gather(2, values.topk(3).indices[:, None].expand(-1, 3, -1)).view(matrices.shape)


def diagonalise_twin(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Jacobi's method: each turn clears one pair's entry, and then renames the axes."""
    pp, pq, pr, _, qq, qr, _, _, rr = matrices.flatten(1).split(1, dim=1)
    p, q, r = torch.eye(3, dtype=matrices.dtype, device=matrices.device)
    for _step in range(3 * kernels.SWEEPS):
        gap = qq - pp
        below = gap.abs() + (gap * gap + 4 * pq * pq).sqrt()
        tangent = 2 * pq.where(gap >= 0, -pq) / below.where(below > 0, 1)
        cosine = (1 + tangent * tangent).rsqrt()
        sine = tangent * cosine
        pp, qq, rr = qq + tangent * pq, rr, pp - tangent * pq
        pq, qr, pr = sine * pr + cosine * qr, cosine * pr - sine * qr, torch.zeros_like(pq)
        p, q, r = sine * p + cosine * q, r, cosine * p - sine * q
    return torch.cat([pp, qq, rr], dim=1), torch.stack([p, q, r], dim=2)
