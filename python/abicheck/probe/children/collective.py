"""One member of an all-reduce: over NCCL on a device, or over gloo on the host."""

from __future__ import annotations

from typing import Any

import torch
import torch.distributed as dist

from .protocol import Failed, Skipped, check

_ELEMENTS = 1 << 20  # large enough for NCCL to choose NVLS where it can


def _all_reduce(rank: int, size: int, device: int | None, meeting: dict[str, Any]) -> str:
    backend = "gloo" if device is None else "nccl"
    if not dist.is_available() or not getattr(dist, f"is_{backend}_available")():
        raise Skipped(f"this torch has no {backend}")
    if "file" in meeting:
        store = dist.FileStore(meeting["file"], size)
    else:
        store = dist.PrefixStore(meeting["prefix"], dist.TCPStore(meeting["host"], meeting["port"]))
    if device is not None:
        torch.cuda.set_device(device)
    dist.init_process_group(backend, store=store, rank=rank, world_size=size)
    values = torch.full((_ELEMENTS,), rank + 1.0, device="cpu" if device is None else "cuda")
    dist.all_reduce(values)
    if not bool((values.cpu() == size * (size + 1) / 2).all()):
        raise Failed("the sum is wrong")
    dist.all_reduce(values[:1])  # so that no member leaves while another still receives
    values.cpu()
    return f"the right sum over {backend}, among {size}"


def main(name: str, rank: int, size: int, device: int | None, meeting: dict[str, Any]) -> None:
    check(name, lambda: _all_reduce(rank, size, device, meeting), device)
