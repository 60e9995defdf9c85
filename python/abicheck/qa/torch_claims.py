"""Checks that the binaries work with the torch releases that are claimed for the wheel.

The claims come from its metadata, from its name and from the configuration.
"""

import re
from collections.abc import Sequence
from typing import Any

from abicheck.binary.demangle import demangle
from abicheck.diagnose.torch.torch_release import minors, named, with_other_strings
from abicheck.findings import Evidence, Severity
from abicheck.knowledge.symbols import is_torch_library
from abicheck.knowledge.torch_index import Release, TorchIndex, assert_index
from abicheck.knowledge.torch_wheels import patches_of
from abicheck.qa.contents import Member
from abicheck.qa.parts import Parts, Role
from abicheck.qa.torch_fit import TorchFit
from abicheck.system.text import listed, minor_release, numbers

_FAR_FUTURE = "2.998.0"
_IMPORTS_TORCH = r"(?m)^[ \t]*(?:import|from) torch\b"


def check(fit: TorchFit, required: Sequence[str]) -> None:
    wheel, promises = fit.wheel, fit.wheel.promises
    # Users pick a wheel that names its torch by hand, so its Requires-Dist seldom matters.
    severity: Severity = "warning" if promises.torch else "error"
    if fit.fits and "torch" not in promises.dependencies:
        _undeclared(fit, severity)
    elif fit.fits:
        if fit.index:
            _check_range(fit, fit.index, severity)
        _check_width(fit)
    if fit.index:
        _check_name(fit, fit.index)
        _check_string_abi(fit, fit.index)
    for version in required:
        if promises.torch and minor_release(version) not in promises.torch:
            wheel.not_checked.append(f"torch {version}, which is required: its name states another")
            wheel.passed_over.add(version)
        else:
            _check_required(fit, version)


def _requirement_to_use(fit: TorchFit) -> str:
    """Suggest the one release that built the wheel, or a range if no binary is tied to one."""
    if tied := list(filter(fit.is_tied, fit.fits)):
        each = list(filter(None, map(fit.built_for, tied)))
        failing = {r.minor for r in fit.releases} - set(minors(filter(fit.supports, fit.releases)))
        built = [m for m in assert_index().minors if m not in failing and all(m in x for x in each)]
        built = [minor for minor in built if minor in fit.wheel.promises.torch] or built
        if len(built) == 1:
            return f"require torch=={built[0]}.*"
        if built:
            which = f" ({named(built)})" if each else ""
            return f"require only the minor release that built it{which}, as torch==X.Y.*"
    known = minors(fit.releases)
    good = minors(release for release in fit.releases if fit.supports(release))
    if tied or not good or any(found.releases is None for found in fit.fits.values()):
        return "build every binary against one torch release, and require that one"
    first = last = known.index(good[-1])
    while first and known[first - 1] in good:
        first -= 1
    major, minor = numbers(known[last])
    if last == len(known) - 1 and all(found.is_stable for found in fit.fits.values()):
        return f"require torch>={known[first]}"
    if first == last:
        return f"require torch=={known[last]}.*"
    return f"require torch>={known[first]},<{major}.{minor + 1}"


def _undeclared(fit: TorchFit, severity: Severity) -> None:
    """Report once that the wheel does not require the torch that its binaries use."""
    parts = Parts(fit.wheel, fit.fits)
    # An optional bridge that is not linked to torch is loaded only once the caller has loaded it.
    users = [m for m in fit.fits if m.links_torch or parts.role(m) is Role.MAIN]
    if not users:
        return
    first = max(users, key=parts.role)
    # Projects that import torch often leave it out, so that pip keeps the build the user chose.
    is_deliberate = any(re.search(_IMPORTS_TORCH, source) for source in fit.wheel.sources)
    others = [member.name for member in users if member is not first]
    first.report(
        "packaging/torch-undeclared",
        f"it {'is linked to' if first.links_torch else 'calls'} torch, "
        "but the wheel does not require torch",
        _requirement_to_use(fit),
        "warning" if is_deliberate or parts.role(first) is not Role.MAIN else severity,
        evidence=(Evidence("also needed by", listed(others, 2)),) if others else (),
    )


def _declared(fit: TorchFit) -> str:
    promises = fit.wheel.promises
    return listed(
        str(x) for python in promises.pythons for x in promises.torch_requirements(python)
    )


def _check_range(fit: TorchFit, index: TorchIndex, severity: Severity) -> None:
    admitted = fit.admitted
    if not admitted:
        fit.wheel.not_checked.append(f"{_declared(fit)}: it admits no torch that is indexed")
        return
    failures: dict[Member, list[Release]] = {}
    for release in admitted:
        for member in fit.failing(release):
            failures.setdefault(member, []).append(release)
    fix, is_open = _requirement_to_use(fit), fit.admits(_FAR_FUTURE)
    for member in fit.fits:
        if member in failures and _fits_another_build(fit, index, member):
            message = (
                f"is for torch {fit.picked_for(member)}, but fits only its builds "
                "with the other C++ string ABI than PyPI's"
            )
            cure = "build it against PyPI's torch"
            member.report("packaging/torch-other-build", message, cure, "warning")
        elif member in failures:
            message = (
                f"does not fit torch {_as_ranges(failures[member], index)}, "
                f"which the wheel's requirement {_declared(fit)} admits"
            )
            missing = _missing(fit, index, member, failures[member][-1])
            member.report("packaging/torch-range", message, fix, severity, **missing)
    if fileless := list(filter(fit.lacks_a_file_for, admitted)):
        # The package may do without a file there, or fall back on the nearest one.
        message = (
            f"it has a file for each torch release, but none for {_as_ranges(fileless, index)}, "
            f"which its requirement {_declared(fit)} admits"
        )
        fit.wheel.report("packaging/torch-range", message, fix, "warning")
    if is_open:
        fit.wheel.not_checked.append(f"torch after {index.releases[-1].version}: not indexed")


def _check_width(fit: TorchFit) -> None:
    """Warn of a binary that is tied to one minor release, if the requirement admits more."""
    is_open = fit.admits(_FAR_FUTURE)
    is_reported = any(f.code == "packaging/torch-range" for m in fit.fits for f in m.findings)
    if is_reported or not (is_open or len(fit.admitted_minors) > 1):
        return
    admits = "has no upper bound" if is_open else f"admits {named(fit.admitted_minors)}"
    message = (
        f"uses torch's C++ ABI, which changes with each release, but {_declared(fit)} {admits}"
    )
    fix = _requirement_to_use(fit)
    for member in filter(fit.is_tied, fit.fits):
        member.report("packaging/torch-range-open", message, fix, "warning")


def _fits_another_build(fit: TorchFit, index: TorchIndex, member: Member) -> bool:
    """Return whether a file that is named for a release fits its build with the other strings."""
    return fit.picked_for(member) in minors(with_other_strings(fit.fits[member].symbols, index))


def _as_ranges(releases: Sequence[Release], index: TorchIndex) -> str:
    known, wanted = minors(index.releases), minors(releases)
    runs: list[list[str]] = []
    for at, minor in enumerate(known):
        if minor in wanted:
            if not runs or known[at - 1] != runs[-1][-1]:
                runs.append([])
            runs[-1].append(minor)
    return listed(run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs)


def _missing(fit: TorchFit, index: TorchIndex, member: Member, release: Release) -> dict[str, Any]:
    """Return a finding's symbols and evidence: what a binary needs and the release lacks."""
    found, bit = fit.fits[member], index.releases.index(release)
    symbols = tuple(name for name in found.symbols if not index.set_of(name) >> bit & 1)
    built = fit.built_for(member)
    fits = f"torch {named(built)}" if built else "no indexed torch"
    more = f" and {len(symbols) - 1} more" if len(symbols) > 1 else ""
    lacks = [Evidence(f"{release.version} lacks", demangle(name) + more) for name in symbols[:1]]
    evidence = (Evidence("fits" if found.is_stable else "built for", fits), *lacks)
    return {"evidence": evidence, "symbols": symbols}


def _check_name(fit: TorchFit, index: TorchIndex) -> None:
    meanings = fit.wheel.promises.torch
    stated = [release for release in index.releases if release.minor in meanings]
    if meanings and not stated:
        fit.wheel.not_checked.append(f"torch {meanings[0]}, which its name states: not indexed")
    failing = [fit.failing(release) for release in stated]
    for member in failing[-1] if stated and all(failing) else ():
        message = f"does not fit torch {stated[-1].minor}, which the wheel's name states"
        fix = "build it against that torch, or correct the name"
        member.report(
            "packaging/torch-in-name", message, fix, **_missing(fit, index, member, stated[-1])
        )


def _check_string_abi(fit: TorchFit, index: TorchIndex) -> None:
    """Report a binary that fits only a torch built with the other C++ string ABI.

    Some releases were built with both ABIs, but an installer takes the build on PyPI.
    """
    if fit.wheel.promises.cxx11abi is not None or fit.wheel.promises.system == "win32":
        return
    for member, found in fit.fits.items():
        built = fit.built_for(member)
        if (
            built
            and found.releases
            and set(built).isdisjoint(minors(index.exporting(found.symbols)))
        ):
            member.report(
                "packaging/torch-other-build",
                "fits no torch from PyPI; at best, one built with the other C++ string ABI",
                "build against PyPI's torch, or put cxx11abiTRUE or FALSE in the name",
                "warning" if fit.wheel.promises.label.strip() else "error",
            )


def _check_required(fit: TorchFit, version: str) -> None:
    wheel, index, code = fit.wheel, fit.index, "packaging/torch-unsupported"
    release = index and (index.release(version) or index.release(minor_release(version)))
    patches = [version] if version.count(".") == 2 else patches_of(version)
    lines = [wheel.promises.torch_requirements(python) for python in wheel.promises.pythons]
    if not any(all(line.admits(patch) for line in both) for both in lines for patch in patches):
        message = f"torch {version} must be supported, but the wheel requires {_declared(fit)}"
        wheel.report(code, message, "build a wheel for that release, or take it off the list")
    elif not fit.fits:
        if any(is_torch_library(member.name) for member in wheel.members):
            wheel.could_not_check(
                f"torch {version}, which must be supported: it holds its own torch"
            )
    elif not index or not release:
        where = "" if index else f" for {wheel.promises.platforms[0]}"
        wheel.could_not_check(f"torch {version}, which must be supported: not indexed{where}")
    elif fit.lacks_a_file_for(release):
        message = f"torch {version} must be supported, but the wheel has files for others only"
        wheel.report(code, message, "add a file for that release, or take it off the list")
    else:
        message = f"does not fit torch {version}, which must be supported"
        fix = "keep to torch's stable ABI, or build a wheel for each release"
        # If its name states the release, `_check_name` has reported these.
        for member in () if wheel.promises.torch else fit.failing(release):
            member.report(code, message, fix, **_missing(fit, index, member, release))
        if version not in (release.version, release.minor):
            wheel.not_checked.append(f"torch {version} itself: {release.version} stands in for it")
        if fit.unindexed:
            libraries = listed(fit.unindexed)
            wheel.could_not_check(
                f"torch {version}, which must be supported: no {libraries} is indexed"
            )
