"""Evidence to findings. One file per family; `catalogue` puts them in order.

A healthy file needs no fix, and importing the code that writes fixes would take longer than
judging it. So `from abicheck.diagnose import remedies`, and the same for the other modules that are
named below, gives a stand-in that imports the module when it is first used.
"""

from typing import TYPE_CHECKING

from abicheck.system.lazy import LazyModule

_ONLY_FOR_FAULTS = (
    "commands",
    "from_source",
    "local_plan",
    "missing_library",
    "overwritten",
    "remedies",
)

if not TYPE_CHECKING:
    globals().update({name: LazyModule(f"{__name__}.{name}") for name in _ONLY_FOR_FAULTS})
