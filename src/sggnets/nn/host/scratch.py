"""Running a network without leaving a mark on it, or on the random generators."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from threading import RLock
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .nested import tensors

# The generators are global, so two threads must not save and restore them across each other.
_GENERATORS = RLock()


def scratch_copy(network: nn.Module) -> nn.Module:
    """A copy with its own modes, buffers and gradients, whose weights take no new memory."""
    copies: dict[int, Any] = {
        id(weight): nn.Parameter(weight.detach(), weight.requires_grad)
        for weight in network.parameters()
        if type(weight) is nn.Parameter and not weight.is_inference()
    }
    attributes = [value for module in network.modules() for value in vars(module).values()]
    for tensor in tensors(attributes).values():
        if not tensor.is_leaf:  # `deepcopy` refuses these, and pruning leaves them.
            copies[id(tensor)] = tensor.detach().clone()
    for value in attributes:
        if not isinstance(value, (Tensor, dict, set, bool, int, str)) and not callable(value):
            try:
                deepcopy(value, copies)
            except TypeError:  # A lock or a file is shared.
                copies[id(value)] = value
    return deepcopy(network, copies)


@contextmanager
def keeping_generators(device: torch.device) -> Iterator[None]:
    """Afterwards, the generators of PyTorch, NumPy and Python are as they were before."""
    accelerators = [] if device.type == "cpu" else [device]
    with _GENERATORS, torch.random.fork_rng(accelerators, device_type=device.type):
        of_numpy, of_python = np.random.get_state(), random.getstate()
        try:
            yield
        finally:
            np.random.set_state(of_numpy)
            random.setstate(of_python)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Whatever a network draws at random in here is the same for the same seed."""
    with keeping_generators(device):
        torch.default_generator.manual_seed(seed)
        if device.type != "cpu":
            state = torch.Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        np.random.seed(seed % 2**32)
        random.seed(seed)
        yield
