"""cuda-libraries: one of NVIDIA's libraries is missing, shadowed, or mixed with another version."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from abicheck.diagnose import commands, missing_library, remedies
from abicheck.diagnose.case import Case, how_found, names_of, needs
from abicheck.diagnose.platform_diagnosis import diagnosis_of
from abicheck.diagnose.platforms import Platform
from abicheck.diagnose.scene import Scene
from abicheck.findings import Evidence, Finding, Fix
from abicheck.findings.actions import (
    Install,
    set_variable,
)
from abicheck.knowledge import cuda_libraries as known
from abicheck.knowledge.symbols import is_bundled_name, name_key, origin_of
from abicheck.loader.process import Loaded, MissingLibrary, MissingSymbol, MissingVersion, Problem
from abicheck.packages import modules
from abicheck.system.paths import is_within
from abicheck.system.text import listed, numbers


def diagnose(case: Case) -> Iterator[Finding]:
    yield from _wrong_copy(case)
    missing = case.claim(
        MissingLibrary, lambda p: known.cuda_library(p.name) and not is_bundled_name(p.name)
    )
    if missing:
        yield _missing(case, missing)
    driver = case.claim(MissingLibrary, lambda p: known.is_driver_library(p.name))
    if driver:
        finding = no_driver(driver[0].name, case.scene.platform)
        yield finding.as_note() if case.runtime.assumed else finding  # That machine has one.


def no_driver(library: str, platform: Platform) -> Finding:
    message = f"needs {library}, a part of the NVIDIA driver, which is not installed here"
    return Finding(
        "driver/not-installed", message, library=library, fix=Fix(platform.driver_advice)
    )


def not_found(names: Sequence[str], torchs_cuda: int | None, fix: Fix) -> Finding:
    theirs = next(filter(None, map(known.cuda_major_of, names)), None)
    finding = replace(missing_library.not_found(names, fix), code="cuda-libraries/missing")
    if not theirs or not torchs_cuda or theirs == torchs_cuda:
        return finding
    message = f"built for CUDA {theirs}, but this torch brings CUDA {torchs_cuda}"
    return replace(finding, message=f"{message}: it lacks {listed(names)}")


def other_version(name: str, symbols: tuple[str, ...], fix: Fix) -> Finding:
    message = f"the {name} that loads here is not the version that it needs"
    return Finding("cuda-libraries/mixed-versions", message, library=name, symbols=symbols, fix=fix)


def _missing(case: Case, problems: list[MissingLibrary]) -> Finding:
    names = list(dict.fromkeys(problem.name for problem in problems))
    ours = _torch_cuda(case)
    theirs = next(filter(None, map(known.cuda_major_of, names)), None)
    matching = None
    if theirs and theirs != ours and (case.target.entry or modules.links_torch(case.binary)):
        matching = remedies.matching_build(case) if case.runtime.torch else None
    evidence, nearby = missing_library.search(case, problems)
    restore, wheels = missing_library.restore(case, names), _wheels(case, names, theirs or ours)
    fix = remedies.first_of(matching, restore, _torchs_own(case, problems), nearby, wheels)
    return replace(
        not_found(names, ours, fix), evidence=evidence, tried=missing_library.tried(problems)
    )


def _torch_cuda(case: Case) -> int | None:
    torch = case.runtime.torch
    return next(iter(numbers(torch.cuda or "")), None) if torch else None


def _torchs_own(case: Case, problems: Sequence[Problem]) -> Fix | None:
    """Asking for the torch that is installed changes only the wheels that it depends on."""
    torch, owner = case.runtime.torch, case.scene.installed.distribution("torch")
    opened = (problem.user.chain()[0].path for problem in problems if problem.user)
    if not (torch and owner and any(is_within(path, torch.root) for path in opened)):
        return None
    if case.scene.platform.torch_bundles_cuda:
        return remedies.reinstall(case.scene, owner)
    if not any("nvidia" in line or "cuda" in line for line in owner.headers("Requires-Dist")):
        return None
    pinned = commands.install(
        case.runtime, Install((f"torch=={owner.version}",), with_dependencies=True)
    )
    return Fix("install the NVIDIA wheels that this torch pins", pinned)


def _wheels(case: Case, names: list[str], cuda: int | None) -> Fix:
    if cuda is None or cuda < known.OLDEST_WITH_WHEELS:
        return Fix("install the CUDA toolkit that it was built with, or a build for a newer one")
    return diagnosis_of(case.scene).cuda_install_fix(case.runtime, names, cuda)


def _wrong_copy(case: Case) -> Iterator[Finding]:
    versions = case.claim(MissingVersion, lambda p: known.cuda_library(p.library))
    problems = case.claim(MissingSymbol, lambda p: _provider(p, case))
    if not versions and not problems:
        return
    provider = versions[0].provider if versions else _provider(problems[0], case)
    name = os.path.basename(provider.path) if provider else versions[0].library
    everything: list[Problem] = [*versions, *problems]
    symbols = names_of(problems)
    evidence = [Evidence("needs", f"version {p.version}") for p in versions[:1]]
    evidence += [*needs(symbols), *case.needed_by(everything)]
    if provider:
        evidence.append(
            Evidence("loads", f"{case.scene.files.real_path(provider.path)}, {how_found(provider)}")
        )
    unshadow = remedies.without_folder(case, everything, provider)
    fix = unshadow or _torchs_own(case, everything) or remedies.matching_build(case)
    finding = replace(other_version(name, symbols, fix), evidence=tuple(evidence))
    if provider and unshadow:
        message = f"{provider.route} brings in a {name} of another version"
        finding = replace(finding, code="cuda-libraries/shadowed", message=message)
    yield finding


def _provider(problem: MissingSymbol, case: Case) -> Loaded | None:
    """The NVIDIA library, present in the process, that ought to have defined a symbol."""
    name, _, library = problem.symbol
    if library is None:
        if origin_of(name) != "cuda" or case.missing_libraries:
            return None
        library = "cudart" if name.lstrip("_").startswith("cuda") else name.lstrip("_")
    wanted = known.cuda_library(library)
    if wanted is None or library in case.missing_libraries:
        return None
    alike = [x for x in case.resolution.closure if known.cuda_library(x.path) is wanted]
    return next(
        (x for x in alike if name_key(x.binary.soname or "") == name_key(library)),
        next(iter(alike), None),
    )


def shadowed_in_process(scene: Scene) -> Iterator[Finding]:
    """torch imports, but on other copies than its own. Such a mix tends to fail at first use."""
    torch = scene.runtime.torch
    own = {os.path.basename(p.path): p.path for p in (torch.preloads if torch else ()) if p.path}
    forced = [
        loaded
        for loaded in scene.process.libraries
        if loaded.route == "LD_LIBRARY_PATH"
        and not scene.files.same_file(
            loaded.path, own.get(os.path.basename(loaded.path), loaded.path)
        )
    ]
    if forced and not scene.process.failure:
        value = remedies.value_without(scene, "LD_LIBRARY_PATH", forced)
        names = listed(os.path.basename(loaded.path) for loaded in forced)
        yield Finding(
            "cuda-libraries/shadowed",
            f"LD_LIBRARY_PATH makes torch load {names} in place of the copies installed with it",
            severity="warning",
            evidence=tuple(Evidence("loads", scene.files.real_path(x.path)) for x in forced[:3]),
            library=os.path.basename(forced[0].path),
            fix=Fix("let torch use its own", (set_variable("LD_LIBRARY_PATH", value),)),
        )
