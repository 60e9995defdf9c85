"""torch's own kernels on one device. `kind` is "cpu" only in tests of this code."""

from __future__ import annotations

import itertools
from typing import Any

import torch

from .protocol import Failed, Skipped, check, require_room

_HEAD_SIZES = (64, 128, 256)
_SEQUENCE = 256
_TOLERANCE = 0.05  # of the largest value; bfloat16 keeps three digits, and a fault keeps none
_NOT_OFFERED = ("No available kernel", "No viable backend", "No execution plans")


def require_close(found: Any, expected: Any, what: str, tolerance: float = _TOLERANCE) -> None:
    error = (found.float().cpu() - expected).abs().max().item()
    # The comparison is written this way round so that NaN fails it.
    if not error <= tolerance * expected.abs().max().item():
        raise Failed(f"{what} is wrong, by up to {error:.3g}")


def select(device: int, kind: str = "cuda") -> Any:
    """Make the device the current one, before anything else starts CUDA.

    Attention and some packages choose kernels for the current device, not for their tensors'.
    Without this they would also open device 0, which another check may be holding.
    """
    if kind != "cuda":
        return torch.device(kind)
    torch.cuda.set_device(device)
    if hasattr(torch.cuda, "mem_get_info"):  # older releases lack it
        require_room(torch.cuda.mem_get_info(device)[0])
    return torch.device(kind, device)


def _kernel(where: Any) -> str:
    values = torch.arange(4096.0).reshape(64, 64) % 7
    there = values.to(where)
    require_close(there + 1, values + 1, "an addition", tolerance=0)
    require_close(there @ there, values @ values, "a matrix product", tolerance=0.01)
    return "an addition and a matrix product gave the right output"


def _only(backend: str) -> Any:
    """Return a context in which attention may use this back end alone."""
    try:
        from torch.nn.attention import SDPBackend, sdpa_kernel
    except ImportError:  # before 2.3
        switches = {
            "flash": "enable_flash",
            "efficient": "enable_mem_efficient",
            "math": "enable_math",
        }
        if backend not in switches or not hasattr(
            torch.nn.functional, "scaled_dot_product_attention"
        ):
            raise Skipped(f"this torch has no {backend} attention") from None
        return torch.backends.cuda.sdp_kernel(**{s: b == backend for b, s in switches.items()})
    return sdpa_kernel(
        getattr(SDPBackend, "MATH" if backend == "math" else f"{backend.upper()}_ATTENTION")
    )


def _forward_and_backward(attend: Any, inputs: list[Any], weights: Any) -> list[Any]:
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    output = attend(*leaves)
    output.backward(weights.to(output))
    return [tensor.detach().cpu() for tensor in (output, *(leaf.grad for leaf in leaves))]


def _by_definition(query: Any, key: Any, value: Any) -> Any:
    return (query @ key.transpose(-1, -2) / query.shape[-1] ** 0.5).softmax(-1) @ value


def _attention(where: Any, backend: str) -> str:
    dtypes = [torch.float16, torch.bfloat16, torch.float32]
    if where.type == "cuda" and torch.cuda.get_device_capability(where)[0] < 8:
        dtypes.remove(torch.bfloat16)
    passed = 0
    for size, dtype in itertools.product(_HEAD_SIZES, dtypes):
        case = f"{backend} attention at head size {size} in {dtype}"
        *inputs, weights = (torch.randn(1, 2, _SEQUENCE, size).to(dtype).float() for _ in range(4))
        try:
            with _only(backend):
                attend = torch.nn.functional.scaled_dot_product_attention
                found = _forward_and_backward(attend, [t.to(where, dtype) for t in inputs], weights)
        except RuntimeError as error:
            if any(words in str(error) for words in _NOT_OFFERED):
                continue
            raise Failed(f"{case}: {error}", getattr(error, "error_code", None)) from error
        expected = _forward_and_backward(_by_definition, inputs, weights)
        for n, tensor in enumerate(found):
            require_close(tensor, expected[n], f"the {'gradient' if n else 'output'} of {case}")
        passed += 1
    if not passed:
        raise Skipped(f"torch offers no {backend} attention on this GPU")
    return f"{backend}: forward and backward in {passed} cases"


def main(device: int, name: str, kind: str = "cuda", **options: str) -> None:
    def run() -> str:
        torch.manual_seed(0)
        action: Any = {"torch-kernel": _kernel, "attention": _attention}[name]
        return str(action(select(device, kind), **options))

    check(name, run, device)
