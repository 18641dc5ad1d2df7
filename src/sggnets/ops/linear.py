"""A linear map through oneDNN, whose float32 product is twice as fast as MKL's on AMD."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ._common import has_kernel

_HAS_ONEDNN = (
    torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()
)
# Below this many multiplications, oneDNN's set-up costs more than it saves.
_FEW = 2**21


def linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, onto: Tensor | None = None
) -> Tensor:
    """`F.linear`, added to `onto` if that is given. The fast path is for float32."""
    if not (
        _HAS_ONEDNN
        and has_kernel(x)
        and x.dtype == weight.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and x.numel() * weight.shape[0] > _FEW
    ):
        return linear_twin(x, weight, bias, onto)
    if torch.is_grad_enabled():  # Only as a convolution does oneDNN's product have a gradient.
        image = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
        mapped = F.conv2d(image, weight[..., None, None], bias)
        out = mapped.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)
        return out if onto is None else out + onto
    out = torch.ops.mkldnn._linear_pointwise(x, weight.contiguous(), bias, "none", [], "")
    return out if onto is None else out.add_(onto)


def linear_twin(x: Tensor, weight: Tensor, bias: Tensor | None, onto: Tensor | None) -> Tensor:
    if onto is None:
        return F.linear(x, weight, bias)
    out = torch.addmm(onto.flatten(0, -2), x.flatten(0, -2), weight.T).view(onto.shape)
    return out if bias is None else out + bias
