"""Getting the build of a package that fits torch, by the package's recipe."""

from __future__ import annotations

import re
from dataclasses import replace

from abicheck.findings import Finding, Fix
from abicheck.knowledge.cuda_libraries import build_label
from abicheck.knowledge.packages import PAIRED_WITH_TORCH, paired_release
from abicheck.knowledge.recipes import Recipe
from abicheck.knowledge.torch_wheels import is_vendor_build
from abicheck.logs.cures import dgl, steps, torch_builds
from abicheck.logs.cures.steps import AGAIN, either, fix, install, uninstall, your_torch
from abicheck.logs.facts import Facts
from abicheck.logs.incident import Incident
from abicheck.logs.variables import release_of
from abicheck.system.text import listed, minor_release, numbers

_FROM_SOURCE = ("--no-build-isolation", *AGAIN)
_PLANNED = Fix(
    "have the index searched for a build that fits, and installed undoably",
    ("abicheck repair --packages",),
)
USUAL_SUSPECTS = Fix(
    "install the build for your torch of the package in the traceback. For torchaudio and "
    "torchvision, the usual ones, that is",
    (
        "python -m pip uninstall -y torchaudio torchvision",
        (
            'python -m pip install "torchaudio<=${TORCH}" torchvision "torch==${TORCH}" '
            f'--index-url "{steps.TORCHS_INDEX}"'
        ),
    ),
    (_PLANNED,),
)
_LAST_TORCH_OF_CONSERVATIVE_WHEELS = (2, 7)
_FIRST_XFORMERS_ON_THE_INDEX = (2, 1)  # This is a release of torch.
_IN_EVERY_CUDA_TORCH = ("libc10_cuda.so", "libtorch_cuda.so")
_WITH_A_CPU_BUILD = ("torch", "deepspeed", "vllm", "fbgemm")
# PyPI has these for one CUDA only, and they do not load beside any other build of torch.
_TAKEN_FROM_TORCHS_INDEX = ("fbgemm-gpu",)
# These hold the rest of a package, whose compiled part has a distribution of its own.
_COMPANIONS = {"transformer-engine-torch": ("transformer-engine",)}


def built_for_another_torch(incident: Incident) -> Fix | None:
    if "torch_extensions" in incident.file or incident.is_in_torch:
        return None
    if older_torch := dgl.cure(incident):
        return older_torch
    package = incident.package
    if package and package.links_torch:
        return either(matching_build(incident, package), _its_own_torch(incident))
    if not incident.file or incident.finding.family == "python-abi":
        return None
    may_be_import_order = "import torch first" in str(incident.finding.fix)
    own = incident.finding.fix if may_be_import_order else None
    return either(own, rebuild_unknown(incident), _its_own_torch(incident))


def other_variant(incident: Incident) -> Fix | None:
    """It needs a library that this torch lacks: torch has no CUDA, or is another release."""
    library, package = incident.finding.library or "", incident.package
    own = built_for_another_torch(incident)
    if not library:
        return own
    own = own or USUAL_SUSPECTS
    if library not in _IN_EVERY_CUDA_TORCH:
        return own
    cuda = torch_builds.with_cuda(incident)
    return either(own, cuda) if package and _has_a_cpu_build(package) else either(cuda, own)


def _has_a_cpu_build(package: Recipe) -> bool:
    return package.name.startswith(_WITH_A_CPU_BUILD) or bool(package.cuda_variables)


def not_built(incident: Incident) -> Fix | Finding | None:
    """A package's compiled module is absent, or has no code for a GPU."""
    package, facts = incident.package, incident.facts
    if package is None or not package.links_torch:
        return None
    absent = re.search(r"No module named '?(\w+)", incident.line)
    if absent and absent[1] not in package.modules:  # It is some other package's, or optional.
        return None
    if package.pinned_by and package.on_windows and facts.system == "win32":
        message = f"{package.name} has no Windows build, so it was installed without its binaries"
        cure = Fix(package.on_windows)
        return replace(incident.finding, code="wrong-platform/no-build", message=message, fix=cure)
    if package.pinned_by and not re.search(rf"-packages/{package.modules[0]}/", incident.before):
        leave = Fix(
            f"run from another folder: a source folder named {package.modules[0]} in the current "
            "one hides the installed package, and has no compiled module"
        )
        return either(leave, matching_build(incident, package))
    return matching_build(incident, package)


def matching_build(incident: Incident, package: Recipe) -> Fix | None:
    facts = incident.facts
    if "+cpu" in (facts.torch or "") and not _has_a_cpu_build(package):
        return either(torch_builds.with_cuda(incident), removal(package))
    if package.name in PAIRED_WITH_TORCH or package.releases:
        cure = paired(facts, package)
    elif package.pinned_by:
        cure = _with_its_torch(incident, package)
    elif package.on_windows and facts.system == "win32":
        cure = _named_wheel(facts, package, package.on_windows)
    elif package.has_sdist or package.repository or package.page:
        cure = either(_prebuilt(incident, package), from_source(incident, package))
    elif package.downloads:
        cure = _named_wheel(facts, package, f"take it from {package.downloads}")
    else:
        cure = fix(f"reinstall {package.name}", install("--upgrade", *AGAIN, package.name))
    is_for_nvidia_only = facts.is_on("rocm") or facts.system == "darwin"
    is_a_leftover = (
        package.needed_by
        and incident.finding.symbols
        and not facts.shows("(?i)" + "|".join(package.needed_by))
    )
    goes_first = is_for_nvidia_only or is_a_leftover
    ways = (removal(package), cure) if goes_first else (cure, removal(package))
    return either(*ways)


def removal(package: Recipe) -> Fix | None:
    names = (*_COMPANIONS.get(package.name, ()), package.name)
    return (
        fix(f"uninstall {names[0]}: {package.without}", uninstall(*names))
        if package.without
        else None
    )


def paired(facts: Facts, package: Recipe) -> Fix | None:
    name, torch = package.name, facts.torch
    is_from_amd = re.search(r"\+rocm(?:sdk|[7-9]\.\d+\.)", torch or "")  # It has its own index.
    if facts.is_on("jetson") or is_from_amd or (torch and is_vendor_build(torch)):
        return torch_builds.beside_a_special_torch(facts, name)
    release = torch and (paired_release(name, torch) or package.release_for(torch))
    summary = f"install the {name} that was built for {your_torch(facts)}"
    is_only_on_pypi = name == "xformers" and numbers(torch or "3") < _FIRST_XFORMERS_ON_THE_INDEX
    index = () if is_only_on_pypi else ("--index-url", steps.TORCHS_INDEX)
    if package.releases:
        if release:
            where = index if name in _TAKEN_FROM_TORCHS_INDEX else ()
            return fix(summary, install(*AGAIN, name + release, *where))
        pairs = (f"{r.strip('=.*')} for torch 2.{minor}" for minor, r in package.releases.items())
        return _PLANNED._replace(summary=f"{summary}: {listed(pairs, most=12)}")
    if name == "torchtext" and not release:
        summary = "torchtext ended with release 0.18, for torch 2.3: go back to that pair"
        return fix(summary, install("torch==2.3.0", "torchtext==0.18.0"))
    # torchaudio has torch's numbers. The others pin their torch, so the installer finds the pair.
    release = release or ("<=${TORCH}" if name == "torchaudio" else "")
    # One exact release may pin a later patch of this torch, so let the installer take an earlier.
    release = release if "*" in release else release.replace("==", "<=")
    wanted = (name + release, "torch==${TORCH}", "--only-binary", name)
    summary += ", from the same index (the nightly one, for a nightly)" if not torch else ""
    return fix(summary, uninstall(name), install(*wanted, *index))


def _with_its_torch(incident: Incident, package: Recipe) -> Fix:
    name, facts = package.pinned_by or package.name, incident.facts
    wheel = fix(
        f"reinstall {name} together with the torch that it pins: its wheels work with no other "
        "release or build of torch",
        install("--force-reinstall", f"{name}=={release_of(name)}"),
    )
    if incident.checkout is None:
        return wheel
    rebuilt = fix(
        f"compile this checkout of {package.name} against {your_torch(facts)}",
        *(steps.export(variable, value) for variable, value in package.variables.items()),
        install(*_FROM_SOURCE, "-e", incident.checkout),
    )
    released = fix(
        f"install a release of {name}, with its own torch", install("--force-reinstall", name)
    )
    return rebuilt._replace(alternatives=(released,))


def _named_wheel(facts: Facts, package: Recipe, where: str) -> Fix:
    tags = [f"torch{minor_release(facts.torch)}"] if facts.torch else []
    tags += [build_label(facts.cuda)] if facts.cuda else []
    tags += [f"cp{facts.python.replace('.', '')}"] if facts.python else []
    wanted = listed(tags) if facts.torch else "your torch, CUDA and Python"
    summary = f"replace {package.name} with the wheel whose name has {wanted}: {where}"
    shown = () if facts.torch else ("python -c 'import torch; print(torch.__version__)'",)
    return fix(summary, *shown, uninstall(package.name))


def _prebuilt(incident: Incident, package: Recipe) -> Fix | None:
    facts = incident.facts
    if facts.torch and is_vendor_build(facts.torch):
        return None
    if facts.torch:
        is_older = (2, 2) <= numbers(facts.torch)[:2] <= _LAST_TORCH_OF_CONSERVATIVE_WHEELS
    else:  # A torch that lacks a function of the new strings is from before the change.
        is_older = incident.finding.family == "cxx11-abi" and "cxx11" in str(
            incident.finding.symbols
        )
    return (conservative(package) if is_older else None) or from_its_page(facts, package)


def conservative(package: Recipe) -> Fix | None:
    if package.conservative_release is None:
        return None
    return fix(
        f"install {package.name} {package.conservative_release}, which fetches its wheel for your "
        "torch: later releases' wheels need a newer glibc, and torch's new C++ ABI",
        install(*_FROM_SOURCE, f"{package.name}=={package.conservative_release}"),
    )


def from_its_page(facts: Facts, package: Recipe, build: str | None = None) -> Fix | None:
    """Install from the makers' page for this torch, or for the CUDA of `build`."""
    if package.page is None or "github.com" in package.page:
        return None
    # Other packages pin these, and a page may lack the newest release, so keep the installed one.
    keeps_release = package.pinned_by or package.name.startswith("mmcv")
    release = release_of(package.name)
    page = package.page.format(
        torch="${TORCH_MINOR}",
        torch_patch="${TORCH}",
        cuda=build or "${BUILD}",
        version=release,
    )
    wanted = package.name + (f"=={release}" if keeps_release else "")
    # With a source on PyPI, the installer compiles that if the page has no wheel.
    options = _FROM_SOURCE if package.has_sdist else (*AGAIN, "--no-index")
    return fix(
        f"reinstall {package.name} from its makers' wheels for {build or your_torch(facts)}",
        install(*options, wanted, "--find-links", page),
    )


def from_source(incident: Incident, package: Recipe, is_installed: bool = True) -> Fix | None:
    facts, name = incident.facts, package.name
    if not (package.has_sdist or package.repository):
        return None
    with_cuda = not (
        facts.system == "darwin" or facts.is_on("rocm") or "+cpu" in (facts.torch or "")
    )
    variables = package.build_variables(with_cuda, [facts.gpu] if facts.gpu else [])
    variables |= {"MAX_JOBS": "4"} if package.is_heavy else {}
    source = [package.repository or name]
    if incident.checkout:
        source = ["-e", incident.checkout]
    elif package.has_sdist:
        is_tied = name in _COMPANIONS or name.startswith("mmcv") or facts.version_of(name)
        is_kept = is_installed and is_tied and incident.finding.family != "gpu-arch"
        release = f"=={release_of(*_COMPANIONS.get(name, (name,)))}" if is_kept else ""
        source = ["--no-binary", name, name + release]
    summary = f"compile {name} against {your_torch(facts)}"
    summary += ", with an nvcc of torch's CUDA version" if with_cuda else ""
    summary += f", after deleting {incident.checkout}/build" if incident.checkout else ""
    built = fix(
        summary,
        install("setuptools", *package.build_requirements),
        *(steps.export(variable, value) for variable, value in variables.items()),
        install(*(_FROM_SOURCE if is_installed else _FROM_SOURCE[:1]), *source),
    )
    is_listed = package.downloads and (not package.page or "github.com" in package.page)
    wheel = f"install the wheel whose name has your torch, CUDA and Python from {package.downloads}"
    return built._replace(alternatives=(Fix(wheel),) if is_listed else ())


def rebuild_unknown(incident: Incident, *first: str) -> Fix:
    """A module's name need not be its distribution's, so it is never sent to an index."""
    found = re.search(r"-packages[/\\]+([A-Za-z_]\w*)", incident.file)
    family, is_torchs = incident.finding.family, "torch" in incident.finding.message
    against = your_torch(incident.facts) if is_torchs else "what is installed"
    summary = "compile the extension again " + (
        "for this GPU" if family == "gpu-arch" else f"against {against}"
    )
    if found:
        summary = f"install the makers' wheel of {found[1]} for {against}, or compile it again"
    summary += ": in its source folder, delete `build` and any compiled modules"
    if family == "cxx11-abi":
        summary += ", make any -D_GLIBCXX_USE_CXX11_ABI of its own the same as the library's"
    built = fix(f"{summary}, and run this", *first, install(*_FROM_SOURCE, "."))
    return built._replace(alternatives=(_PLANNED,) if found else ())


def _its_own_torch(incident: Incident) -> Fix | None:
    """Offer the torch that the binary was built for, if its symbol is in one minor release only.

    Any other release that has the symbol would load the binary, and might then crash in it.
    """
    from abicheck.diagnose.torch.torch_release import can_be_built_for
    from abicheck.knowledge.torch_index import index_for

    index, symbols = index_for("linux", "x86_64"), incident.finding.symbols
    if index is None or not symbols or incident.facts.system in ("win32", "darwin"):
        return None
    releases = index.exporting(symbols)
    if not releases or len(can_be_built_for(symbols, index)) > 1:
        return None
    version = releases[-1].version
    if releases[-1] == index.releases[-1] or (incident.facts.torch or "").startswith(version):
        return None
    wanted = install("--force-reinstall", f"torch=={version}", "torchvision", "torchaudio")
    return fix(f"go to PyPI's torch {version}, the release that built it", wanted)
