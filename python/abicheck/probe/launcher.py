"""Detects a launcher, and its request to stop.

This module imports very little, because SIGTERM can come at the very start.
"""

import os
import signal
import time

# Each holds the number of processes that srun, Open MPI, MPICH or MVAPICH has started.
_STARTED = ("SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE")


def has_rank_variables() -> bool:
    size = os.environ.get("WORLD_SIZE", "")
    return size.isdecimal() and int(size) > 1 and "RANK" in os.environ


def launched_as_ranks() -> bool:
    """Return whether the other ranks are running this command too.

    RANK and WORLD_SIZE do not show that: Kubeflow sets them for everything in a pod. LOCAL_RANK is
    set for one process, by the launcher that starts it.
    """
    return has_rank_variables() and (
        "LOCAL_RANK" in os.environ
        or os.environ["WORLD_SIZE"] in (os.environ.get(name) for name in _STARTED)
    )


class Notice:
    """Records when the launcher asked this process to stop.

    When a rank dies, torchrun sends the others SIGTERM, and SIGKILL 30 seconds later. A report is
    most useful at that moment, so the time between the signals is used to make one.
    """

    # These are the seconds after SIGTERM at which checking, and then collecting reports, must end.
    TO_WORK = 10
    TO_GATHER = 22

    def __init__(self) -> None:
        self.given_at: float | None = None
        signal.signal(signal.SIGTERM, lambda *_: self.give())

    def give(self) -> None:
        self.given_at = self.given_at or time.monotonic()

    def has_run_out(self, seconds: float) -> bool:
        return self.given_at is not None and time.monotonic() > self.given_at + seconds
