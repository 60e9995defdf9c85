"""The probe extension's checks on one GPU. A failure can poison the context, so one runs."""

from __future__ import annotations

from typing import Any

import torch

from .host import load
from .protocol import Failed, Skipped, check

_COUNT = 10_007  # no multiple of a block
_REFUSALS = (1, 9)  # invalid value, invalid configuration


def main(path: str, device: int, name: str) -> None:
    check(name, lambda: _run(load(path), device, name), device)


def _run(extension: Any, device: int, name: str) -> str:
    action = {"kernel-launch": _kernel, "launch-limits": _limits, "memcpy-arguments": _copies}[name]
    if not hasattr(extension, "launch"):
        raise Skipped("the extension was built without CUDA")
    try:
        extension.select(device)  # ahead of torch, whose errors may carry no number
        return action(extension, device)
    except extension.GpuError as error:
        detail, number = error.args
        raise Failed(detail, number or None) from error


def _launch(extension: Any, device: int, threads: int, shared: int) -> None:
    """Run a kernel and check its results. No kernel of torch's runs, so none can take the blame."""
    values = torch.arange(_COUNT, dtype=torch.int32)
    wanted = 3 * values + 1
    data = values.to(f"cuda:{device}")
    stream = torch.cuda.current_stream(device).cuda_stream
    extension.launch(data.data_ptr(), _COUNT, stream, threads, shared)
    wrong = int((data.cpu() != wanted).sum())
    if wrong:
        raise Failed(f"a kernel reported success, but {wrong} of its {_COUNT} results are wrong")


def _kernel(extension: Any, device: int) -> str:
    _launch(extension, device, 256, 1024)
    return f"a kernel ran on torch's stream and tensor, and its {_COUNT} results are right"


def _require_refusal(extension: Any, device: int, threads: int, shared: int) -> None:
    try:
        _launch(extension, device, threads, shared)
    except extension.GpuError as error:
        if error.args[1] not in _REFUSALS:
            raise
    else:
        raise Failed(f"{threads} threads with {shared} shared bytes are over the limit, yet ran")


def _limits(extension: Any, device: int) -> str:
    threads, shared, opt_in = extension.limits(device)
    _launch(extension, device, threads, shared)
    _require_refusal(extension, device, threads + 1, shared)
    if opt_in > shared:
        extension.allow_shared(opt_in)
        _launch(extension, device, threads, opt_in)
    most = max(shared, opt_in)
    _require_refusal(extension, device, threads, most + 1024)
    return f"blocks of {threads} threads and {most} shared bytes run, and larger ones are refused"


def _copies(extension: Any, device: int) -> str:
    return str(extension.check_copies(device))
