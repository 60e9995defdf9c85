"""The binaries in a wheel, read once for every check."""

import os
import posixpath
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from abicheck.binary.fatbin import GpuCode, read_gpu_code
from abicheck.binary.model import BadBinary, Binary, Import
from abicheck.binary.read import read_binary
from abicheck.binary.walk import walk
from abicheck.findings import Finding, Fix, Severity, Status
from abicheck.knowledge.symbols import is_torch_library, name_key
from abicheck.machine.disk import Disk
from abicheck.packages import modules, variants
from abicheck.packages.installed import Package
from abicheck.packages.wheel import Unpacked
from abicheck.qa.promises import Promises

ORIGIN = r"\$(?:ORIGIN|\{ORIGIN\})"


class Subject:
    """What a check can find fault with: a wheel, or one of its binaries."""

    findings: list[Finding]
    path: str | None = None  # A binary needs none, since its findings are listed under it.

    def report(
        self, code: str, message: str, fix: str, severity: Severity = "error", **more: Any
    ) -> None:
        """Add a finding. `more` are its other fields."""
        self.findings.append(Finding(code, message, severity, fix=Fix(fix), path=self.path, **more))


@dataclass(eq=False)
class Member(Subject):
    """One binary in the wheel."""

    name: str  # the path relative to site-packages
    binary: Binary
    imports: list[Import]
    gpu: GpuCode
    findings: list[Finding] = field(default_factory=list)
    # The status and its reason, where the finding that explains them is on another binary.
    verdict: tuple[Status, str] | None = None

    @cached_property
    def is_module(self) -> bool:
        return modules.is_extension_module(self.name, self.binary)

    @property
    def links_torch(self) -> bool:
        return any(map(is_torch_library, self.binary.needed))

    @property
    def search_path(self) -> tuple[str, ...]:
        return self.binary.runpath or self.binary.rpath

    @property
    def relative_folders(self) -> list[str]:
        """Return the $ORIGIN entries of its search path, as paths relative to site-packages."""
        here = posixpath.dirname(self.name) or "."
        entries = (re.fullmatch(ORIGIN + "(.*)", entry) for entry in self.search_path)
        return [posixpath.normpath(here + entry[1]) for entry in entries if entry]


def not_checked_warning(what: str, path: str | None = None) -> Finding:
    fix = Fix("test that by installing the wheel, or take it off the list")
    return Finding("packaging/not-checked", f"not checked: {what}", "warning", fix=fix, path=path)


class _WheelPackage(Package):
    def sources(self) -> list[str]:
        """List them from the disk, since the .data folder's are not where RECORD says."""
        return self.files.sources_under(self.folder)


class Contents(Subject):
    """The wheel under check. Checks add to `not_checked`, `findings` and each member's findings."""

    def __init__(self, unpacked: Unpacked) -> None:
        self.promises = Promises(unpacked.origin, unpacked.folder)
        self.path = unpacked.origin
        self.members: list[Member] = []
        self.unreadable: dict[str, BadBinary] = {}
        self.findings: list[Finding] = []
        self.not_checked: list[str] = []
        self.passed_over: set[str] = set()  # required releases and GPUs that are not its concern
        self.package = _WheelPackage(unpacked.folder, self.promises.distribution, True, Disk())
        self._unpacked = unpacked
        for path in walk([unpacked.folder]).binaries:
            try:
                binary = read_binary(path)
                imports = list(binary.symbols.imports())
            except BadBinary as bad:
                self.unreadable[path] = bad
                continue
            binary.symbols.release()
            self.members.append(Member(self._name_of(path), binary, imports, read_gpu_code(path)))

    def could_not_check(self, what: str) -> None:
        """Record that a required check did not run, which must fail `--strict`."""
        self.findings.append(not_checked_warning(what, self.promises.path))

    def keep(self, members: list[Member]) -> None:
        """Replace the members, and forget what was worked out from the old ones."""
        self.members = members
        for stale in ("_by_library_name", "_families"):
            vars(self).pop(stale, None)

    def _name_of(self, path: str) -> str:
        return os.path.relpath(path, self._unpacked.folder).replace(os.sep, "/")

    def shown(self, path: str) -> str:
        """Return the path as reports show it: `WHEEL!/member`."""
        return f"{self._unpacked.origin}!/{self._unpacked.moved.get(path) or self._name_of(path)}"

    @cached_property
    def _by_library_name(self) -> dict[str, Member]:
        return {
            name_key(name): member
            for member in self.members
            for name in (member.binary.soname, os.path.basename(member.name))
            if name
        }

    def bundled(self, library: str) -> Member | None:
        """Return the member that provides a needed library, if the wheel has one."""
        return self._by_library_name.get(name_key(library.rpartition("/")[2]))

    def holds(self, library: str) -> bool:
        """Return whether the wheel has a file of this name, even one that could not be read."""
        return bool(self.bundled(library) or self.unread(library))

    def unread(self, library: str) -> str | None:
        """Return the path of the unreadable file that has this library's name, if there is one."""
        key = name_key(library.rpartition("/")[2])
        return next((p for p in self.unreadable if name_key(os.path.basename(p)) == key), None)

    def loaded_with(self, member: Member) -> list[Member]:
        """Return the member, and then the bundled libraries that loading it brings in."""
        found, seen = [member], {member}
        for user in found:
            for library in filter(None, map(self.bundled, user.binary.needed)):
                if library not in seen:
                    seen.add(library)
                    found.append(library)
        return found

    def others(self, member: Member) -> list[Binary]:
        """Return the wheel's other binaries of this format. Any of them may be loaded first."""
        others = (other.binary for other in self.members if other is not member)
        return [binary for binary in others if binary.format == member.binary.format]

    def variants(self, member: Member, *, by_number: bool = False) -> list[Member]:
        """Return the files among which the package picks one at run time, including `member`."""
        return self._families[by_number].get(member.binary.path, [member])

    @cached_property
    def _families(self) -> dict[bool, dict[str, list[Member]]]:
        members = {member.binary.path: member for member in self.members}
        return {
            by_number: {
                path: [members[other] for other in group]
                for path, group in variants.families(
                    members, self._unpacked.folder, by_number=by_number
                ).items()
            }
            for by_number in (False, True)
        }

    @cached_property
    def sources(self) -> list[str]:
        """Return the text of each Python file."""
        return [self.package.files.text(path) for path in self.package.sources()]
