"""cuda-libraries: one of NVIDIA's libraries is missing, shadowed, or mixed with another version."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from abicheck.diagnose import missing_library, remedies
from abicheck.diagnose.case import Case, how_found, names_of, needs
from abicheck.diagnose.driver import torchs_cuda
from abicheck.diagnose.scene import Scene
from abicheck.findings import Evidence, Finding
from abicheck.findings.actions import SetVariable, Way, one_way, ways
from abicheck.findings.needs import OwnRequirements, Reinstall, SupplyLibrary
from abicheck.knowledge import cuda_libraries as known
from abicheck.knowledge.symbols import is_bundled_name, name_key, origin_of
from abicheck.loader.process import Loaded, MissingLibrary, MissingSymbol, MissingVersion, Problem
from abicheck.packages import modules
from abicheck.system.paths import is_within
from abicheck.system.text import listed


def diagnose(case: Case) -> Iterator[Finding]:
    yield from _wrong_copy(case)
    missing = case.claim(
        MissingLibrary, lambda p: known.cuda_library(p.name) and not is_bundled_name(p.name)
    )
    if missing:
        yield _missing(case, missing)
    if driver := case.claim(MissingLibrary, lambda p: known.is_driver_library(p.name)):
        finding = no_driver(driver[0].name, case.scene.platform.driver_advice)
        yield finding.as_note() if case.runtime.assumed else finding  # That machine has one.


def no_driver(library: str, what_to_do: str) -> Finding:
    message = f"needs {library}, a part of the NVIDIA driver, which is not installed here"
    return Finding("driver/not-installed", message, library=library, advice=one_way(what_to_do))


def not_found(names: Sequence[str], ours: int | None, *advice: Way) -> Finding:
    """Report NVIDIA's libraries as missing. `ours` is the major release of torch's CUDA."""
    theirs = next(filter(None, map(known.cuda_major_of, names)), None)
    finding = replace(missing_library.not_found(names, *advice), code="cuda-libraries/missing")
    if not theirs or not ours or theirs == ours:
        return finding
    message = f"built for CUDA {theirs}, but this torch brings CUDA {ours}"
    return replace(finding, message=f"{message}: it lacks {listed(names)}")


def other_version(name: str, symbols: tuple[str, ...], way: Way) -> Finding:
    message = f"the {name} that loads here is not the version that it needs"
    return Finding(
        "cuda-libraries/mixed-versions", message, library=name, symbols=symbols, advice=(way,)
    )


def _missing(case: Case, problems: list[MissingLibrary]) -> Finding:
    names = list(dict.fromkeys(problem.name for problem in problems))
    ours = torchs_cuda(case.runtime)
    theirs = next(filter(None, map(known.cuda_major_of, names)), None)
    matching = None
    if theirs and theirs != ours and (case.target.entry or modules.links_torch(case.binary)):
        matching = remedies.matching_build(case) if case.runtime.torch else None
    evidence, nearby = missing_library.search(case, problems)
    restore, declared = missing_library.restore(case, names), _declared_wheels(case)
    # Wheels in a folder of their own would leave a package that looks for its own still failing.
    wheels = declared or SupplyLibrary(tuple(names), theirs or ours)
    advice = ways(matching, restore, _torchs_own(case, problems), declared, nearby, wheels)
    return replace(
        not_found(names, ours, *advice), evidence=evidence, tried=missing_library.tried(problems)
    )


def _declared_wheels(case: Case) -> OwnRequirements | None:
    """Return the need for a package's own requirements, if it lacks NVIDIA's among them."""
    owner = case.target.distribution
    unmet = case.scene.installed.dependencies.unmet(owner) if owner else ()
    lacks_one = any(each.name.startswith(("nvidia-", "cuda-toolkit")) for each in unmet)
    return OwnRequirements(owner.subject) if owner and lacks_one else None


def _torchs_own(case: Case, problems: Sequence[Problem]) -> Way | None:
    """Return the need for the NVIDIA libraries that come with torch, if it is torch that fails."""
    torch, owner = case.runtime.torch, case.scene.installed.distribution("torch")
    opened = (problem.user.chain()[0].path for problem in problems if problem.user)
    if not (torch and owner and any(is_within(path, torch.root) for path in opened)):
        return None
    if case.scene.platform.torch_bundles_cuda:
        return Reinstall(owner.subject)
    pins_them = any("nvidia" in line or "cuda" in line for line in owner.headers("Requires-Dist"))
    return OwnRequirements(owner.subject) if pins_them else None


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
        where = case.scene.files.real_path(provider.path)
        evidence.append(Evidence("loads", f"{where}, {how_found(provider)}"))
    unshadow = remedies.without_folder(case, everything, provider)
    way = unshadow or _torchs_own(case, everything) or remedies.matching_build(case)
    finding = replace(other_version(name, symbols, way), evidence=tuple(evidence))
    if provider and unshadow:
        message = f"{provider.route} brings in a {name} of another version"
        finding = replace(finding, code="cuda-libraries/shadowed", message=message)
    yield finding


def _provider(problem: MissingSymbol, case: Case) -> Loaded | None:
    """Return the NVIDIA library, present in the process, that ought to have defined a symbol."""
    name, _, library = problem.symbol
    if library is None:
        if origin_of(name) != "cuda" or case.missing_libraries:
            return None
        library = "cudart" if name.lstrip("_").startswith("cuda") else name.lstrip("_")
    wanted = known.cuda_library(library)
    if wanted is None or library in case.missing_libraries:
        return None
    alike = [x for x in case.resolution.closure if known.cuda_library(x.path) is wanted]
    named = (x for x in alike if name_key(x.binary.soname or "") == name_key(library))
    return next(named, alike[0] if alike else None)


def shadowed_in_process(scene: Scene) -> Iterator[Finding]:
    """Warn if torch imports on other copies than its own. Such a mix tends to fail at first use."""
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
            advice=one_way("let torch use its own", SetVariable("LD_LIBRARY_PATH", value)),
        )
