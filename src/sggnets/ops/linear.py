"""A linear map, alone or with its norm and activation. PyTorch's own uses no AVX-512 on AMD."""

import math
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .checks import check_operand, check_rows, check_slope
from .dispatch import has_kernel
from .kernels import linear as kernels
from .kernels.launch import as_array, launch
from .kernels.product import ROWS
from .modules import NormVectors, norm_vectors
from .norm_pool import norm_pool

_HAS_AVX = "AVX" in torch.backends.cpu.get_cpu_capability()
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
# Below this many multiplications, oneDNN's set-up costs more than it saves.
_FEW = 2**21
_ABSENT = np.empty(0, np.float32)


def _check_map(x: Tensor, weight: Tensor, bias: Tensor | None) -> None:
    check_rows("x", x)
    check_operand("weight", weight, ("C", x.shape[-1]), x)
    if bias is not None:
        check_operand("bias", bias, (weight.shape[0],), x)


def _is_plain_float32(x: Tensor, weight: Tensor) -> bool:
    return (
        _HAS_AVX
        and has_kernel(x)
        and x.dtype == weight.dtype == torch.float32
        and x.numel() >= ROWS * x.shape[-1] > 0
        and not torch.is_autocast_enabled("cpu")
    )


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, onto: Tensor | None = None
) -> Tensor:
    """`F.linear`, added to `onto` if that is given. The fast paths are for float32."""
    _check_map(x, weight, bias)
    if onto is not None:
        check_operand("onto", onto, (*x.shape[:-1], weight.shape[0]), x)
    return _linear(x, weight, bias, onto)


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None, onto: Tensor | None) -> Tensor:
    if not _is_plain_float32(x, weight):
        return linear_twin(x, weight, bias, onto)
    if not torch.is_grad_enabled():
        out = _infer(x, weight, bias, None, 0.0, 1.0)
    elif _HAS_AVX512 and x.numel() * len(weight) > _FEW:
        # Only as a convolution has oneDNN's product a gradient; on one thread, only for 16 images.
        count = math.gcd(x.numel() // x.shape[-1], 16)
        images = x.reshape(count, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
        mapped = F.conv2d(images, weight[..., None, None], bias)
        out = mapped.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)
    else:
        out = F.linear(x, weight, bias)
    return out if onto is None else out + onto


def linear_twin(x: Tensor, weight: Tensor, bias: Tensor | None, onto: Tensor | None) -> Tensor:
    if onto is None:
        return F.linear(x, weight, bias)
    if x.ndim == 1:
        return onto + F.linear(x, weight, bias)
    out = torch.addmm(onto.flatten(0, -2), x.flatten(0, -2), weight.T).view(onto.shape)
    return out if bias is None else out + bias


def dense(
    x: Tensor, weight: Tensor, bias: Tensor | None, norm: nn.Module, slope: float = 0.0
) -> Tensor:
    """`leaky_relu(norm(linear(x)), slope)`, in one pass in inference. See `norm_pool`."""
    _check_map(x, weight, bias)
    if _is_plain_float32(x, weight) and not torch.is_grad_enabled():
        check_slope(slope)
        vectors = norm_vectors(norm, weight.shape[0], x)
        if vectors is not None and not norm.training:
            return _infer(x, weight, bias, vectors, cast(float, norm.eps), float(slope))
    return norm_pool(_linear(x, weight, bias, None), norm, slope, pool=False)[0]


def _infer(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    norm: NormVectors | None,
    epsilon: float,
    slope: float,
) -> Tensor:
    (width, depth), rows = weight.shape, x.numel() // x.shape[-1]
    out = x.new_empty(*x.shape[:-1], width)
    vectors = _ABSENT if bias is None else bias, *(norm or [_ABSENT] * 4)
    # NumPy reshapes several times faster, which shows on a single cloud.
    table, flat = as_array(x).reshape(rows, depth), as_array(out).reshape(-1)
    arguments = table, weight, *vectors, epsilon, slope, flat
    items = -(-rows // kernels.BAND) * -(-width // kernels.PANEL)
    launch(kernels.dense, *arguments, items=items, work=rows * depth * width // (4 * items))
    return out
