"""Windows names only the DLL that was asked for, so its package decides what is likely wrong."""

from __future__ import annotations

from dataclasses import replace

from abicheck.findings import Finding, Fix
from abicheck.logs.cures import packages, system_libraries, torch_builds
from abicheck.logs.cures.steps import either, fix
from abicheck.logs.incident import Incident

_SAY_NOTHING_OF_THE_CAUSE = (
    "windows-dll/not-found",
    "windows-dll/missing-export",
    "windows-dll/init-failed",
)


def cure(incident: Incident) -> Finding | Fix | None:
    finding, package = incident.finding, incident.package
    if finding.code not in _SAY_NOTHING_OF_THE_CAUSE:
        return None
    if incident.is_in_torch:
        return _in_torch(incident)
    if package is None and finding.code == "windows-dll/missing-export":
        return either(packages.USUAL_SUSPECTS, finding.fix)
    if package is None or not package.links_torch:
        return None
    if package.name == "torchcodec" and finding.code == "windows-dll/not-found":
        return either(system_libraries.ffmpeg(incident), packages.matching_build(incident, package))
    # torch itself has loaded by now, and with it the Visual C++ runtime and CUDA's libraries.
    message = (
        f"a DLL of {package.name} does not load although torch's own do, which nearly always "
        "means that it was built for another torch or CUDA"
    )
    summary = f"if {package.name} has no wheel for CUDA 13, install torch's cu128 build"
    for_cuda_12 = torch_builds.from_index(incident.facts, summary, "cu128")
    is_cuda_13 = incident.facts.cuda_major == 13
    cure = either(packages.matching_build(incident, package), for_cuda_12 if is_cuda_13 else None)
    return replace(finding, message=message, fix=cure, confidence="likely")


def _in_torch(incident: Incident) -> Fix | None:
    facts = incident.facts
    if incident.near(r"caffe2_nvrtc\.dll"):  # This one needs the driver's nvcuda.dll.
        summary = "without an NVIDIA GPU, install torch's CPU build"
        cpu = torch_builds.from_index(facts, summary, "cpu")
        return either(Fix("install NVIDIA's driver, which this CUDA build of torch needs"), cpu)
    if incident.finding.code != "windows-dll/missing-export":
        return None
    again = torch_builds.reinstall(facts, "reinstall torch, since its own DLLs are at odds")
    openmp = fix(
        "with conda, restore Intel's OpenMP, which another channel's package often replaces",
        "conda install -y -c defaults --force-reinstall intel-openmp",
    )
    is_openmp = incident.near("WinError 182") and (facts.is_conda or not facts.prefix)
    return either(openmp if is_openmp else None, again)
