"""Checks that something supplies each library that a binary needs, and that it will be found."""

import os
import re
from collections import defaultdict

from abicheck.findings import Evidence, Finding, Fix, Severity
from abicheck.knowledge import manylinux
from abicheck.knowledge.symbols import is_bundled_name, library_stem
from abicheck.knowledge.torch_wheels import comes_with_torch
from abicheck.qa.contents import ORIGIN, Contents, Member
from abicheck.qa.parts import Parts, Role
from abicheck.qa.suppliers import expected_torch, from_outside
from abicheck.qa.torch_fit import TorchFit
from abicheck.system.text import listed

# Systems and GPU vendors install to these folders, so they exist on the user's machine too.
_STANDARD_FOLDERS = (
    r"(?:/usr(?:/local)?)?/lib(?:64|/[\w-]+-linux-gnu)?/?|/usr/local/cuda/lib64/?|/opt/rocm/lib/?"
)
_SEVERITY: dict[Role, Severity] = {
    Role.MAIN: "error",
    Role.OPTIONAL: "warning",
    Role.PLUG_IN: "note",
}
_CALLED = {Role.OPTIONAL: "an optional part", Role.PLUG_IN: "a plug-in"}


def check(wheel: Contents, fit: TorchFit) -> None:
    torch = expected_torch(fit)
    users = _users_of_undeclared(wheel, torch)
    for name in sorted(manylinux.ON_NEARLY_EVERY_SYSTEM.intersection(users)):
        message = f"needs {name}, which nearly every Linux has, but which no platform tag promises"
        user, fix = users.pop(name)[0], "bundle it with auditwheel repair"
        user.report("packaging/undeclared-library", message, fix, "warning", library=name)
    _report_undeclared(wheel, users, torch if "torch" in wheel.promises.dependencies else None)
    reached = {folder for member in wheel.members for folder in member.relative_folders}
    for member in wheel.members:
        if member.binary.format == "elf":
            _check_build_paths(member)
            _check_reach(wheel, member, reached)


def _users_of_undeclared(wheel: Contents, torch: str | None) -> dict[str, list[Member]]:
    """Return each library that nothing supplies, with the binaries that name it."""
    users = defaultdict(list)
    for member in wheel.members:
        for name, supplier in from_outside(wheel, member, torch).items():
            if supplier:
                wheel.not_checked.append(f"that {supplier} supplies {name}")
            else:
                users[name].append(member)
    return users


def _report_undeclared(wheel: Contents, users: dict[str, list[Member]], torch: str | None) -> None:
    """Report each library once, on the most important of the binaries that need it."""
    parts = Parts(wheel, {member for members in users.values() for member in members})
    reported = defaultdict(list)
    for name, members in users.items():
        first = max(members, key=lambda member: (parts.role(member), member.is_module))
        reported[first, name.startswith("libpython")].append(name)
    for (first, _), names in reported.items():
        others = [member.name for name in names for member in users[name] if member is not first]
        first.findings.append(_undeclared(names, parts.role(first), others, torch))
    for member in filter(parts.fails, wheel.members):
        role = parts.role(member)
        reason = "needs a library that nothing supplies"
        member.verdict = (
            ("broken", f"it {reason}")
            if role is Role.MAIN
            else ("unused", f"it is {_CALLED[role]} that {reason}")
        )


def _undeclared(names: list[str], role: Role, other_users: list[str], torch: str | None) -> Finding:
    if role is Role.OPTIONAL and any(map(is_bundled_name, names)):
        # Only a tool that bundles libraries gives such a name, so no user can install this one.
        role = Role.MAIN
    if names[0].startswith("libpython"):
        fix = "do not link to libpython: many Pythons have none, and all export its symbols"
    elif role is Role.MAIN:
        fix = "bundle it (auditwheel repair, delvewheel repair), or depend on a wheel that has it"
    else:
        fix = "tell the users of this part what to install, or name a wheel that has it in an extra"
    subject = "" if role is Role.MAIN else f"is {_CALLED[role]} that "
    evidence = [Evidence("also needed by", listed(other_users, 2))] if other_users else []
    if torch and (dropped := list(filter(comes_with_torch, names))):
        evidence.append(Evidence(f"torch {torch}", f"does not bring {listed(dropped)}"))
    return Finding(
        "packaging/undeclared-library",
        f"{subject}needs {listed(names)}, "
        "which neither the wheel, its platform nor a dependency supplies",
        _SEVERITY[role],
        evidence=tuple(evidence),
        library=names[0],
        fix=Fix(fix),
    )


def _check_build_paths(member: Member) -> None:
    entries = [
        entry or "the current folder"
        for entry in member.search_path
        if not re.match(ORIGIN, entry) and not re.fullmatch(_STANDARD_FOLDERS, entry)
    ]
    if entries and any(member.search_path):
        message = "looks for libraries in a folder of the machine that built it"
        fix = "link with $ORIGIN-relative paths only, or set them with patchelf --set-rpath"
        shown = Evidence("RUNPATH" if member.binary.runpath else "RPATH", listed(entries))
        member.report("packaging/build-rpath", message, fix, "warning", evidence=(shown,))


def _check_reach(wheel: Contents, member: Member, reached: set[str]) -> None:
    """Warn of a bundled library that no RPATH leads to and that no Python file names.

    A library that Python code names may be loaded by that code before it is needed.
    """
    lost = [
        name
        for name in member.binary.needed
        if (found := wheel.bundled(name))
        and "/" not in name
        and (os.path.dirname(found.name) or ".") not in reached
        and not manylinux.is_allowed(name)
        and not comes_with_torch(name)
        and not _is_mentioned(wheel, name)
    ]
    if lost:
        message = f"needs {listed(lost)}, which is bundled, but in a folder that no RPATH leads to"
        fix = "add that folder to its RPATH, relative to $ORIGIN"
        member.report("packaging/library-out-of-reach", message, fix, "warning", library=lost[0])


def _is_mentioned(wheel: Contents, library: str) -> bool:
    stem = library_stem(library).rstrip("0123456789")
    return any(stem in source for source in wheel.sources)
