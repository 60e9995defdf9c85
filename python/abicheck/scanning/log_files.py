"""Scans the files that a log names, where the log's Python is here too."""

import os
from collections.abc import Sequence
from dataclasses import replace

from abicheck.diagnose.kinds import Kinds
from abicheck.diagnose.scene import Scene
from abicheck.findings import Evidence, Report
from abicheck.logs.command import Explanation
from abicheck.machine.disk import this_machine
from abicheck.machine.runtime import Runtime
from abicheck.scanning import pipeline
from abicheck.sources.live.read import read_runtime
from abicheck.system import shell
from abicheck.system.errors import AbicheckError

_MOST_FILES = 3


def with_their_scan(
    told: Explanation, here: Sequence[str], python: str | None, kinds: Kinds
) -> Report:
    """Return the log's report with a scan of these files, or else with how to have one made."""
    runtime = _runtime_of(told, python)
    scanned = runtime and pipeline.judge(
        here[:_MOST_FILES], Scene(this_machine(runtime), kinds), check_toolchain=False
    )
    if scanned and not scanned.nothing_judged:
        return _with_the_scan(told.report, scanned)
    return replace(told.report, not_checked=(*told.report.not_checked, _how_to_scan(here, told)))


def _runtime_of(told: Explanation, python: str | None) -> Runtime | None:
    """Return the interpreter that the user names, or else the usual one if the log is from it.

    A Python that only the log names is not started, since anyone may have written that path.
    """
    if python is not None:
        return read_runtime(python)
    try:
        runtime = read_runtime()
    except AbicheckError:
        return None
    sites = set(map(os.path.realpath, runtime.python.path))
    is_its_log = told.facts.site is None or os.path.realpath(told.facts.site) in sites
    return runtime if is_its_log else None


def _how_to_scan(files: Sequence[str], told: Explanation) -> str:
    prefix = told.facts.prefix
    option = shell.command("--python", prefix) if prefix else "--python and the job's Python"
    return f"{files[0]} itself, which exists here. To have it scanned too, add {option}"


def _with_the_scan(report: Report, scanned: Report) -> Report:
    first, *rest = report.findings
    said = (
        Evidence("scanned", f"{b.path} exists here, and is {b.status}") for b in scanned.binaries
    )
    first = replace(first, evidence=(*first.evidence, *said))
    judged = (f for b in scanned.binaries if b.status != "unknown" for f in b.findings)
    if exact := next((f for f in judged if f.family == first.family and f.fix), None):
        first = replace(first, message=exact.message, confidence="certain", fix=exact.fix)
    return replace(
        report, runtime=scanned.runtime, binaries=scanned.binaries, findings=(first, *rest)
    )
