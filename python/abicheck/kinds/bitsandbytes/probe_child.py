"""The check that `abicheck probe` runs on each GPU: a 4-bit round trip and an optimizer step.

This file runs in the interpreter under test, so it must work on Python 3.8 without abicheck.
`abicheck_children` is the name that probe/children/ has there. `kind` is "cpu" only in tests.
"""

from __future__ import annotations

from typing import Any

from abicheck_children.protocol import Failed, Skipped, check
from abicheck_children.torch_device import require_close, select

_SHAPE = (512, 512)  # an optimizer pages the state only of 100,000 elements or more
_NF4_TOLERANCE = 0.16  # half the widest gap between two of its 16 levels
_RATE = 0.1


def _round_trip(torch: Any, functional: Any, where: Any) -> None:
    values = torch.randn(*_SHAPE).half()
    packed, state = functional.quantize_4bit(values.to(where), quant_type="nf4")
    back = functional.dequantize_4bit(packed, state, quant_type="nf4")
    require_close(back, values.float(), "a 4-bit round trip", _NF4_TOLERANCE)


def _paged_step(torch: Any, optim: Any, where: Any) -> None:
    weights = torch.nn.Parameter(torch.zeros(*_SHAPE, device=where))
    gradient = torch.randn(*_SHAPE).sign()
    weights.grad = gradient.to(where)
    optimizer = optim.PagedAdamW32bit([weights], lr=_RATE, weight_decay=0)
    optimizer.step()
    # Adam's first step is the learning rate, against the gradient's sign.
    require_close(weights.detach(), -_RATE * gradient, "a paged optimizer's step", 0.01)


def main(device: int, kind: str = "cuda") -> None:
    def run() -> str:
        import torch

        # Select the GPU first, because importing bitsandbytes looks at the current device.
        where = select(device, kind)

        import bitsandbytes

        if not hasattr(bitsandbytes.functional, "quantize_4bit"):
            raise Skipped("this bitsandbytes is older than 0.39, and has no 4-bit functions")
        torch.manual_seed(0)
        try:
            _round_trip(torch, bitsandbytes.functional, where)
            _paged_step(torch, bitsandbytes.optim, where)
        except RuntimeError as error:  # its messages open with blank lines and banners
            raise Failed(
                " ".join(str(error).split()), getattr(error, "error_code", None)
            ) from error
        return "a 4-bit round trip and a paged optimizer step gave the right output"

    check("bitsandbytes", run, device)
