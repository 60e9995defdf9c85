"""What packages say that they require, as it applies to the interpreter under test."""

import contextlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from packaging.requirements import Requirement

from abicheck.diagnose.scene import Scene
from abicheck.machine.runtime import Runtime
from abicheck.packages.distribution import Distribution, canonical
from abicheck.packages.requirement import holds
from abicheck.system.text import has_overlong_number

_EXTRA_IN_A_MARKER = r"""extra *== *["']([\w.-]+)"""
# Packages name their own tools under these, and those say nothing of what the package needs.
_FOR_DEVELOPERS = r"(?:.*-)?(?:bench|build|ci|dev|doc|lint|test|typ)[a-z]*(?:-.*)?"


class Declared(NamedTuple):
    version: str
    requires: tuple[Requirement, ...]  # Their names are canonical, and they have no markers.


Packages = Mapping[str, Declared]


def installed_in(scene: Scene) -> dict[str, Declared]:
    """Return what each installed package requires, with the extras that are in use.

    No installer records which extras the user asked for. So an extra counts if another package
    asks for it, or if all that it requires is installed.
    """
    runtime, dependencies = scene.runtime, scene.installed.dependencies
    copies = {found.name: found for found in reversed(scene.installed.distributions)}
    packages = {
        name: Declared(found.version, parsed(found.requires, runtime, dependencies.extras_of(name)))
        for name, found in copies.items()
    }
    # A guess gives way where a package needs another release for certain.
    unmet = {each.name for _, each in requirements(packages) if not is_met(each, packages)}

    def with_whole_extras(name: str) -> Declared:
        guessed = _of_whole_extras(copies[name], packages, runtime)
        requires = (*packages[name].requires, *(r for r in guessed if r.name not in unmet))
        return packages[name]._replace(requires=requires)

    return {name: with_whole_extras(name) for name in packages}


def _of_whole_extras(
    owner: Distribution, packages: Packages, runtime: Runtime
) -> Iterator[Requirement]:
    """Yield the requirements of each extra that is met in full, with those that it includes."""
    lines: dict[str, list[str]] = {}
    for line in owner.requires:
        for extra in map(canonical, re.findall(_EXTRA_IN_A_MARKER, line)):
            lines.setdefault(extra, []).append(line)
    for extra in (extra for extra in lines if not re.fullmatch(_FOR_DEVELOPERS, extra)):
        included, wanted = [extra], []
        for each in (r for one in included for r in parsed(lines.get(one, ()), runtime, [one])):
            if each.name == owner.name:
                included += sorted(set(map(canonical, each.extras)) - set(included))
            else:
                wanted.append(each)
        yield from wanted if all(is_met(each, packages) for each in wanted) else ()


def parsed(
    lines: Iterable[str], runtime: Runtime, extras: Collection[str] = ()
) -> tuple[Requirement, ...]:
    """Parse the lines that hold with these extras. Skip a malformed one, as an installer does."""
    found, markers = [], runtime.markers()
    for line in lines:
        with contextlib.suppress(RecursionError, ValueError):
            requirement = Requirement("" if has_overlong_number(line) else line.strip())
            if requirement.marker is None or holds(str(requirement.marker), markers, extras):
                requirement.name, requirement.marker = canonical(requirement.name), None
                found.append(requirement)
    return tuple(found)


def admits(requirement: Requirement, version: str) -> bool:
    try:
        return not requirement.specifier or requirement.specifier.contains(version, True)
    except ValueError:  # Some installed versions follow no standard.
        return False


def is_met(requirement: Requirement, packages: Packages) -> bool:
    return requirement.name in packages and admits(requirement, packages[requirement.name].version)


def unmet_of(name: str, packages: Packages) -> list[Requirement]:
    return [each for each in packages[name].requires if not is_met(each, packages)]


def requirements(packages: Packages, on: str | None = None) -> Iterator[tuple[str, Requirement]]:
    """Yield each package's name with each of its requirements, or with those on one package."""
    pairs = ((name, each) for name, package in packages.items() for each in package.requires)
    return ((name, each) for name, each in pairs if on in (None, each.name))


def breaks(before: Packages, after: Packages) -> list[tuple[str, Requirement]]:
    """Return the requirements that a change breaks, each with its package.

    Those that were unmet already may stay so. A package that stays keeps the extras that it had,
    although they may no longer be met in full.
    """
    old = {(name, each.name) for name, each in requirements(before) if not is_met(each, before)}
    staying = {
        name: package
        for name, package in before.items()
        if name in after and after[name].version == package.version
    }
    return [
        (name, each)
        for name, each in (*requirements(after), *requirements(staying))
        if not is_met(each, after) and (name, each.name) not in old
    ]


def newly_unmet(before: Packages, after: Packages) -> list[str]:
    """Describe the requirements that a change breaks."""
    broken = (f"{n} {after[n].version} requires {each}" for n, each in breaks(before, after))
    return list(dict.fromkeys(broken))
