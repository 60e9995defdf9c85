"""The GPUs that a probe sees: which of them this rank checks, and which are someone else's."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from abicheck.probe.child import Result

_OUT_OF_MEMORY, _UNAVAILABLE = 2, 46  # CUDA's error numbers
# Most libraries quote the error of CUDA or HIP. cuBLAS and cuDNN have statuses of their own.
_SAYS_OUT_OF_MEMORY = r"out of memory|OutOfMemory|_STATUS_(\w+_)?ALLOC(ATION)?_FAILED"

# Adds to a counter that the ranks of one machine share, and returns its new value.
Tally = Callable[[str, int], int]


class Device(NamedTuple):
    """A GPU as CUDA itself counts it. NVML's count and order can be different."""

    name: str
    identity: str  # the same in every process that sees this GPU, whatever its number there
    architecture: str = ""  # "sm_90"; empty on ROCm
    is_mig: bool = False
    is_exclusive: bool = False  # only one process at a time can open it


def skipped_if_busy(result: Result, devices: Sequence[Device]) -> Result:
    """Turn a failure into a skipped check, if it shows only that another job has the GPU."""
    if result.result != "failed" or result.device is None:
        return result
    opened = devices if result.name == "peer-copy" else [devices[result.device]]
    is_refused = result.cuda_error == _UNAVAILABLE or "busy or unavailable" in result.detail
    if result.cuda_error == _OUT_OF_MEMORY or re.search(_SAYS_OUT_OF_MEMORY, result.detail):
        why = "the GPU's memory is in use"
    elif is_refused and any(device.is_exclusive for device in opened):
        # In the default mode, the same error means that the GPU needs a reset.
        why = "another process holds the GPU, which is in exclusive-process mode"
    else:
        return result
    return Result(result.name, "skipped", why, result.device, in_use=True)


class Claims:
    """Gives each GPU to one rank only, since in exclusive-process mode a second is refused.

    Ranks claim GPUs by identity. A launcher's variables do not always say how many ranks a machine
    has, nor whether each of them sees all of its GPUs or only one.
    """

    def __init__(self, devices: Sequence[Device], tally: Tally | None) -> None:
        self._devices = devices
        self._counters: Counter[str] = Counter()
        self._tally = tally or self._tally_alone

    def take_one(self, preferred: int) -> list[int]:
        """Claim the preferred GPU or the next free one. Return [] if other ranks have them all."""
        count = len(self._devices)
        candidates = ((preferred + step) % count for step in range(count))
        return next(([number] for number in candidates if self._take(number)), [])

    def take_the_rest(self) -> list[int]:
        return [number for number in range(len(self._devices)) if self._take(number)]

    def mark_working(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            self._tally(f"sound/{self._devices[number].identity}", 1)

    def take_the_peers(self) -> list[int] | None:
        """Return the GPUs that a rank found working, or None if another rank does the copies."""
        identities = [device.identity for device in self._devices]
        if self._tally(f"peers/{sorted(identities)}", 1) > 1:
            return None
        return [n for n, identity in enumerate(identities) if self._tally(f"sound/{identity}", 0)]

    def _take(self, number: int) -> bool:
        return self._tally(f"taken/{self._devices[number].identity}", 1) == 1

    def _tally_alone(self, key: str, amount: int) -> int:
        self._counters[key] += amount
        return self._counters[key]
