"""What every command that runs a network has: --device, and advice when memory runs out."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from cyclopts import Parameter

_HELP = "Such as cpu, cuda or cuda:1. By default a GPU that works, unless the job is small."
Device = Annotated[str | None, Parameter(help=_HELP)]


def with_device(command: Callable[..., None]) -> Callable[..., None]:
    """Add --device to a command. It then holds for every network that the command runs."""

    @wraps(command)
    def run(*arguments: Any, device: str | None = None, **options: Any) -> None:
        from ..inference.devices import advising_on_memory, using_device

        with using_device(device), advising_on_memory():
            command(*arguments, **options)

    signature = inspect.signature(command)
    added = inspect.Parameter(
        "device", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Device
    )
    parameters = sorted([*signature.parameters.values(), added], key=lambda each: each.kind)
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = command.__annotations__ | {"device": Device}
    return run
