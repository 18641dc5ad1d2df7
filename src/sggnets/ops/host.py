"""Work that a GPU leaves to the CPU: loops over points, and long runs of tiny operators.

Reading from a GPU makes the host wait for all that it has queued. Writing to it need not.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """From the CPU, without waiting. CUDA has read pageable memory by the time that it returns."""
    return tensor.to(device, non_blocking=tensor.is_cpu)


def constant(values: Sequence[Any], like: Tensor) -> Tensor:
    """`like.new_tensor(values)`, which would wait."""
    return send(torch.tensor(values, dtype=like.dtype, device="cpu"), like.device)
