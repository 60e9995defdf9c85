"""Liberties for a process that is abicheck's own. Never for one that imports it."""

import atexit
import gc
import sys

_ALLOCATIONS_PER_PASS = 400_000  # more than a short command makes; a long one is still collected

_is_own = False


def is_own_process() -> bool:
    return _is_own


def expect_short_life() -> None:
    """Seldom look for cycles, since nearly all that a command allocates lives until it exits."""
    global _is_own  # noqa: PLW0603 - it is a fact about the process
    _is_own = True
    gc.set_threshold(_ALLOCATIONS_PER_PASS)
    atexit.register(_keep_everything)


def _keep_everything() -> None:
    """Spare Python taking every object apart on its way out, since the kernel frees them faster.

    Nothing that a frozen cycle refers to is ever freed.
    """
    ours = (module for name, module in list(sys.modules.items()) if name.startswith("abicheck."))
    cycle: list[object] = [dict(vars(module)) for module in ours if module]
    cycle.append(cycle)
    gc.freeze()
