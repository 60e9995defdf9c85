"""Whether this process is part of a job on several machines, and what those machines share."""

import os
import re
import sys

from abicheck.system.holders import file_system_of

# Slurm, PBS and torchrun give the number of machines.
_MACHINES = (
    "SLURM_JOB_NUM_NODES", "SLURM_NNODES", "PBS_NUM_NODES", "GROUP_WORLD_SIZE", "PET_NNODES"
)  # fmt: skip
# torchrun, DeepSpeed, Open MPI and MPICH give the number of ranks, in all and on this machine.
_RANKS = (
    ("WORLD_SIZE", "LOCAL_WORLD_SIZE"),
    ("WORLD_SIZE", "LOCAL_SIZE"),
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("PMI_SIZE", "MPI_LOCALNRANKS"),
)
# Each of these numbers differs from one machine of a job to the next.
_PLACES = (
    "GROUP_RANK", "NODE_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "RANK", "SLURM_NODEID",
    "SLURM_PROCID",
)  # fmt: skip
_NETWORK_FILE_SYSTEMS = frozenset(
    {"beegfs", "ceph", "cifs", "fuse.ceph-fuse", "fuse.glusterfs", "fuse.juicefs", "gpfs"}
    | {"lustre", "nfs", "nfs4", "panfs", "smb3", "wekafs"}
)


def _number(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if re.fullmatch(r"[0-9]{1,9}", value) else 0


def sign_of_several_machines() -> str | None:
    """Return the launcher's variables that show it, as text."""
    for name in _MACHINES:
        if _number(name) > 1:
            return f"{name}={_number(name)}"
    for everywhere, here in _RANKS:
        if _number(everywhere) > _number(here) > 0:
            return f"{everywhere}={_number(everywhere)}, {here}={_number(here)}"
    return None


def network_file_system(path: str) -> str | None:
    kind = file_system_of(path)
    return kind if kind in _NETWORK_FILE_SYSTEMS else None


def is_named_for_this_machine(path: str) -> bool:
    """Whether a job script has put the host's name, or its number in the job, into the path."""
    if sys.platform == "win32":  # No network file system is recognised there, so nobody asks.
        return False
    host = re.escape(os.uname().nodename.partition(".")[0])  # `socket` would slow every scan.
    if re.search(rf"(?<![^\W_]){host}(?![^\W_])", path):
        return True
    last = os.path.basename(os.path.normpath(path))
    return any(os.environ.get(name) in re.findall(r"\d+", last) for name in _PLACES)
