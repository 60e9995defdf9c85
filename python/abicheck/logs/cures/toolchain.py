"""Builds that fail for want of the right CUDA toolkit, or of torch in the build's environment."""

from __future__ import annotations

import re
from dataclasses import replace

from abicheck.findings import Finding, Fix
from abicheck.knowledge import gpus
from abicheck.knowledge.cuda_libraries import build_label
from abicheck.logs.cures import packages, torch_builds
from abicheck.logs.cures.steps import apt, conda, either, export, fix, install, prepend
from abicheck.logs.facts import Facts
from abicheck.logs.incident import Incident
from abicheck.logs.rules.common import FLASHINFERS_KERNELS
from abicheck.system.text import numbers

_FIRST_TOOLKIT_ON_CONDA_FORGE = (12,)
# torch builds extensions with any nvcc of its own CUDA major.
_BUILD_OF_MAJOR = {11: "cu118", 12: "cu126", 13: "cu130"}
# Builds run $CUDA_HOME/bin/nvcc, so a colon before its folder was in that variable.
_NVCC_AFTER_A_COLON = (
    r"(?:(?<![^\s'\"])|/[\w.+-]{1,60}/?):(/[\w./+-]{0,200}cuda[\d.-]{0,9})/+bin/nvcc"
)


def toolkit(facts: Facts) -> Fix | None:
    """Install the toolkit of torch's CUDA version, in the way that suits the platform."""
    which = f"CUDA {facts.cuda}, as torch has" if facts.cuda else "torch's CUDA version"
    if facts.system == "win32":
        return fix(
            f"install the toolkit for {which}, and Visual Studio's C++ Build Tools; then run from "
            "a new x64 Native Tools Command Prompt",
            'winget install Nvidia.CUDA --version "${CUDA}"',
            export("CUDA_HOME", "C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA/v${CUDA}"),
        )
    is_old = numbers(facts.cuda or "12") < _FIRST_TOOLKIT_ON_CONDA_FORGE
    channel = f"nvidia/label/cuda-{facts.cuda}.0" if is_old else "conda-forge"
    condas = fix(
        f"with conda, which needs no root, install the toolkit for {which}",
        conda(facts, "cuda-toolkit" if is_old else "cuda-toolkit=${CUDA}", channel=channel),
        export("CUDA_HOME", "${CONDA_PREFIX}"),
    )
    nvidias = fix(
        f"install the toolkit for {which}, from NVIDIA's apt repository (in Docker, start from a "
        "-devel image), and point CUDA_HOME at it",
        apt("cuda-toolkit-${CUDA_DASHED}"),
        export("CUDA_HOME", "/usr/local/cuda-${CUDA}"),
        prepend("PATH", "/usr/local/cuda-${CUDA}/bin"),
    )
    if facts.system is None:
        windows = "On Windows, use NVIDIA's installer and the x64 Native Tools Command Prompt"
        nvidias = nvidias._replace(summary=f"{nvidias.summary}. {windows}")
    return either(condas, nvidias) if facts.is_conda else either(nvidias, condas)


def list_in_cuda_home(incident: Incident) -> Finding | None:
    """People extend CUDA_HOME as they do PATH, with `CUDA_HOME=$CUDA_HOME:/usr/local/cuda`."""
    found = incident.near(_NVCC_AFTER_A_COLON)
    if found is None:
        return None
    folder = re.sub("/+", "/", found[1])
    return replace(
        incident.finding,
        code="toolchain/no-nvcc",
        message="CUDA_HOME has a colon in it, as a search path does, but it must be one folder",
        fix=fix("set it to that folder alone, and build again", export("CUDA_HOME", folder)),
    )


def no_nvcc(incident: Incident) -> Finding | Fix | None:
    facts, own = incident.facts, incident.finding.fix
    if misspelt := list_in_cuda_home(incident):
        return misspelt
    if facts.system == "darwin" or facts.is_on("rocm") or not own or "toolset" in incident.line:
        return None
    if "+cpu" in (facts.torch or ""):  # A CPU-only torch ignores every toolkit.
        return either(torch_builds.with_cuda(incident), toolkit(facts))
    if "default cuda_home" in incident.line:
        return either(_flashinfers_kernels(), toolkit(facts))
    package = incident.being_built
    wheels = None
    if package and package.downloads:
        wheels = Fix(f"install {package.name}'s wheel for your torch from {package.downloads}")
    if package and package.name == "deepspeed":
        wheels = packages.removal(package)
    remarks = (other for other in own.alternatives if not other.commands)
    return either(toolkit(facts), wheels, *remarks)


def _flashinfers_kernels() -> Fix:
    summary = "install FlashInfer's prebuilt kernels, at the version of flashinfer-python"
    return fix(summary, *FLASHINFERS_KERNELS)


def nvcc_mismatch(incident: Incident) -> Fix | None:
    facts, own = incident.facts, incident.finding.fix
    if not (facts.cuda and facts.toolkit and own):
        return None
    label = build_label(facts.toolkit)
    label = (
        label
        if gpus.is_known_torch_build(label)
        else _BUILD_OF_MAJOR.get(numbers(facts.toolkit)[0], "")
    )
    is_other_major = numbers(facts.cuda)[0] != numbers(facts.toolkit)[0]
    summary = f"keep the CUDA {facts.toolkit} toolkit, and install torch's {label} build"
    torchs = torch_builds.from_index(facts, summary, label) if label and is_other_major else None
    skipping = [way for way in own.alternatives if "DS_SKIP_CUDA_CHECK" in str(way.commands)]
    if is_other_major:
        return either(toolkit(facts), torchs)
    return either(*skipping, toolkit(facts))


def without_isolation(incident: Incident) -> Fix | None:
    package, own = incident.being_built, incident.finding.fix
    if not (package and own and (package.has_sdist or package.repository)):
        return None
    built = fix(
        f"install torch and the build tools first, then build {package.name} against them, "
        "outside the isolation",
        install("torch", "setuptools", *package.build_requirements),
        install("--no-build-isolation", package.repository or package.name),
    )
    return either(built, *own.alternatives)


def string_abi(incident: Incident) -> Fix | None:
    """What the linker could not find shows which ABI the program was compiled with."""
    if "undefined reference" not in incident.line:
        return packages.built_for_another_torch(incident)
    is_new = "cxx11" in incident.line
    return Fix(
        f"compile all of your own files with -D_GLIBCXX_USE_CXX11_ABI={int(not is_new)}, as the "
        f"library was; or link the library's {'cxx11' if is_new else 'pre-cxx11'} ABI build"
    )
