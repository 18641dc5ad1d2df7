"""A linear map, alone or with its norm and activation. PyTorch's own is at half speed on AMD."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .dispatch import has_kernel
from .kernels import linear as kernels
from .kernels.launch import launch
from .kernels.product import ROWS
from .norm_pool import norm_pool, running_statistics

_HAS_AVX = "AVX" in torch.backends.cpu.get_cpu_capability()
# Below this many multiplications, oneDNN's set-up costs more than it saves.
_FEW = 2**21
_ABSENT = np.empty(0, np.float32)


def _is_plain_float32(x: Tensor, weight: Tensor) -> bool:
    return (
        _HAS_AVX
        and has_kernel(x)
        and x.dtype == weight.dtype == torch.float32
        and x.shape[-1:] == weight.shape[1:]
        and x.numel() >= ROWS * x.shape[-1] > 0
        and not torch.is_autocast_enabled("cpu")
    )


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, onto: Tensor | None = None
) -> Tensor:
    """`F.linear`, added to `onto` if that is given. The fast paths are for float32."""
    if not _is_plain_float32(x, weight):
        return linear_twin(x, weight, bias, onto)
    if not torch.is_grad_enabled():
        out = _infer(x, weight, bias, None, 1.0)
    elif x.numel() * len(weight) > _FEW:  # Only as a convolution has oneDNN's product a gradient.
        image = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
        mapped = F.conv2d(image, weight[..., None, None], bias)
        out = mapped.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)
    else:
        out = F.linear(x, weight, bias)
    return out if onto is None else out + onto


def linear_twin(x: Tensor, weight: Tensor, bias: Tensor | None, onto: Tensor | None) -> Tensor:
    if onto is None:
        return F.linear(x, weight, bias)
    out = torch.addmm(onto.flatten(0, -2), x.flatten(0, -2), weight.T).view(onto.shape)
    return out if bias is None else out + bias


def dense(
    x: Tensor, weight: Tensor, bias: Tensor | None, norm: nn.BatchNorm1d, slope: float = 0.0
) -> Tensor:
    """`leaky_relu(norm(linear(x)), slope)`, in one pass in inference."""
    if norm.training or torch.is_grad_enabled() or not _is_plain_float32(x, weight):
        return norm_pool(linear(x, weight, bias), norm, slope, pool=False)[0]
    return _infer(x, weight, bias, norm, float(slope))


def _infer(
    x: Tensor, weight: Tensor, bias: Tensor | None, norm: nn.BatchNorm1d | None, slope: float
) -> Tensor:
    (width, depth), rows = weight.shape, x.numel() // x.shape[-1]
    vectors = [bias, *([norm.weight, norm.bias, *running_statistics(norm)] if norm else [None] * 4)]
    if any(each is not None and each.shape != (width,) for each in vectors):
        raise ValueError(f"expected a bias and a norm of {width} channels")
    out = x.new_empty(*x.shape[:-1], width)
    filled = (_ABSENT if each is None else each for each in vectors)
    arguments = (
        x.reshape(rows, depth),
        weight,
        *filled,
        norm.eps if norm else 0.0,
        slope,
        out.view(-1),
    )
    items = -(-rows // kernels.BAND) * -(-width // kernels.PANEL)
    launch(kernels.dense, *arguments, items=items, work=rows * depth * width // (4 * items))
    return out
