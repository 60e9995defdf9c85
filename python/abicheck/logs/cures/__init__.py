"""Turns a rule's general advice into the cure for the machine that the log came from.

A cure is a function of an `Incident`. It returns a better fix, or a whole finding if the facts also
sharpen the cause, or None to leave the rule's own fix in place. To add one, list it under the code
or the family of the findings that it serves.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from abicheck.findings import Finding, Fix
from abicheck.logs.cures import (
    bitsandbytes,
    cached,
    cuda_calls,
    cuda_libraries,
    gpu_code,
    hidden,
    packages,
    requirements,
    system_libraries,
    toolchain,
    torch_builds,
    windows,
)
from abicheck.logs.cures.steps import either
from abicheck.logs.incident import Incident

_CURES: dict[str, Callable[[Incident], Fix | Finding | None]] = {
    "bitsandbytes-setup": bitsandbytes.cure,
    "cuda-libraries/missing": cuda_libraries.missing,
    "cuda-libraries/mixed-versions": cuda_libraries.mixed_versions,
    "cuda-runtime/invalid-argument": cuda_calls.invalid_argument,
    "cuda-runtime/launch-failure": cuda_calls.launch_failure,
    "cuda-runtime/library-call": gpu_code.failed_call,
    "cxx-runtime/missing-symbol": system_libraries.cxx_runtime,
    "cxx-runtime/version-too-old": system_libraries.cxx_runtime,
    "cxx11-abi/mismatch": toolchain.string_abi,
    "driver/too-old-for-runtime": torch_builds.for_the_driver,
    "glibc/executable-stack": system_libraries.executable_stack,
    "glibc/missing-symbol": system_libraries.glibc,
    "glibc/static-tls": system_libraries.static_tls,
    "glibc/version-too-old": system_libraries.glibc,
    "gpu-arch/no-kernel-image": gpu_code.no_kernel_image,
    "missing-library/not-found": system_libraries.not_found,
    "missing-symbol/mkl-too-new": system_libraries.mkl,
    "missing-symbol/undefined": packages.built_for_another_torch,
    "not-abi/missing-module": hidden.missing_module,
    "not-abi/python-exception": hidden.python_exception,
    "python-abi/missing-symbol": packages.built_for_another_torch,
    "python-abi/other-libpython": system_libraries.libpython,
    "toolchain/build-isolation": toolchain.without_isolation,
    "toolchain/build-failed": toolchain.list_in_cuda_home,
    "toolchain/built-without-gpu": packages.not_built,
    "toolchain/no-nvcc": toolchain.no_nvcc,
    "toolchain/not-built": packages.not_built,
    "toolchain/nvcc-mismatch": toolchain.nvcc_mismatch,
    "toolchain/unsupported-architecture": gpu_code.unknown_architecture,
    "torch-abi/cpu-only-torch": torch_builds.with_cuda,
    "torch-abi/hidden-failure": packages.built_for_another_torch,
    "torch-abi/missing-symbol": packages.built_for_another_torch,
    "torch-abi/mixed-installation": torch_builds.made_whole,
    "torch-abi/other-variant": packages.other_variant,
    "torch-abi/pin-mismatch": packages.built_for_another_torch,
    "windows-dll": windows.cure,
}


def cured(incident: Incident) -> Finding:
    finding = incident.finding
    cure = _CURES.get(finding.code) or _CURES.get(finding.family)
    better = cure(incident) if cure else None
    if better:
        finding = better if isinstance(better, Finding) else replace(finding, fix=better)
        finding = replace(finding, fix=either(finding.fix, _scan_of(incident.finding.fix)))
    finding = cached.cure(incident, finding) or finding
    # A report shows one level of alternatives, so those of an alternative move up beside it.
    fix = finding.fix and either(finding.fix, *finding.fix.alternatives)
    return replace(finding, fix=fix and requirements.fitted(fix, incident.facts))


def _scan_of(fix: Fix | None) -> Fix | None:
    """A scan stays on offer, last, because it settles what a log can only suggest."""
    for way in (fix, *fix.alternatives) if fix else ():
        if len(way.commands) == 1 and way.commands[0].startswith("abicheck scan"):
            return Fix("get the exact cause and command, where it failed", way.commands)
    return None
