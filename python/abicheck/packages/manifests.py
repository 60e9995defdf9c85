"""Where a project's pyproject.toml or pixi.toml declares each dependency."""

import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from abicheck.machine.files import FileSystem
from abicheck.machine.runtime import Runtime
from abicheck.packages.distribution import canonical
from abicheck.packages.requirement import Requirement, holds, parse

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Options = tuple[str, ...]  # What tells the tool's `add` which list is meant: ("--group", "dev").

# Keys of a dependency's table that an `add` keeps, and those that it must be given again.
_KEPT_KEYS = ("version", "extras", "optional")
_KEY_OPTIONS = {"source": "--source", "markers": "--markers", "python": "--python"}


class Declared(NamedTuple):
    name: str
    options: Options
    extras: tuple[str, ...] = ()
    specifier: str = ""
    marker: str = ""
    spelt: str | None = None  # The name to write, where it is not the distribution's.
    by_hand: str | None = None  # The file to edit, where a command would lose part of the entry.

    def changed_to(self, line: str) -> str:
        """Write this entry with another specifier, keeping its extras, marker and floor."""
        wanted = Requirement(line).parsed
        clauses = [str(clause) for clause in wanted.specifier]
        if all(clause.startswith(("<", "!=")) for clause in clauses):
            floors = re.findall(r">=([\d.]+)(?:,|$)", self.specifier)
            clauses += [f">={floor}" for floor in floors if wanted.specifier.contains(floor)]
        extras = ",".join(sorted({*self.extras, *wanted.extras}))
        name = (self.spelt or self.name) + (f"[{extras}]" if extras else "")
        marker = f"; {self.marker}" if self.marker else ""
        return name + ",".join(sorted(clauses, reverse=True)) + marker

    def applies(self, runtime: Runtime) -> bool:
        return holds(self.marker, runtime.markers())

    def allows(self, line: str) -> bool:
        """Return whether the one version that the line asks for is sure to suit this entry."""
        exact = re.search(r"==([\w.+!]+)$", line)
        return bool(exact and self.specifier and Requirement(f"a{self.specifier}").admits(exact[1]))


def name_of(line: str) -> str:
    return canonical(re.split(r"[^\w.-]", line.strip(), maxsplit=1)[0])


def read(path: str, files: FileSystem) -> dict[str, Any]:
    """Parse a TOML file. A malformed one declares nothing, and its own tool will say why."""
    try:
        return tomllib.loads(files.text(path).removeprefix("\ufeff"))
    except (RecursionError, ValueError):
        return {}


def table(document: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def strings(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def in_pyproject(
    document: dict[str, Any], options: Options, extra_option: str, group_option: str
) -> Iterator[Declared]:
    """Yield the entries of the standard tables."""
    yield from in_list(table(document, "project").get("dependencies"), options)
    for extra, lines in table(document, "project", "optional-dependencies").items():
        yield from in_list(lines, (*options, extra_option, extra))
    for group, lines in table(document, "dependency-groups").items():
        yield from in_list(lines, (*options, group_option, group))


def in_list(lines: object, options: Options) -> Iterator[Declared]:
    for line in strings(lines):
        if requirement := parse(line):
            found = requirement.parsed
            extras, marker = tuple(found.extras), str(found.marker or "")
            yield Declared(name_of(line), options, extras, str(found.specifier), marker)


def in_table(entries: dict[str, Any], options: Options, path: str) -> Iterator[Declared]:
    """Yield the entries of a table that maps names to constraints, as Poetry's and pixi's do."""
    for name, value in entries.items():
        details = value if isinstance(value, dict) else {}
        again = [f"{flag}={details[key]}" for key, flag in _KEY_OPTIONS.items() if key in details]
        is_plain = not isinstance(value, list) and not {*details} - {*_KEPT_KEYS, *_KEY_OPTIONS}
        extras = tuple(strings(details.get("extras")))
        by_hand = None if is_plain else path
        yield Declared(canonical(name), (*options, *again), extras, by_hand=by_hand)


def extras_with(extras: dict[str, Any], name: str) -> list[str]:
    return [extra for extra, names in extras.items() if name in map(name_of, strings(names))]
