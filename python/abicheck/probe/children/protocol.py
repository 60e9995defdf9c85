"""How a child tells its parent what it did: a line for each event, which system/child.py reads.

A check is announced before it starts, so that the parent knows which one crashed or hung.
"""

from __future__ import annotations

from typing import Callable

# With less free memory than this, cuBLAS, cuDNN and NCCL fail in ways that do not name the cause,
# and the probe could take the last of it from the job that is using the GPU.
_LEAST_FREE_BYTES = 1 << 30


class Skipped(Exception):
    """The check does not apply here."""


class InUse(Skipped):
    """Another job has the GPU."""


class Failed(Exception):
    def __init__(self, detail: str, cuda_error: int | None = None) -> None:
        super().__init__(detail)
        self.cuda_error = cuda_error


def require_room(free_bytes: int) -> None:
    if free_bytes < _LEAST_FREE_BYTES:
        raise InUse(f"the GPU's memory is in use: only {free_bytes >> 20} MiB are free")


def emit(**event: object) -> None:
    print(f"abicheck-says {event!a}\n", end="", flush=True)


def tell(**facts: object) -> None:
    """Send facts about this process, for the parent's diagnoses and for comparing ranks."""
    emit(facts=facts)


def check(name: str, action: Callable[[], str], device: int | None = None) -> bool:
    """Run one check, which returns what it verified. True if it passed."""
    emit(name=name, device=device, result="started")
    try:
        emit(name=name, device=device, result="passed", detail=action())
    except Skipped as why:
        in_use = isinstance(why, InUse)
        emit(name=name, device=device, result="skipped", detail=str(why), in_use=in_use)
    except Exception as error:  # noqa: BLE001 - any exception is this check's answer
        detail = str(error) if isinstance(error, Failed) else f"{type(error).__name__}: {error}"
        number = getattr(error, "cuda_error", None) or getattr(error, "error_code", None)
        number = int(number) if isinstance(number, int) else None
        emit(name=name, device=device, result="failed", detail=detail[:2000], cuda_error=number)
    else:
        return True
    return False
