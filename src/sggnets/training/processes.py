"""One process, or the several that torchrun starts. Nothing is left behind in the caller's."""

import gc
import importlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn

from ..inference.devices import default_device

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


@contextmanager
def join_processes() -> Iterator[Processes]:
    """In the caller's process group if there is one; else, under torchrun, in one of our own."""
    device = default_device()
    with ExitStack() as stack:
        if device.type == "cuda":
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", device.index)))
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
