"""windows-dll: Windows' own causes, which are its search rules and the Visual C++ runtime."""

import os
from collections.abc import Iterator
from dataclasses import replace

from abicheck.diagnose import missing_library, remedies
from abicheck.diagnose.case import Case, loads, names_of, needs
from abicheck.diagnose.missing_library import is_loadable
from abicheck.findings import Evidence, Finding
from abicheck.findings.actions import Remedy, one_way
from abicheck.findings.codes import CODES
from abicheck.findings.shorthand import conda, winget
from abicheck.kinds.platforms.windows import rules, search
from abicheck.knowledge import windows
from abicheck.knowledge.cuda_libraries import is_driver_library
from abicheck.loader.process import Loaded, MissingLibrary, MissingSymbol, Rejected
from abicheck.system.text import count, listed

_WINDOWS_SAYS = {
    126: "error 126, “The specified module could not be found”",
    127: "error 127, “The specified procedure could not be found”",
    193: "error 193, “%1 is not a valid Win32 application”",
    1114: "error 1114, “A dynamic link library (DLL) initialization routine failed”, or a crash",
}


def with_error_number(finding: Finding, case: Case) -> Finding:
    """Add what Windows itself would say, which is what the user has seen."""
    error = CODES[finding.code].windows_error
    if finding.code == "torch-abi/mixed-installation":
        error = 126 if case.missing_libraries else 127
    if error is None or case.resolution.loads:
        return finding
    says = Evidence("Windows says", _WINDOWS_SAYS[error])
    return replace(finding, evidence=(*finding.evidence, says))


def diagnose(case: Case) -> Iterator[Finding]:
    yield from _vc_runtime_missing(case)
    yield from _vc_runtime_too_old(case)
    yield from _old_mutexes(case)
    yield from _only_on_path(case)
    yield from _developers_runtime(case)
    yield from _endangers_torch(case)
    yield from _delay_loads(case)


def _redistributable(case: Case) -> Remedy:
    runtime = case.runtime
    if runtime.python.is_conda:  # Its own copy, beside python.exe, wins over System32's.
        return Remedy("update conda's Visual C++ runtime", (conda("vc14_runtime>=14.40", None),))
    name = windows.REDISTRIBUTABLE_NAMES.get(runtime.platform.machine, "x64")
    return Remedy(
        "install Microsoft's current Visual C++ Redistributable "
        f"(https://aka.ms/vs/17/release/vc_redist.{name}.exe)",
        (winget(f"Microsoft.VCRedist.2015+.{name}"),),
    )


def _update_runtime(case: Case, old: Loaded | None) -> Remedy:
    """Return the way to replace this copy. The redistributable replaces only System32's."""
    way, python = _redistributable(case), case.runtime.python
    if old is None or old.route == "System32":
        return way
    if python.is_conda and os.path.dirname(old.path) == python.prefix:
        return way
    return way._replace(summary=f"rename {old.path}, which hides System32's, and {way.summary}")


def _vc_runtime_missing(case: Case) -> Iterator[Finding]:
    if problems := case.claim(MissingLibrary, lambda p: windows.is_vc_runtime(p.name)):
        yield Finding(
            "windows-dll/vc-runtime-missing",
            f"needs {listed(p.name for p in problems)}: "
            "the Visual C++ runtime is not installed, or is too old",
            evidence=tuple(case.needed_by(problems)),
            library=problems[0].name,
            tried=missing_library.tried(problems),
            advice=(_redistributable(case),),
        )


def _vc_runtime_too_old(case: Case) -> Iterator[Finding]:
    problems = case.claim(MissingSymbol, lambda p: windows.is_vc_runtime(p.symbol.library or ""))
    if problems:
        name, symbols = problems[0].symbol.library or "", names_of(problems)
        yield Finding(
            "windows-dll/vc-runtime-too-old",
            f"the {name} that loads here is too old: it lacks {count(len(symbols), 'export')}",
            evidence=(*needs(symbols), *case.needed_by(problems), *loads(case.library(name))),
            library=name,
            symbols=symbols,
            advice=(_update_runtime(case, case.library(name)),),
        )


def _old_mutexes(case: Case) -> Iterator[Finding]:
    if problems := case.claim(Rejected, lambda p: p.reason == "old-vc-runtime"):
        first, library = problems[0], case.library(windows.CXX_LIBRARY)
        subject = "it" if first.path == case.target.path else os.path.basename(first.path)
        yield Finding(
            "windows-dll/old-msvcp140",
            f"{subject} {first.detail}, which crashes at its first std::mutex",
            evidence=loads(library),
            library=windows.CXX_LIBRARY,
            confidence="likely",
            advice=(_update_runtime(case, library),),
        )


def _endangers_torch(case: Case) -> Iterator[Finding]:
    """Warn of an old copy inside a package, which does harm if that package is imported first."""
    path, owner = case.target.path, case.target.distribution
    libraries = [loaded.binary for loaded in case.scene.process.libraries]
    if os.path.basename(path).lower() != windows.CXX_LIBRARY or case.binary in libraries:
        return
    version = case.binary and rules.version_without_new_mutexes(case.binary.file)
    if version and any(map(rules.needs_new_mutexes, libraries)):
        package = owner.name if owner else "its package"
        yield Finding(
            "windows-dll/old-msvcp140-in-package",
            f"this copy is {version}: if {package} is imported before torch, torch gets it "
            "and fails with error 1114",
            "warning",
            library=windows.CXX_LIBRARY,
            advice=one_way(f"import torch before {package}, or rename this file"),
        )


def dll_on_path(name: str, case: Case) -> str | None:
    paths = (
        search.find(case.scene.files, folder.path, name) for folder in search.on_path(case.runtime)
    )
    return next((path for path in paths if path and is_loadable(path, case)), None)


def _only_on_path(case: Case) -> Iterator[Finding]:
    if problems := case.claim(MissingLibrary, lambda p: dll_on_path(p.name, case)):
        evidence, way = missing_library.search(case, problems)
        names = listed(problem.name for problem in problems)
        yield Finding(
            "windows-dll/only-on-path",
            f"needs {names}, found only on PATH, where Python 3.8 and later do not look",
            evidence=evidence,
            library=problems[0].name,
            tried=missing_library.tried(problems),
            advice=(
                way
                or Remedy(f"the copy on PATH would not do: install the {names} it was built with"),
            ),
        )


def _developers_runtime(case: Case) -> Iterator[Finding]:
    if problems := case.claim(MissingLibrary, lambda p: windows.is_developers_only(p.name)):
        owner = case.target.distribution
        other = f"install another release of {owner.name}" if owner else "build it in release mode"
        yield Finding(
            "windows-dll/developers-runtime",
            f"needs {listed(p.name for p in problems)}, which only Visual Studio installs",
            evidence=tuple(case.needed_by(problems)),
            library=problems[0].name,
            advice=one_way(f"{other}, or install Visual Studio's C++ build tools"),
        )


def _delay_loads(case: Case) -> Iterator[Finding]:
    """Warn of delayed loads that would fail. It is no error, since they may be optional."""
    deferred = case.resolution.deferred
    absent = [
        p for p in deferred if isinstance(p, MissingLibrary) and not is_driver_library(p.name)
    ]
    lacking = [p for p in deferred if isinstance(p, MissingSymbol)]
    damaged = [p for p in deferred if isinstance(p, Rejected)]
    names = [
        *(problem.name for problem in absent),
        *(problem.symbol.library or "" for problem in lacking),
        *(os.path.basename(problem.path) for problem in damaged),
    ]
    if not names:
        return
    evidence = [Evidence("not found", problem.name) for problem in absent]
    evidence += [Evidence("refused", f"{p.path}, which {p.detail}") for p in damaged]
    on_path = Remedy("put its folder on PATH: a delayed load does not use os.add_dll_directory")
    yield Finding(
        "windows-dll/delay-load",
        f"it loads, but would crash at a call into {listed(names)}, which it loads only then",
        "warning",
        (*evidence, *needs(names_of(lacking))),
        advice=(on_path if absent else remedies.rebuild(case),),
        library=names[0],
        symbols=names_of(lacking),
        tried=missing_library.tried(absent),
    )
