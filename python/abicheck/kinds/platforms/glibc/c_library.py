"""glibc: the C library is too old, or one of its rules forbids the load."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace

from abicheck.binary.model import Import
from abicheck.diagnose import remedies
from abicheck.diagnose.case import Case, names_of, needs
from abicheck.findings import Finding, Fix
from abicheck.findings.actions import prepend_to_variable, reworded
from abicheck.knowledge.gcc import newest
from abicheck.knowledge.symbols import origin_of
from abicheck.loader.process import MissingSymbol, MissingVersion, Rejected
from abicheck.system import shell

PREFIX = "GLIBC_"
_RULES = {
    "execstack": "glibc/executable-stack",
    "static-tls": "glibc/static-tls",
    "noopen": "glibc/no-dlopen",
}


def diagnose(case: Case) -> Iterator[Finding]:
    yield from _too_old(case)
    for problem in case.claim(Rejected, lambda p: p.reason in _RULES):
        name = os.path.basename(problem.path)
        message = f"{name} {problem.detail}"
        yield Finding(_RULES[problem.reason], message, library=name, fix=_fix_for(problem))


def _too_old(case: Case) -> Iterator[Finding]:
    versions = case.claim(MissingVersion, lambda p: p.version.startswith(PREFIX))
    problems = case.claim(MissingSymbol, lambda p: is_glibcs(p.symbol))
    if not versions and not problems:
        return
    names = [problem.version for problem in versions]
    symbols, library = names_of(problems), versions[0].library if versions else "libc.so.6"
    finding = too_old(names, symbols, case.runtime.platform.glibc, remedies.rebuild(case))
    evidence = (*needs(symbols), *case.needed_by([*versions, *problems]))
    yield replace(finding, evidence=evidence, library=library)


def too_old(versions: list[str], symbols: tuple[str, ...], ours: str | None, fix: Fix) -> Finding:
    needed = newest(versions, PREFIX) or next(iter(versions), "another glibc")
    summary = f"{fix.summary} (glibc cannot safely be upgraded by itself)"
    return Finding(
        "glibc/version-too-old" if versions else "glibc/missing-symbol",
        f"needs {needed}, but this system has {f'glibc {ours}' if ours else 'an older one'}",
        library="libc.so.6",
        symbols=symbols,
        fix=fix._replace(summary=reworded(fix.summary, summary)),
    )


def is_glibcs(symbol: Import) -> bool:
    name, version, _ = symbol
    return version.startswith(PREFIX) if version else origin_of(name) == "glibc"


def _fix_for(problem: Rejected) -> Fix:
    if problem.reason == "execstack":
        clear = shell.command("patchelf", "--clear-execstack", problem.path)
        return Fix("clear the flag, which is nearly always set by accident", (clear,))
    preload = [prepend_to_variable("LD_PRELOAD", problem.path)]
    if " " in problem.path:  # LD_PRELOAD splits at spaces, and has no way to quote one
        folder, name = os.path.split(problem.path)
        preload = [
            prepend_to_variable("LD_LIBRARY_PATH", folder),
            prepend_to_variable("LD_PRELOAD", name),
        ]
    return Fix("load it when the process starts", tuple(preload))
