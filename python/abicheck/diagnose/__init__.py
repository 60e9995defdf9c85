"""Evidence to findings. One file per family; `catalogue` puts them in order.

A healthy file needs no fix, and importing the code that writes fixes would take longer than
judging it. So `from abicheck.diagnose import remedies`, and the same for the other modules that are
named below, gives a stand-in that imports the module when it is first used.
"""

from abicheck.system.lazy import on_first_use

on_first_use(
    __name__,
    "commands",
    "from_source",
    "local_plan",
    "missing_library",
    "overwritten",
    "remedies",
    "gpu_variants",
    "usage",
)
