"""Copies between GPUs. One process makes them all, since it has to open every GPU."""

from __future__ import annotations

import functools

import torch

from .protocol import check
from .torch_device import require_close, select


def _copy_from(source: int, peers: list[int]) -> str:
    where = select(source)
    for other in peers:
        if other != source:
            values = torch.rand(1 << 18)
            copy = values.to(where).to(torch.device("cuda", other))
            require_close(copy, values, f"the copy on device {other}", tolerance=0)
    return f"among {len(peers)} GPUs, intact"


def main(device: int, peers: list[int]) -> None:
    """Copy from `device` and from each later peer, until a failure that may have poisoned CUDA."""
    for source in peers[peers.index(device) :]:
        if not check("peer-copy", functools.partial(_copy_from, source, peers), source):
            return
