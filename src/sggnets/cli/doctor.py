"""`sgg doctor`."""

import sys
from dataclasses import asdict

from ..io.progress import printable
from . import report
from .process import PREDICTION_BLOCK, prepare_process


def _milliseconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{1000 * seconds:.2f}"


def doctor(*, device: str | None = None, json: bool = False) -> None:
    """Report the hardware, and check and time each kernel on it. A GPU that passes gets Triton.

    Args:
        device: Check only this one, such as cpu or cuda:1.
        json: Print JSON.
    """
    from ..inference.diagnosis import describe_install, diagnose

    prepare_process(PREDICTION_BLOCK)
    install, devices = describe_install(), list(diagnose(device))
    if json:
        records = [
            asdict(each) | {"trials": [trial._asdict() for trial in each.trials]}
            for each in devices
        ]
        report.print_json({"install": install, "devices": records})
    else:
        print(*(printable(f"{name}: {value}") for name, value in install.items()), sep="\n")
        for each in devices:
            print(
                "", printable(f"{each.device}: {each.hardware}"), f"In use: {each.path}", sep="\n"
            )
            rows = [
                [name, _milliseconds(seconds), _milliseconds(twin_seconds), fault or "agrees"]
                for name, fault, seconds, twin_seconds in each.trials
            ]
            if rows:
                report.print_table([["operator", "kernel, ms", "twin, ms", "check"], *rows], (1, 2))
    if any(trial.fault for each in devices for trial in each.trials):
        sys.exit(1)
