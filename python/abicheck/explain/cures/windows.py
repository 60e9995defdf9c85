"""Windows names only the DLL that was asked for, so its package decides what is likely wrong."""

from __future__ import annotations

from dataclasses import replace

from abicheck.explain.cures import packages
from abicheck.explain.cures.steps import either
from abicheck.explain.incident import Incident
from abicheck.findings import Finding, Fix

_SAY_NOTHING_OF_THE_CAUSE = (
    "windows-dll/not-found",
    "windows-dll/missing-export",
    "windows-dll/init-failed",
)


def cure(incident: Incident) -> Finding | Fix | None:
    finding, package = incident.finding, incident.package
    if finding.code not in _SAY_NOTHING_OF_THE_CAUSE or incident.is_in_torch:
        return None
    if package is None or not package.links_torch or package.name == "torchcodec":
        return None
    # torch itself has loaded by now, and with it the Visual C++ runtime and CUDA's libraries.
    message = (
        f"a DLL of {package.name} does not load although torch's own do, which nearly always "
        "means that it was built for another torch or CUDA"
    )
    cure = either(packages.matching_build(incident, package))
    return replace(finding, message=message, fix=cure, confidence="likely")
