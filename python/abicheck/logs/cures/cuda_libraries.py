"""One of NVIDIA's libraries is not found, or is not the version that is needed."""

from __future__ import annotations

import re
from dataclasses import replace

from abicheck.findings import Finding, Fix
from abicheck.knowledge import cuda_libraries as known
from abicheck.knowledge.cuda_libraries import CudaLibrary
from abicheck.knowledge.recipes import Recipe
from abicheck.knowledge.torch_wheels import comes_with_torch
from abicheck.logs.cures import packages, steps, toolchain, torch_builds
from abicheck.logs.cures.steps import AGAIN, either, fix, install, prepend
from abicheck.logs.facts import Facts
from abicheck.logs.incident import Incident
from abicheck.logs.spelling import joined
from abicheck.logs.variables import release_of

_FILE = (
    r"\b(lib(?:cu|nv|nccl|npp)[\w-]{0,30}\.so(?:\.\d{1,3})?|"
    r"(?:cu|nv)[\w-]{2,30}64_\d{1,3}(?:_0)?\.dll)"
)
# The build that makers publish for each CUDA major, beside the one on PyPI.
_LABEL_OF_MAJOR = {11: "cu118", 12: "cu129", 13: "cu130"}
_TORCH_LABEL_OF_MAJOR = {11: "cu118", 12: "cu128", 13: "cu130"}
_OLD_CUDNN = 8
# These number their files apart from CUDA's own releases.
_LAST_BEFORE_CUDA_11 = {"cudnn": 7, "cusparse": 10, "cusolver": 9, "cufft": 9}
# Up to CUDA 10.0 every library had the toolkit's own release in its name.
_OF_CUDA_10_OR_OLDER = r"\.so\.(?:[89]\.\d|10\.0)$"


def missing(incident: Incident) -> Fix | Finding | None:
    facts, package = incident.facts, incident.package
    found = incident.near(_FILE)
    name = incident.finding.library or (found[1] if found else "")
    library, theirs, ours = known.cuda_library(name), known.cuda_major_of(name), facts.cuda_major
    if library is None:
        return None
    if re.search(_OF_CUDA_10_OR_OLDER, name):
        theirs = 10
    if (known.file_version(name) or 99) <= _LAST_BEFORE_CUDA_11.get(library.stem, 0):
        theirs = 10
    if incident.is_in_torch:
        return _torchs_own(facts, library, name, theirs or ours or 12)
    if facts.is_on("rocm") or facts.system == "darwin":
        return packages.matching_build(incident, package) if package else None
    is_old_cudnn = library.stem == "cudnn" and known.file_version(name) == _OLD_CUDNN
    wheel = _nvidias_wheel(facts, library, name, theirs or ours or 12, apart=is_old_cudnn)
    if package is None and not incident.file and comes_with_torch(name) and facts.system != "win32":
        summary = "if it is `import torch` that fails, reinstall torch with its NVIDIA wheels"
        return either(wheel, torch_builds.reinstall(facts, summary))
    if package is None or (theirs is None and not is_old_cudnn) or (theirs and theirs == ours):
        return wheel
    cure = either(_for_torchs_cuda(incident, package, theirs), wheel)
    if not (theirs and ours):  # No build of torch brings some, such as NPP.
        return cure if comes_with_torch(name) else either(wheel, cure)
    message = f"{package.name} is built for CUDA {theirs}, but torch brings CUDA {ours}"
    return replace(incident.finding, message=f"{message}: it lacks {name}", fix=cure)


def _for_torchs_cuda(incident: Incident, package: Recipe, theirs: int | None) -> Fix | None:
    facts, name = incident.facts, package.name
    if name == "bitsandbytes":
        summary = "upgrade bitsandbytes, which then takes the CUDA libraries that torch brings"
        return fix(summary, install("--upgrade", "--no-deps", name)) if theirs == 11 else None
    if not package.links_torch:
        # Without torch's CUDA in the log, only a build for an outdated CUDA is surely at fault.
        ours = facts.cuda_major or (12 if theirs != 12 else None)
        wanted = package.for_cuda.get(ours or 0)
        if wanted is None:
            return None
        others = {re.split("[<>=]", other)[0] for other in package.for_cuda.values()}
        removal = [steps.uninstall(*sorted(others))] if len(others) > 1 else []
        return fix(f"install {name}'s build for CUDA {ours}", *removal, install(wanted))
    if package.pinned_by and theirs:
        ours = facts.cuda_major or (13 if theirs == 12 else 12)
        label = _TORCH_LABEL_OF_MAJOR.get(theirs)
        summary = f"install torch's {label} build, for the CUDA that {name} was built for"
        torchs = torch_builds.same_release_from(summary, label) if label else None
        return either(packages.from_its_page(facts, package, _LABEL_OF_MAJOR.get(ours)), torchs)
    if package.releases:
        release = facts.torch and package.release_for(facts.torch)
        wanted = name + (release or f"=={release_of(name)}")
        index = steps.TORCHS_INDEX
        summary = f"install {name} from the index that torch came from, so that their CUDA agrees"
        return fix(summary, install(*AGAIN, wanted, "--index-url", index))
    return packages.matching_build(incident, package)


def _nvidias_wheel(
    facts: Facts, library: CudaLibrary, name: str, cuda: int, apart: bool = False
) -> Fix | None:
    """`apart` is for a wheel that would overwrite the files of the one that torch needs."""
    if cuda < known.OLDEST_WITH_WHEELS:
        release = re.search(r"\.so\.(\d+\.\d)", name)
        wanted = f"cudatoolkit={release[1] if release else '10.2'}"
        return fix(
            f"install {name}, which is older than NVIDIA's wheels, with conda",
            steps.conda(facts, "cudnn=7" if library.stem == "cudnn" else wanted),
            prepend("LD_LIBRARY_PATH", "${CONDA_PREFIX}/lib"),
        )
    home = f"${{HOME}}/cuda{cuda}" if apart and facts.system != "win32" else "${SITE}"
    wanted = library.requirement(cuda, known.file_version(name))
    folder = f"{home}/{library.folder_for(cuda)}"
    if facts.system == "win32":
        folder = folder.removesuffix("lib") + ("bin/x86_64" if "/cu13/" in folder else "bin")
        step = prepend("PATH", folder)
    else:
        step = prepend("LD_LIBRARY_PATH", folder)
    target = ("--no-deps", "--target", home) if home.startswith("${HOME}") else ()
    summary = (
        f"install NVIDIA's wheel with {name}, unless it is there, and put it on the search path"
    )
    installed = fix(summary, install(*target, wanted), step)
    if target or library.in_toolkit or facts.cuda_major == cuda or facts.system == "win32":
        return installed
    # This wheel would overwrite its twin for another CUDA, so first try the one that is there.
    there = fix(f"put the {name} that pip installed with torch on the search path", step)
    return either(there, installed._replace(summary="if that folder is not there, install it"))


def _torchs_own(facts: Facts, library: CudaLibrary, name: str, cuda: int) -> Fix | None:
    wheel = _nvidias_wheel(facts, library, name, cuda)
    if facts.is_on("jetson"):  # NVIDIA has no wheels of an older CUDA for its processor.
        mounted = Fix(
            "in a container, start it with --runtime nvidia, which mounts JetPack's libraries. "
            "For `docker build`, make that the default-runtime in /etc/docker/daemon.json"
        )
        ways = [torch_builds.for_jetson(facts), wheel if cuda >= 12 else None]
        return (
            either(mounted, *ways)
            if facts.shows(r"(?i)docker|container")
            else either(*ways, mounted)
        )
    if facts.system == "win32":
        return None
    return either(
        torch_builds.reinstall(facts, "reinstall torch with the NVIDIA wheels that it pins"),
        wheel,
    )


def mixed_versions(incident: Incident) -> Fix | None:
    facts = incident.facts
    if facts.system == "win32" or "undefined reference" in incident.line:
        return None
    if facts.is_on("jetson"):
        return None
    if "torch_extensions" in incident.file and ", version" not in incident.line:
        summary = "point CUDA_HOME at a toolkit of torch's CUDA version, and have it built again"
        rebuild = joined(["abicheck", "repair", incident.file.rpartition("/")[0]])
        return either(fix(summary, rebuild), toolchain.toolkit(facts))
    if any(symbol.startswith("__cuda") for symbol in incident.finding.symbols):
        # nvcc itself emits these calls, so a newer one compiled the file than torch's CUDA.
        package = incident.package
        built = packages.matching_build(incident, package) if package else None
        summary = "with CUDA_HOME at a toolkit of torch's CUDA version, "
        built = built or packages.rebuild_unknown(incident)
        return either(built._replace(summary=summary + built.summary), toolchain.toolkit(facts))
    unset = fix(
        "stop another CUDA installation from coming before the libraries that torch brings",
        "unset LD_LIBRARY_PATH",
    )
    again = torch_builds.reinstall(facts, "reinstall torch with the NVIDIA wheels that it pins")
    if compiled := incident.near(r"compiled against (\d)(\d)\d\d but linked against"):
        wanted = f"cudnn={compiled[1]}.{compiled[2]}"
        summary = "with conda, install the cuDNN that torch was compiled against"
        return either(fix(summary, steps.conda(facts, wanted, channel="defaults")), unset)
    library = known.cuda_library(incident.finding.library or "")
    if library is None:
        return either(unset, again)
    folder = f"${{SITE}}/{library.folder_for(facts.cuda_major or 12)}"
    first = fix(
        f"put the {library.project} that torch brings before any other CUDA installation's",
        prepend("LD_LIBRARY_PATH", folder),
    )
    # Other packages replace torch's NCCL wheel more often than a system's copy hides it.
    return either(again, first) if library.stem == "nccl" else either(first, unset, again)
