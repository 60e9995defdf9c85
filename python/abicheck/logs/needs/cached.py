"""Advice for a library in Triton's or Inductor's cache, which no install cures."""

import re
from dataclasses import replace

from abicheck.findings import Finding
from abicheck.findings.actions import Rebuild, Remedy
from abicheck.logs.incident import Incident

_IN_A_CACHE = r"[/\\](?:\.triton|triton_cache|torchinductor_[^/\\]*|inductor_cache)[/\\]"
_LOAD_FAILURES = ("cxx-runtime", "driver", "glibc", "missing-symbol", "python-abi")
# Windows names only the module. Triton's `cuda_utils` loads first, and with it all that this needs.
_ON_WINDOWS = "while importing __triton_launcher"


def in_a_cache(incident: Incident, otherwise: Finding) -> Finding | None:
    """Blame the cache for a file in it. `otherwise` is the answer for an installed file."""
    is_cached = re.search(_IN_A_CACHE, incident.file) and otherwise.family in _LOAD_FAILURES
    if not (is_cached or (otherwise.family == "windows-dll" and _ON_WINDOWS in incident.line)):
        return None
    if otherwise.family == "cxx-runtime":  # The same compiler would build the same file again.
        again = Remedy("have that cached library built again so that it loads", (Rebuild(),))
        return replace(otherwise, advice=(again, *otherwise.advice))
    message = (
        "a library in Triton's or Inductor's cache does not load: it was built on another machine, "
        "or by another Python, compiler or release"
    )
    again = Remedy(
        "set that entry aside, so that it is built again. By hand, delete its folder in "
        ".triton/cache, or in torchinductor_USER in the temporary folder",
        (Rebuild(),),
    )
    code = otherwise.code if otherwise.family in ("glibc", "python-abi") else "jit-cache/stale"
    return replace(otherwise, code=code, message=message, advice=(again,), confidence="likely")
