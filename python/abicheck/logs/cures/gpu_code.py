"""A binary has no code for the GPU. The log has to show whether it is torch or a package."""

from __future__ import annotations

import re
from dataclasses import replace

from abicheck.findings import Finding, Fix
from abicheck.knowledge.packages import PAIRED_WITH_TORCH
from abicheck.knowledge.recipes import Recipe
from abicheck.logs.cures import packages, steps, torch_builds
from abicheck.logs.cures.steps import either, fix, install
from abicheck.logs.incident import Incident

_TORCH_SAYS_SO = (
    r"is not compatible with the current PyTorch|PyTorch no longer supports this GPU|"
    r"capability supported by this (?:version of PyTorch|library)|does not include kernels for this"
)
_CALLS_A_KERNEL = r"\.cu\b|\w_cuda\b|\b(?:_C|_ext|ext_module|_backend)\.\w"
_TORCH_DOES_NOT_KNOW_IT = r"Unknown CUDA arch|invalid value for --gpu-architecture"
_SCAN = Fix("find which binary lacks the code, on the machine with that GPU", ("abicheck scan",))


def no_kernel_image(incident: Incident) -> Fix | None:
    facts, package = incident.facts, incident.package
    if facts.is_on("rocm"):
        return None
    if facts.is_on("jetson") and package is None:
        return torch_builds.for_jetson(facts)
    torch_fits = False if facts.shows(_TORCH_SAYS_SO) else torch_builds.has_code_for_the_gpu(facts)
    is_an_extension = package is not None or _is_in_an_extension(incident)
    if torch_fits is False or (torch_fits is None and not is_an_extension):
        return either(
            torch_builds.for_the_gpu(facts) or torch_builds.for_an_unknown_gpu(facts), _SCAN
        )
    if package:
        return either(_of_a_package(incident, package), _SCAN)
    architectures = steps.export("TORCH_CUDA_ARCH_LIST", "${CAPABILITY}")
    torchs = None if torch_fits else torch_builds.for_the_gpu(facts)
    return either(packages.rebuild_unknown(incident, architectures), torchs, _SCAN)


def _is_in_an_extension(incident: Incident) -> bool:
    last_frame = incident.before[-400:].rpartition('File "')[2]
    is_torchs = re.search(r"[/\\](?:torch|aten|c10)[/\\]|torch\._C", last_frame + incident.line)
    return not is_torchs and bool(re.search(_CALLS_A_KERNEL, last_frame + incident.line))


def _of_a_package(incident: Incident, package: Recipe) -> Fix | None:
    facts, name = incident.facts, package.name
    if package.has_sdist or package.repository:
        is_ported = package.on_windows and facts.system == "win32"
        built = None if is_ported else packages.from_source(incident, package)
        return either(
            built or packages.matching_build(incident, package), packages.removal(package)
        )
    if name in PAIRED_WITH_TORCH:
        torchs = torch_builds.for_the_gpu(facts) or torch_builds.for_an_unknown_gpu(facts)
        return packages.removal(package) or torchs
    if facts.gpu and facts.gpu < 75:
        return Fix(
            f"{name}'s wheels have no code for sm_{facts.gpu}: compile it, or use an older release"
        )
    wanted = package.pinned_by or package.for_cuda.get(facts.cuda_major or 12, name)
    alone = ("--no-deps",) if name == "bitsandbytes" else ()  # It would upgrade an old torch.
    return fix(
        f"upgrade {name}, whose newer wheels have code for newer GPUs",
        install("--upgrade", *alone, wanted),
    )


def unknown_architecture(incident: Incident) -> Fix | None:
    """torch or a package, and not the toolkit, was made without this GPU in mind."""
    facts, own, package = incident.facts, incident.finding.fix, incident.package
    if re.search(_TORCH_DOES_NOT_KNOW_IT, incident.line):
        return either(torch_builds.knowing_the_gpu(facts), *(own.alternatives if own else ()))
    if not (own and package and package.name == "tinycudann"):
        return None
    built = packages.from_source(incident, package)
    if built is None or facts.named_gpu:
        return built
    return built._replace(commands=(*own.commands, *built.commands))


def failed_call(incident: Incident) -> Finding | None:
    """cuBLAS and cuDNN fail in many words on a GPU that is newer than they are."""
    facts = incident.facts
    if torch_builds.has_code_for_the_gpu(facts) is not False or facts.is_on("jetson"):
        return None
    return replace(
        incident.finding,
        code="gpu-arch/no-kernel-image",
        message=f"this torch and its CUDA libraries were not built for sm_{facts.gpu}",
        fix=either(torch_builds.for_the_gpu(facts), incident.finding.fix),
        confidence="likely",
    )
