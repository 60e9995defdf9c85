"""A CUDA error to its cause, whether a probe met it or a log shows it."""

from __future__ import annotations

from abicheck.findings import Evidence, Finding
from abicheck.findings.actions import one_way
from abicheck.knowledge.cuda_errors import CudaError


def finding_for(error: CudaError, *evidence: Evidence) -> Finding:
    """Return the finding for a CUDA error, with its usual cause and the next step."""
    return Finding(
        error.code,
        f"{error.cause} (CUDA error {error.number}, {error.text})",
        evidence=evidence,
        advice=one_way(error.next_step, *error.steps),
    )
