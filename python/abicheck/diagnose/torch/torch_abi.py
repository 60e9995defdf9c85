"""torch-abi and cxx11-abi: built against another torch release, variant or string ABI."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from abicheck.binary.demangle import demangle
from abicheck.binary.model import Binary, Import
from abicheck.diagnose import remedies, signatures
from abicheck.diagnose.case import EXAMPLES, Case, names_of, needs
from abicheck.diagnose.torch import builder, torch_release
from abicheck.findings import Evidence, Finding
from abicheck.findings.actions import Remedy, Way, one_way
from abicheck.findings.needs import Reinstall, TorchMismatch, TorchThatBuilt
from abicheck.knowledge.symbols import (
    ACCELERATORS,
    accelerator_in,
    is_dll,
    is_torch_library,
    origin_of,
)
from abicheck.knowledge.torch_index import Release
from abicheck.loader.process import Loaded, MissingLibrary, MissingSymbol, Problem
from abicheck.machine.runtime import Torch
from abicheck.packages import modules
from abicheck.system.paths import is_within
from abicheck.system.text import listed, minor_release

_WITHOUT_THE_FLAG = Remedy(
    "rebuild it against this torch in a clean build folder, with any -D_GLIBCXX_USE_CXX11_ABI of "
    "your own taken out of its setup.py and CXXFLAGS"
)
_MOST_COMPARED = 60  # each costs a search of torch's names, and only two are shown


def diagnose(case: Case) -> Iterator[Finding]:
    if case.resolution.loads:
        return
    torch = case.runtime.torch
    if torch and (foreign := _of_another_torch(case, torch)):
        yield _fault_inside_torch(case, torch, foreign, ())
        return
    offered = [x.binary for x in case.scene.process.libraries if is_torch_library(x.path)]
    lacking = case.claim(MissingLibrary, lambda p: is_torch_library(p.name))
    problems = case.claim(MissingSymbol, lambda p: _is_lacking(p.symbol, offered))
    libraries = list(dict.fromkeys(problem.name for problem in lacking))
    if torch is None:
        if libraries or problems:
            yield _no_torch(case, next(iter(libraries), None))
        return
    absent = {accelerator_in(name) for name in libraries}
    # What a missing library would have defined proves nothing about the release.
    symbols = tuple(name for name in names_of(problems) if accelerator_in(name) not in absent)
    everything: list[MissingLibrary | MissingSymbol] = [*lacking, *problems]
    if not everything:
        return
    if any(is_within(problem.user.path, torch.root) for problem in everything):
        yield _fault_inside_torch(case, torch, everything, symbols)
        return
    instead = {name: signatures.offered_instead(name, offered) for name in symbols[:_MOST_COMPARED]}
    other_strings = tuple(
        name for name in instead if signatures.is_string_abi_mismatch(name, instead[name])
    )
    user = (problems or lacking)[0].user.binary
    asked = torch_release.torch_imports(user, [x.binary for x in case.resolution.closure])
    way = _way_out(case, user)
    if len(other_strings) < len(instead):
        changed = tuple(name for name in symbols if name not in other_strings)
        message = headline(torch.version, torch_release.by_contents(user, asked))
        telling = sorted(changed, key=lambda name: (not instead.get(name), len(name)))
        finding = Finding("torch-abi/missing-symbol", message, symbols=changed, advice=(way,))
        yield replace(finding, evidence=tuple(needs(telling, instead)))
    if other_strings:
        finding = signatures.other_strings(
            other_strings, instead[other_strings[0]][0], "this torch", way
        )
        is_the_users = not (case.target.entry or case.target.distribution)
        is_all = len(other_strings) == len(instead)
        yield (
            replace(finding, advice=(_WITHOUT_THE_FLAG, way))
            if is_the_users and is_all
            else finding
        )
    if libraries:
        yield _other_variant(torch, libraries, way)


def _of_another_torch(case: Case, torch: Torch) -> list[MissingLibrary]:
    """Claim the libraries that are missed only because a variable brings in another torch's."""
    problems = case.resolution.problems
    is_lacking = any(isinstance(problem, MissingLibrary) for problem in problems)
    if not (is_lacking and remedies.without_folder(case, problems, *_outsiders(case, torch))):
        return []
    case.claim(MissingSymbol)
    return case.claim(MissingLibrary)


def _outsiders(case: Case, torch: Torch) -> list[Loaded]:
    libraries = (x for x in case.resolution.closure if is_torch_library(x.path))
    return [x for x in libraries if not is_within(x.path, torch.root)]


def _is_lacking(symbol: Import, libraries: list[Binary]) -> bool:
    name, _, library = symbol
    if library and is_dll(library):  # Windows asks that one DLL, and no other
        return is_torch_library(library)
    return origin_of(name) == "torch" and not any(b.symbols.defines(name) for b in libraries)


def headline(ours: str | None, releases: Sequence[str] | None) -> str:
    """Say what a binary was built for, given the minor releases that can have built it."""
    have = f"; you have {minor_release(ours)}" if ours else ""
    if releases is None:
        return f"built for another torch{have}"
    if not releases:
        return f"built for a torch that is not any release I know{have}"
    if ours and minor_release(ours) in releases:
        return (
            f"built for another build or patch release of torch {minor_release(ours)} than {ours}"
        )
    return f"built for torch {torch_release.named(releases)}{have}"


def _other_variant(torch: Torch, libraries: list[str], way: Way) -> Finding:
    wanted = ACCELERATORS.get(next(filter(None, map(accelerator_in, libraries)), ""))
    ours = "ROCm" if torch.hip else "CUDA" if torch.cuda else "CPU-only"
    message = f"built against a torch that has {listed(libraries)}, which {torch.version} lacks"
    if wanted and wanted != ours:
        message = f"built for a {wanted} torch, but {torch.version} is a {ours} build"
    return Finding(
        "torch-abi/other-variant",
        message,
        evidence=(Evidence("needs", listed(libraries)),),
        library=libraries[0],
        advice=(way,),
    )


def _fault_inside_torch(
    case: Case, torch: Torch, problems: Sequence[Problem], symbols: tuple[str, ...]
) -> Finding:
    """Report that one of torch's libraries fails on another, from elsewhere or another build."""
    outsiders = _outsiders(case, torch)
    owner = case.scene.installed.distribution("torch")
    again = Reinstall(owner.subject) if owner else Remedy("reinstall torch")
    missing = [problem.name for problem in problems if isinstance(problem, MissingLibrary)]
    evidence = [Evidence("needs", name) for name in missing[:EXAMPLES]]
    evidence += [Evidence("needs", demangle(name)) for name in symbols[:EXAMPLES]]
    evidence += [Evidence("loads", f"{x.path}, through {x.route}") for x in outsiders[:EXAMPLES]]
    apart = remedies.without_folder(case, problems, *outsiders)
    finding = mixed_installation(symbols, apart or again)
    message = "another torch's libraries load in place of its own" if apart else finding.message
    return replace(finding, message=message, evidence=tuple(dict.fromkeys(evidence)))


def mixed_installation(symbols: tuple[str, ...], way: Way) -> Finding:
    message = "torch's own libraries are incomplete, or come from different builds"
    return Finding("torch-abi/mixed-installation", message, symbols=symbols, advice=(way,))


def _no_torch(case: Case, library: str | None) -> Finding:
    message = f"needs torch, which {case.runtime.python.executable} does not have"
    advice = one_way("pass the interpreter that has torch as --python, or a torch wheel as --with")
    return Finding("torch-abi/no-torch", message, library=library, advice=advice)


def diagnose_loadable(case: Case) -> Iterator[Finding]:
    """Report a binary whose symbols resolve, although it was made for another torch release."""
    torch, binary, owner = case.runtime.torch, case.binary, case.target.distribution
    if not (torch and binary and case.resolution.loads and modules.links_torch(binary)):
        return
    if builder.is_tied_to_a_release(case.target.path, binary, case.scene):
        minors, objection = builder.builder_of(case.target, binary, case.scene)
        if objection:
            yield Finding(
                "torch-abi/pin-mismatch",
                f"built for torch {torch_release.named(minors)}; you have "
                f"{minor_release(torch.version)}. It loads, but can crash or give wrong results",
                objection.severity or "warning",
                (Evidence("going by", objection.text),),
                advice=(_way_out(case),),
                confidence="likely",
            )
            return
    pins = owner.requirements_on("torch") if owner else ()
    if owner and (pin := next((pin for pin in pins if not pin.admits(torch.version)), None)):
        yield Finding(
            "torch-abi/pin-mismatch",
            f"its symbols resolve, but {owner.name} requires {pin} and you have {torch.version}",
            "warning",
            advice=(TorchMismatch(owner.subject),),
        )


def _way_out(case: Case, user: Binary | None = None) -> Way:
    """Return the need for a binary and a torch that fit. `user` is any other library at fault."""
    if case.target.entry:
        return remedies.rebuild(case)
    binary, owner, torch = user or case.binary, case.target.distribution, case.runtime.torch
    releases, why = _releases(case, binary) if binary else ([], "")
    binaries = torch_release.users_of_torch(case.scene.files, owner.binaries if owner else ())
    if why:  # A package with a binary for each torch has no release that they all fit.
        releases = torch_release.fitted_by_all(binaries, releases) or releases
    needed = (name for each in (*binaries, case.binary) if each for name in each.needed)
    lacks_cuda = not (torch and torch.cuda) and any(map(accelerator_in, needed))
    package, versions = case.target.subject, tuple(release.version for release in releases)
    return TorchMismatch(package, TorchThatBuilt(package, versions, why, lacks_cuda))


def _releases(case: Case, binary: Binary) -> tuple[list[Release], str]:
    """Return the releases that a binary may work with, and why it is sure to, if it is."""
    index = torch_release.index_of(binary)
    asked = torch_release.torch_imports(binary, [x.binary for x in case.resolution.closure])
    if not (index and asked):
        return [], ""
    releases = index.exporting(asked)
    if not torch_release.uses_cxx_abi(asked):
        return releases, "which has all that it uses of the stable ABI"
    owner = case.scene.installed.distribution("torch")
    if owner and owner.installer == "conda" and any("cxx11" in name for name in asked):
        releases = [*torch_release.with_other_strings(asked, index), *releases]
    minors = builder.builder_of(case.target, binary, case.scene).minors
    releases = [release for release in releases if release.minor in minors]
    return releases, "the release that built it" if len(minors) == 1 else ""
