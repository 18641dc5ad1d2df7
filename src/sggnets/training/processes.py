"""One process, or the several that torchrun starts. Nothing is left behind in the caller's."""

import gc
import importlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from itertools import count
from typing import Any, NamedTuple, cast

import torch
import torch.distributed as dist
from torch import Tensor, nn

from ..inference.devices import CPU, Device, choose_device, is_automatic

_groups_made = count()


class Processes(NamedTuple):
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def wait(self) -> None:
        if self.size > 1:
            dist.barrier()

    @contextmanager
    def first_on_each_machine(self) -> Iterator[None]:
        """The others run the block afterwards, and so find the cache filled."""
        follows = int(os.environ.get("LOCAL_RANK", self.rank)) > 0
        if follows:
            self.wait()
        yield
        if not follows:
            self.wait()

    def add_up(self, tensor: Tensor) -> Tensor:
        """The sum over the processes, on the tensor's own device."""
        if self.size == 1:
            return tensor
        total = tensor.to(self.device, copy=True)
        dist.all_reduce(total)
        return total.to(tensor.device)

    def gather(self, value: Any) -> list[Any]:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def share_buffers(self, model: nn.Module) -> None:
        """Give every process the first one's."""
        for buffer in model.buffers() if self.size > 1 else ():
            dist.broadcast(buffer, 0)

    def keeping_gradients(self, network: nn.Module) -> AbstractContextManager[None]:
        """A pass inside this block shares none. `network` is what `parallel` gave."""
        parallel = isinstance(network, nn.parallel.DistributedDataParallel)
        return cast(Any, network).no_sync() if parallel else nullcontext()

    def parallel(self, model: nn.Module, *, may_skip_parameters: bool) -> nn.Module:
        if self.size == 1:
            return model
        return nn.parallel.DistributedDataParallel(
            model,
            device_ids=[self.device] if self.device.type == "cuda" else None,
            find_unused_parameters=may_skip_parameters,
        )


@cache
def _rendezvous() -> tuple[Any, int, int]:
    return next(dist.rendezvous("env://"))  # type: ignore[attr-defined]


def _own_device(asked: Device, start_on_cpu: bool) -> torch.device:
    if is_automatic(asked):
        if dist.is_initialized() or int(os.environ.get("WORLD_SIZE", 1)) > 1:
            # One process must not fall back to the CPU while the others wait on their GPUs.
            asked = "cuda" if torch.cuda.is_available() else CPU
        elif start_on_cpu:
            return CPU
    local_rank = os.environ.get("LOCAL_RANK")
    return choose_device(asked, None if local_rank is None else int(local_rank))


@contextmanager
def join_processes(asked: Device = None, *, start_on_cpu: bool = False) -> Iterator[Processes]:
    """In the caller's process group if there is one; else, under torchrun, in one of our own.

    Args:
        start_on_cpu: A single process that was given no device leaves the GPU alone for now.
    """
    device = _own_device(asked, start_on_cpu)
    with ExitStack() as stack:
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        if not dist.is_initialized() and int(os.environ.get("WORLD_SIZE", 1)) > 1:
            # Imported any later, its default arguments would keep the group alive for ever.
            importlib.import_module("torch.distributed.nn")
            store, rank, size = _rendezvous()
            # The store outlives a group, and the next must not find this one's addresses in it.
            prefix = f"sggnets/{next(_groups_made)}"
            store = dist.PrefixStore(prefix, store)  # type: ignore[attr-defined]
            backend = "nccl" if device.type == "cuda" else "gloo"
            dist.init_process_group(backend, store=store, rank=rank, world_size=size)
            stack.callback(_leave_group)
        if dist.is_initialized():
            yield Processes(device, dist.get_rank(), dist.get_world_size())
        else:
            yield Processes(device)


def _leave_group() -> None:
    """A thread of the group that frees a tensor while Python shuts down aborts the process."""
    gc.collect()
    dist.destroy_process_group()
