"""A device that computes on the CPU, and counts what would cost time on a GPU.

A launch is an operator that is neither a view nor an allocation. A wait is what CUDA synchronises
for: reading values, a result whose size depends on them, or a blocking copy in either direction.
"""

from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

aten = torch.ops.aten
DEVICE = torch.device("meta")  # The only other device that every build of PyTorch has.
_COPIES = {aten._to_copy, aten.copy_}
_FREE = {aten.empty, aten.empty_like, aten.new_empty, aten.empty_strided, aten._unsafe_view}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_READING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class OnDevice(torch.Tensor):
    is_meta = False
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        with torch.inference_mode(held.is_inference()):
            self = cls._make_wrapper_subclass(
                cls,
                held.shape,
                held.stride(),
                held.storage_offset(),
                dtype=held.dtype,
                device=DEVICE,
            )
        self.held = held
        return self

    @classmethod
    def __torch_dispatch__(cls, *_):
        raise RuntimeError("the simulation has ended")

    def __deepcopy__(self, _):
        return self.clone()

    def tolist(self):
        return self.cpu().tolist()


class _Constants(TorchFunctionMode):
    """These copy their values to the device out of a dispatch mode's sight."""

    def __torch_function__(self, function, _, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.new_tensor and isinstance(args[0], OnDevice):
            return torch.tensor(args[1], dtype=kwargs.get("dtype", args[0].dtype)).to(DEVICE)
        if function is torch.tensor and kwargs.get("device") == DEVICE:
            return torch.tensor(*args, **kwargs | {"device": "cpu"}).to(DEVICE)
        return function(*args, **kwargs)


class Counts(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.launches, self.waits = Counter(), Counter()

    def clear(self):
        self.launches.clear()
        self.waits.clear()

    def __torch_dispatch__(self, function, _, args=(), kwargs=None):
        kwargs, operator = kwargs or {}, function.overloadpacket
        leaves = tree_leaves((args, kwargs))
        tensors = [each for each in leaves if isinstance(each, torch.Tensor)]
        there = [isinstance(each, OnDevice) for each in tensors]
        target = next((each for each in leaves if isinstance(each, torch.device)), None)
        if not any(there) and target != DEVICE:
            return function(*args, **kwargs)
        with self:  # Inference mode hands over composite operators whole.
            if (parts := function.decompose(*args, **kwargs)) is not NotImplemented:
                return parts

        from_host = any(each.ndim and not isinstance(each, OnDevice) for each in tensors)
        if operator in _COPIES:
            non_blocking = kwargs.get("non_blocking") or args[2:] == (True,)
            crosses = not all(there) or target not in (None, DEVICE)
            waits = crosses and not non_blocking
        elif operator in _INDEXING:
            waits = from_host or any(i is not None and i.dtype == torch.bool for i in args[1])
        else:
            assert not (from_host and any(there)), f"{function} has tensors on two devices"
            waits = bool(_READING & set(function.tags))
        if waits:
            self.waits[str(operator)] += 1
        if not function.is_view and operator not in _FREE:
            self.launches[str(operator)] += 1

        def on_host(value):
            if isinstance(value, torch.device):
                return torch.device("cpu")
            return value.held if isinstance(value, OnDevice) else value

        out = function(*tree_map(on_host, args), **tree_map(on_host, kwargs))
        if target not in (None, DEVICE) or (operator is aten.copy_ and not there[0]):
            return out
        out = tree_map_only(torch.Tensor, OnDevice, out)
        return out if out is None else return_and_correct_aliasing(function, args, kwargs, out)


@contextmanager
def simulated_gpu():
    """Inside this block, `DEVICE` holds values. Autocast and fused Adam are told to accept it."""
    autocast, is_enabled = torch.autocast, torch.is_autocast_enabled
    patches = {
        "torch.autocast": lambda _, *args, **options: autocast("cpu", enabled=False),
        "torch.is_autocast_enabled": lambda _: is_enabled("cpu"),
        "torch.optim.adam._device_dtype_check_for_fused": lambda _: None,
    }
    with ExitStack() as stack:
        for name, replacement in patches.items():
            stack.enter_context(mock.patch(name, replacement))
        stack.enter_context(_Constants())
        yield stack.enter_context(Counts())
