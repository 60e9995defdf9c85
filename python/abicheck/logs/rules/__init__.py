"""What failures look like in logs, as data. `model.py` says how to write a rule."""

from abicheck.logs.rules import (
    bitsandbytes,
    building,
    caches,
    cuda_calls,
    distributed,
    driver,
    gpu,
    headers,
    installers,
    loading,
    not_abi,
    old_sources,
    packages,
    releases,
    rocm,
    system_libraries,
    triton,
    unnamed,
    windows,
    without_gpu,
)

# Where rules of one weight match the same text, the earlier wins. So particular ones come first.
_TABLES = (
    *(installers, system_libraries, loading, windows, without_gpu, packages, bitsandbytes),
    *(triton, rocm, old_sources, headers, building, caches, releases),
    *(gpu, driver, distributed, cuda_calls, not_abi, unnamed),
)
RULES = tuple(rule for table in _TABLES for rule in table.RULES)
