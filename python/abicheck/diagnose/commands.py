"""The one place that spells actions as commands for users to paste.

Each names the interpreter under test, since a bare `pip` may be another Python's. None lets
the installer touch torch as a side effect, or reuse a cached wheel that may be the bad one.
"""

from __future__ import annotations

import os
import re
import sys
from typing import NamedTuple

from abicheck.findings.actions import Install, Step, Uninstall, step
from abicheck.machine.runtime import Python, Runtime
from abicheck.packages.distribution import Distribution
from abicheck.system import process, shell
from abicheck.system.paths import is_within

_AGAIN = {"pip": ("--force-reinstall", "--no-cache-dir"), "uv": ("--reinstall", "--no-cache")}
_CONDAS = ("conda", "mamba", "micromamba")


class Elsewhere(NamedTuple):
    """A machine that is known only from a log. Its commands hold no path of this one."""

    conda_prefix: str | None = None


Where = Runtime | Elsewhere


def python_of(where: Where) -> str:
    return "python" if isinstance(where, Elsewhere) else where.python.executable


def conda_prefix(where: Where) -> str | None:
    if isinstance(where, Elsewhere):
        return where.conda_prefix
    return where.python.prefix if where.python.is_conda else None


def _has(where: Where, installer: str) -> bool:
    return isinstance(where, Runtime) and installer in where.installers


def abicheck(where: Where, verb: str, *arguments: str, python: str | None = None) -> str:
    """Spell a command that runs this installation of abicheck against the same interpreter."""
    if isinstance(where, Elsewhere):
        return shell.command("abicheck", verb, *arguments)
    on_path = process.which("abicheck", os.environ.get("PATH", ""))
    homes = {os.path.realpath(os.path.dirname(path)) for path in (on_path or "", sys.executable)}
    program = ["abicheck"] if on_path and len(homes) == 1 else [sys.executable, "-m", "abicheck"]
    python = python or where.python.executable
    option = [] if python == sys.executable else ["--python", python]
    return shell.command(*program, verb, *arguments, *option)


def install(
    where: Where, action: Install, replacing: Distribution | None = None
) -> tuple[str, ...]:
    """Return the commands that install it, or none if this machine has no tool that could."""
    first: tuple[str, ...] = ()
    if action.source == "conda":
        prefix = where.python.prefix if isinstance(where, Runtime) else where.conda_prefix or ""
        words = [next((t for t in _CONDAS if _has(where, t)), "conda"), "install", "-p", prefix]
        words += ["-c", action.origin] if action.origin else []
        words += [*(["--force-reinstall"] if action.again else []), *action.requirements]
    elif action.source == "system":
        if not _has(where, "apt-get"):
            return ()
        as_root = [] if getattr(os, "geteuid", int)() == 0 else ["sudo"]
        words = [*as_root, "apt-get", "install", *action.requirements]
    else:
        words = _pip_or_uv(where, action, replacing)
        if words[0] != "uv" and isinstance(where, Runtime) and not where.python.has_pip:
            first = (shell.command(words[0], "-m", "ensurepip"),)
    return (*first, step(shell.command(*words), action))


def _pip_or_uv(where: Where, action: Install, replacing: Distribution | None) -> list[str]:
    python = where.python if isinstance(where, Runtime) else None
    wants_uv = (python and not python.has_pip) or (replacing and replacing.installer == "uv")
    tool = "uv" if wants_uv and _has(where, "uv") else "pip"
    words = {
        "pip": [python_of(where), "-m", "pip", "install"],
        "uv": ["uv", "pip", "install", "--python", python_of(where)],
    }[tool]
    words += [] if action.with_dependencies else ["--no-deps"]
    words += _AGAIN[tool] if action.again else ()
    words += _destination(python, replacing, tool) if python else []
    if python and python.externally_managed:  # With --user, pip keeps off the system's files.
        is_placed = tool == "uv" or action.target or {"--user", "--target"} & set(words)
        words += ["--break-system-packages", *([] if is_placed else ["--user"])]
    words += ["--target", action.target] if action.target else []
    words += ["--upgrade"] if action.upgrade else []
    if action.build:  # An isolated build would fetch, and compile against, another torch.
        release = re.fullmatch(r"(\w[\w.-]*)(==.+)?", action.requirements[0])
        words += ["--no-build-isolation", *(["--no-binary", release[1]] if release else [])]
        words += ["-e"] if action.build == "editable" else []
    return [
        *words,
        *action.requirements,
        *(["--index-url", action.origin] if action.origin else []),
        *(["--no-index", "--find-links", action.links] if action.links else []),
    ]


def _destination(python: Python, replacing: Distribution | None, tool: str) -> list[str]:
    """A replacement has to land where the old copy is, or the old one may still win."""
    if replacing is None or replacing.editable_project or replacing.site not in python.path:
        return []
    if replacing.site == python.user_site and tool == "pip":  # uv has no --user
        return ["--user"]
    if any(is_within(replacing.site, folder) for folder in python.site_folders):
        return []
    return ["--upgrade", "--target", replacing.site]


def uninstall(runtime: Runtime, name: str) -> tuple[Step, ...]:
    python = runtime.python.executable
    words = [python, "-m", "pip", "uninstall", "-y"]
    if not runtime.python.has_pip and _has(runtime, "uv"):
        words = ["uv", "pip", "uninstall", "--python", python]
    return (step(shell.command(*words, name), Uninstall(name)),)


def conda_install(where: Where, *wanted: str, channel: str | None = None) -> tuple[str, ...]:
    return install(where, Install(wanted, "conda", channel))


def system_install(where: Where, debian: list[str], conda: list[str]) -> tuple[str, ...]:
    if conda_prefix(where):
        return conda_install(where, *conda, channel="conda-forge")
    return install(where, Install(tuple(debian), "system"))
