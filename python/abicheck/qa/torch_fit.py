"""Which indexed torch releases each binary may work with, and the matrix that shows it."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from abicheck.diagnose.torch import torch_release
from abicheck.findings import Table
from abicheck.knowledge.symbols import is_dll, is_torch_library, name_key
from abicheck.knowledge.torch_index import Release, TorchIndex, assert_index, index_for
from abicheck.knowledge.torch_wheels import has_wheels, patches_of, release_in_path
from abicheck.qa.contents import Contents, Member
from abicheck.system.text import listed


class Fit(NamedTuple):
    """The torch symbols that one binary imports, and the releases that export them all."""

    symbols: list[str]
    releases: list[Release] | None  # None where it cannot be told
    is_stable: bool
    headers: tuple[str, ...] = ()  # the minor releases whose headers it shows, if it shows any

    def rules_out(self, release: Release) -> bool:
        """Return whether that release lacks a symbol, or cannot be the one that built it."""
        lacks_a_symbol = self.releases is not None and release not in self.releases
        return lacks_a_symbol or bool(self.headers and release.minor not in self.headers)


class TorchFit:
    def __init__(self, wheel: Contents) -> None:
        self.wheel = wheel
        self.fits: dict[Member, Fit] = {}
        self.index: TorchIndex | None = None
        self.unindexed: list[str] = []  # torch's libraries that are needed, and in no index
        users = [
            (member, symbols)
            for member in wheel.members
            if (symbols := torch_release.torch_imports(member.binary, wheel.others(member)))
            or any(map(is_torch_library, member.binary.needed))
        ]
        if not users or any(is_torch_library(member.name) for member in wheel.members):
            # A wheel that bundles its own torch needs no other.
            return
        self.index = index_for(wheel.promises.system, wheel.promises.machine or "")
        if self.index is None:
            platform = wheel.promises.platforms[0]
            wheel.not_checked.append(f"torch's symbols: no release is indexed for {platform}")
        self.fits = {member: self._fit(member, symbols) for member, symbols in users}

    def _fit(self, member: Member, symbols: list[str]) -> Fit:
        is_stable = not torch_release.uses_cxx_abi(symbols)
        headers = () if is_stable else torch_release.by_assertions(member.binary)
        if self.index is None:
            return Fit(symbols, None, is_stable, headers)
        indexed = {name_key(name) for release in self.index.releases for name in release.needs}
        needed = filter(is_torch_library, member.binary.needed)
        unindexed = [name for name in needed if name_key(name) not in indexed]
        self.unindexed += unindexed
        if unindexed:
            self.wheel.not_checked.append(
                f"symbols of {listed(unindexed)}: not in an indexed torch"
            )
            if not all(map(is_dll, unindexed)):
                # ELF does not say which library a symbol comes from, so none can be ruled out.
                return Fit(symbols, None, is_stable, headers)
        unknown = {name for name, _, library in member.imports if library in unindexed}
        known = [name for name in symbols if name not in unknown]
        found = torch_release.releases_with(known, self.index)
        promises = self.wheel.promises
        if promises.cxx11abi is not None or promises.torch:
            # Such a name may stand for a build of torch with the other string ABI than PyPI's.
            other = torch_release.with_other_strings(known, self.index)
            found = [release for release in self.releases if release in found or release in other]
        if headers and not any(release.minor in headers for release in found):
            # Another build of the release that it shows has its symbols, such as conda's.
            found = [*torch_release.with_other_strings(known, self.index), *found]
        return Fit(known, found, is_stable, headers)

    def built_for(self, member: Member) -> tuple[str, ...] | None:
        """Return the minor releases that can have built it, or that it fits if it is stable."""
        found = self.fits[member]
        if found.releases is None:
            return found.headers or None
        return torch_release.minors(r for r in self.releases if not found.rules_out(r))

    def is_tied(self, member: Member) -> bool:
        """Return whether it uses the C++ ABI, and is loaded whichever torch is installed."""
        return not self.fits[member].is_stable and self.picked_for(member) is None

    @property
    def releases(self) -> list[Release]:
        return self.index.releases if self.index else []

    def picked_for(self, member: Member) -> str | None:
        """Return the minor release that a file is named for, if the wheel has one per release."""
        return self._named_for.get(member)

    @cached_property
    def _named_for(self) -> dict[Member, str]:
        named = {member: found for member in self.fits if (found := release_in_path(member.name))}
        return named if len(set(named.values())) > 1 else {}

    def lacks_a_file_for(self, release: Release) -> bool:
        return bool(self._named_for) and release.minor not in self._named_for.values()

    def failing(self, release: Release) -> list[Member]:
        """Return the binaries that this release gets, and that fail with all their variants."""

        def is_tried(member: Member) -> bool:
            return member in self.fits and self.picked_for(member) in (None, release.minor)

        return [
            member
            for member in filter(is_tried, self.fits)
            if all(
                self.fits[x].rules_out(release) for x in self.wheel.variants(member) if is_tried(x)
            )
        ]

    def supports(self, release: Release) -> bool:
        return not self.failing(release) and not self.lacks_a_file_for(release)

    def admits(self, version: str) -> bool:
        """Return whether an installer may put this torch beside the wheel, on any Python."""
        promises = self.wheel.promises
        return any(
            all(line.admits(version) for line in promises.torch_requirements(python))
            for python in promises.pythons
            if has_wheels(version, python) or not version.startswith("2.")
        )

    @cached_property
    def admitted(self) -> list[Release]:
        """Return the indexed releases that the wheel's requirements allow.

        If they allow only patch releases that the index lacks, a later indexed patch of the same
        minor release is used in their place.
        """
        indexed = {release.version for release in self.releases}
        last = {release.minor: release for release in self.releases}
        exact = [release for release in self.releases if self.admits(release.version)]
        covered = {release.minor for release in exact}
        return [
            release
            for release in self.releases
            if release in exact
            or (
                release is last[release.minor]
                and release.minor not in covered
                and any(
                    self.admits(version)
                    for version in patches_of(release.minor)
                    if version not in indexed and version < release.version
                )
            )
        ]

    @cached_property
    def admitted_minors(self) -> list[str]:
        """Return the known minor releases that the requirements allow, on any platform."""
        return [m for m in assert_index().minors if any(map(self.admits, patches_of(m)))]

    def _cells(self, member: Member, columns: Sequence[str]) -> list[str]:
        """Return "yes" where a binary is known to fit, "?" where it may, and otherwise "-"."""
        found = self.built_for(member)
        if found is None:
            return ["?"] * len(columns)
        if self.fits[member].is_stable:
            return ["yes" if minor in found else "-" for minor in columns]
        picked, promises = self.picked_for(member), self.wheel.promises
        stated = [picked] if picked else promises.torch or self.admitted_minors
        likeliest = [minor for minor in found if minor in stated] or found
        if len(likeliest) == 1:
            return ["yes" if minor in likeliest else "-" for minor in columns]
        return ["?" if minor in found else "-" for minor in columns]

    def table(self, title: str) -> Table:
        admitted = {release.minor for release in self.admitted}
        columns = torch_release.minors(self.releases)

        rows = [
            (
                member.name,
                "stable" if fit.symbols and fit.is_stable else "C++" if fit.symbols else "-",
                *self._cells(member, columns),
            )
            for member, fit in self.fits.items()
        ]
        rows.append(
            ("admitted by Requires-Dist", "", *("yes" if m in admitted else "-" for m in columns))
        )
        return Table(f"{title}: torch releases", ("binary", "ABI", *columns), tuple(rows))
