"""How much this machine, or this job's share of it, can run at once."""

import os
import re

from abicheck.system.files import read_text

BYTES_PER_COMPILER = 2 << 30  # a DeepSpeed op takes 1.6 GB


def cores() -> int:
    """Count the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def compile_jobs() -> int:
    limits = [cores(), *(free // BYTES_PER_COMPILER for free in _memory_limits())]
    if os.environ.get("MAX_JOBS", "").isdecimal():
        limits.append(int(os.environ["MAX_JOBS"]))
    return max(1, min(limits))


def _memory_limits() -> list[int]:
    available = re.findall(r"MemAvailable:\s*(\d+)", read_text("/proc/meminfo") or "")
    groups = re.findall(r"(?m)^\d+:(memory|):(.*)$", read_text("/proc/self/cgroup") or "")
    limits = [int(kilobytes) << 10 for kilobytes in available]
    for controller, group in groups:
        name = "memory.limit_in_bytes" if controller else "memory.max"
        parts = group.split("/")
        for depth in range(1, len(parts) + 1):  # Slurm sets the limit on an ancestor
            limit = read_text(f"/sys/fs/cgroup/{controller}{'/'.join(parts[:depth])}/{name}") or ""
            limits += [int(limit)] if limit.strip().isdecimal() else []
    return limits
