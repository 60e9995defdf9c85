"""Which of a wheel's binaries its package cannot do without, and which nothing is seen to load."""

import os
import re
from collections.abc import Collection
from enum import IntEnum
from functools import cached_property

from abicheck.knowledge.symbols import is_bundled_name, library_stem
from abicheck.packages import modules, source_hints
from abicheck.packages.imports import imports_of
from abicheck.qa.contents import Contents, Member

# By convention a package's main binary has one of these names, or the package's own.
_MAIN_NAMES = ("c", "core", "native")


class Role(IntEnum):
    """How much a binary matters. A library matters as much as the most important of its users."""

    PLUG_IN = 0  # no module needs it, and the package's Python does not name it
    OPTIONAL = 1  # the package can be used without it
    MAIN = 2


def _has_a_main_name(member: Member) -> bool:
    """Tell a main binary by its name, since a package may load it late or hide the error."""
    top, _, rest = member.name.partition("/")
    plain = re.sub(r"^(?:lib)?_*", "", library_stem(member.name)).lower()
    return plain == top.lower() or (plain in _MAIN_NAMES and "/" not in rest)


class Parts:
    """The role of each binary that fails. `failing` are those that lack something themselves."""

    def __init__(self, wheel: Contents, failing: Collection[Member]) -> None:
        self._wheel = wheel
        self._failing = set(failing)

    def role(self, member: Member) -> Role:
        return self._roles.get(member, Role.PLUG_IN)

    def fails(self, member: Member) -> bool:
        """Return whether it, or a bundled library that it needs, lacks something."""
        return not self._failing.isdisjoint(self._wheel.loaded_with(member))

    @cached_property
    def _roles(self) -> dict[Member, Role]:
        roles: dict[Member, Role] = {}
        for entry in filter(self.fails, self._entries):
            role = self._role_of_entry(entry)
            for member in self._wheel.loaded_with(entry):
                roles[member] = max(role, roles.get(member, role))
        return roles

    @cached_property
    def _entries(self) -> list[Member]:
        """Return the binaries that are more than another binary's dependency."""
        wheel = self._wheel
        needed = {other for member in wheel.members for other in wheel.loaded_with(member)[1:]}
        entries = [
            member
            for member in wheel.members
            if member.is_module
            or not (member in needed or is_bundled_name(os.path.basename(member.name)))
            or _has_a_main_name(member)
        ]
        return entries or wheel.members

    @cached_property
    def _left_with_nothing(self) -> list[Member]:
        """Return the binaries that the wheel is there for, if not one of them works.

        Those are its modules and main libraries. Only a wheel with neither is there for the rest.
        """
        chief = [entry for entry in self._entries if entry.is_module or _has_a_main_name(entry)]
        chief = chief or self._entries
        return chief if all(map(self.fails, chief)) else []

    def _role_of_entry(self, entry: Member) -> Role:
        if (
            entry in self._left_with_nothing
            or _has_a_main_name(entry)
            or imports_of(self._wheel.package).always_loads(entry.binary.path)
        ):
            return Role.OPTIONAL if self._is_one_choice(entry) else Role.MAIN
        is_named = entry.is_module or source_hints.names_library(
            self._wheel.package, entry.binary.path
        )
        return Role.OPTIONAL if is_named else Role.PLUG_IN

    def _is_one_choice(self, entry: Member) -> bool:
        """Return whether the package has variants of it that need other libraries.

        That is how a wheel supports whichever MPI, FFmpeg or CUDA its user has.
        """
        wheel = self._wheel

        def outside(member: Member) -> set[str]:
            needed = (name for other in wheel.loaded_with(member) for name in other.binary.needed)
            return {name for name in needed if not wheel.holds(name)}

        variants = [*wheel.variants(entry), *wheel.variants(entry, by_number=True)]
        folder_and_stem = entry.name.rpartition("/")[0], modules.stem_of(entry.name)
        variants += [
            other
            for other in self._entries
            if (other.name.rpartition("/")[0], modules.stem_of(other.name)) == folder_and_stem
        ]
        return any(outside(other) != outside(entry) for other in variants)
