"""Starts a Triton kernel."""

from typing import Any

import torch
from torch import Tensor


def launch(kernel: Any, programs: int, *arguments: Any, **constants: Any) -> None:
    """On the first argument's device. Outputs must be contiguous; inputs are made so."""
    arguments = tuple(each.contiguous() if isinstance(each, Tensor) else each for each in arguments)
    with torch.cuda.device_of(arguments[0]):
        # Fused multiply-adds round differently from the twins, and would break ties differently.
        kernel[(programs,)](*arguments, **constants, enable_fp_fusion=False)
