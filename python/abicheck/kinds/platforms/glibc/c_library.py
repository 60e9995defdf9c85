"""glibc: the C library is too old, or one of its rules forbids the load."""

import os
from collections.abc import Iterator
from dataclasses import replace

from abicheck.diagnose import remedies
from abicheck.diagnose.case import Case, names_of, needs
from abicheck.diagnose.system_libraries import GLIBC, glibc_too_old, is_glibcs
from abicheck.findings import Finding
from abicheck.findings.actions import Run, SetVariable, Way, one_way
from abicheck.loader.process import MissingSymbol, MissingVersion, Rejected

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
        yield Finding(_RULES[problem.reason], message, library=name, advice=_way_round(problem))


def _too_old(case: Case) -> Iterator[Finding]:
    versions = case.claim(MissingVersion, lambda p: p.version.startswith(GLIBC))
    problems = case.claim(MissingSymbol, lambda p: is_glibcs(p.symbol))
    if not versions and not problems:
        return
    names = [problem.version for problem in versions]
    symbols, library = names_of(problems), versions[0].library if versions else "libc.so.6"
    finding = glibc_too_old(names, symbols, case.runtime.platform.glibc, remedies.rebuild(case))
    evidence = (*needs(symbols), *case.needed_by([*versions, *problems]), *finding.evidence)
    yield replace(finding, evidence=evidence, library=library)


def _way_round(problem: Rejected) -> tuple[Way, ...]:
    if problem.reason == "execstack":
        clear = Run(("patchelf", "--clear-execstack", problem.path))
        return one_way("clear the flag, which is nearly always set by accident", clear)
    firsts = {"LD_PRELOAD": problem.path}
    if " " in problem.path:  # LD_PRELOAD splits at spaces, and has no way to quote one.
        folder, name = os.path.split(problem.path)
        firsts = {"LD_LIBRARY_PATH": folder, "LD_PRELOAD": name}
    steps = (SetVariable(name, value, in_front=True) for name, value in firsts.items())
    return one_way("load it when the process starts", *steps)
