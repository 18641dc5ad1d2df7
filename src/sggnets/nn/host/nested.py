"""Tensors inside tuples, lists, dicts, dataclasses and PyG's `Data`."""

from copy import copy
from dataclasses import is_dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

Path = tuple[Any, ...]


def children(value: Any) -> dict[Any, Any]:
    if value is None or isinstance(value, (Tensor, nn.Module, type, str, int, float)):
        return {}
    if isinstance(value, (tuple, list)):
        return dict(enumerate(value))
    if hasattr(value, "keys"):
        keys = value.keys()  # Iterating over a `Data` itself gives pairs.
        return {key: value[key] for key in keys}
    if is_dataclass(value) or isinstance(value, SimpleNamespace) or hasattr(value, "pos"):
        return dict(getattr(value, "__dict__", {}))
    return {}


def tensors(value: Any) -> dict[Path, Tensor]:
    if isinstance(value, Tensor):
        return {(): value} if value.layout == torch.strided else {}  # Sparse ones are graphs.
    return {
        (key, *path): tensor
        for key, child in children(value).items()
        for path, tensor in tensors(child).items()
    }


def float_tensors(value: Any) -> dict[Path, Tensor]:
    return {path: each for path, each in tensors(value).items() if each.is_floating_point()}


def replaced(value: Any, changes: dict[Path, Tensor]) -> Any:
    """`value` with other tensors at some paths. The containers on the way there are copies."""
    for path, tensor in changes.items():
        value = _with(value, path, tensor)
    return value


def _with(value: Any, path: Path, tensor: Tensor) -> Any:
    if not path:
        return tensor
    key, items = path[0], children(value)
    items[key] = _with(items[key], path[1:], tensor)
    if isinstance(value, (tuple, list)):
        is_named = hasattr(value, "_fields")
        return type(value)(*items.values()) if is_named else type(value)(list(items.values()))
    if type(value) is dict:
        return items
    value = copy(value)
    if hasattr(value, "keys"):
        value[key] = items[key]
    else:
        vars(value)[key] = items[key]
    return value


def subscripts(path: Path) -> str:
    return "".join(f"[{key!r}]" for key in path)
