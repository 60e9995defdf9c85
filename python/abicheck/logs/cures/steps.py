"""The steps that cures are made of, written for a POSIX shell. `spelling.py` adapts them.

A command names what it needs to know of the machine as a variable, such as `${TORCH}`, and
`variables.py` fills that in.
"""

from __future__ import annotations

from abicheck.findings import Fix
from abicheck.knowledge.torch_wheels import TORCH_INDEX
from abicheck.logs.facts import Facts
from abicheck.logs.spelling import joined
from abicheck.system import shell

TORCHS_INDEX = TORCH_INDEX + "${INDEX}"
# Replace the package even at the same version, take nothing from a cache, and leave torch alone.
AGAIN = ("--force-reinstall", "--no-deps", "--no-cache-dir")


def fix(summary: str, *commands: str) -> Fix:
    return Fix(summary, commands)


def either(*fixes: Fix | None) -> Fix | None:
    """Return the first that applies, with the others and all of theirs as its alternatives."""
    ways: dict[object, Fix] = {}
    for way in (one for fix in fixes if fix for one in (fix, *fix.alternatives)):
        ways.setdefault(way.commands or way.summary, way._replace(alternatives=()))
    best, *others = ways.values() or (None,)
    return best and best._replace(alternatives=tuple(filter(None, others)))


def install(*words: str) -> str:
    return joined(["python", "-m", "pip", "install", *words])


def uninstall(*names: str) -> str:
    return joined(["python", "-m", "pip", "uninstall", "-y", *names])


def apt(*packages: str) -> str:
    return joined(["sudo", "apt-get", "install", "-y", *packages])


def conda(facts: Facts, *packages: str, channel: str | None = "conda-forge") -> str:
    where = ["-p", facts.prefix] if facts.is_conda and facts.prefix else []
    return joined(
        ["conda", "install", "-y", *where, *(["-c", channel] if channel else []), *packages]
    )


def export(name: str, value: str) -> str:
    return f'export {name}="{value}"' if "${" in value else shell.export(name, value)


def prepend(name: str, *folders: str) -> str:
    value = ":".join(folders)
    if "${" in value:
        return f'export {name}="{value}${{{name}:+:${name}}}"'
    return shell.prepend(name, value)


def your_torch(facts: Facts) -> str:
    return f"torch {facts.torch}" if facts.torch else "the installed torch"
