"""`abicheck explain`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace

from abicheck.explain import sieve
from abicheck.explain.incident import Incident
from abicheck.explain.reader import PHRASES, Reader
from abicheck.findings import Evidence, Finding, Report
from abicheck.system import shell

_MOST_FILES = 3
_NO_CAUSE = "no known cause is in this log; `abicheck doctor` checks the machine that it came from"


def explain(blocks: Iterable[bytes], *, local: bool = True, python: str | None = None) -> Report:
    """With `local`, files that the log names are scanned if they exist here."""
    reader, dialect = Reader(), shell.dialect()
    for lines in sieve.passages(blocks, PHRASES):
        reader.read(lines)
    with shell.writing_for("posix"):
        findings = [with_its_cure(incident, dialect) for incident in reader.incidents()]
    if not findings:
        return Report(None, not_checked=(_NO_CAUSE,))
    facts = reader.facts
    versions = {"torch": facts.torch, "cuda": facts.cuda, "driver": facts.driver}
    if told := ", ".join(f"{name} {value}" for name, value in versions.items() if value):
        findings[0] = replace(
            findings[0], evidence=(*findings[0].evidence, Evidence("versions", told))
        )
    report = Report(None, findings=tuple(findings))
    shown = {finding.line for finding in findings}
    named = (error.user for error, seen in reader.load_errors.items() if seen.line in shown)
    # A relative path would be taken from wherever this command happens to run.
    here = [p for p in dict.fromkeys(named) if local and os.path.isabs(p) and os.path.isfile(p)]
    return _with_a_scan(report, here[:_MOST_FILES], python) if here else report


def with_its_cure(incident: Incident, dialect: shell.Dialect) -> Finding:
    from abicheck.explain import cures, spelling, variables

    finding, facts = cures.cured(incident), incident.facts
    fix = finding.fix and spelling.respelt(variables.filled(finding.fix, facts), facts, dialect)
    return replace(finding, fix=fix)


def _with_a_scan(report: Report, paths: list[str], python: str | None) -> Report:
    from abicheck.machine.read import read_runtime
    from abicheck.machine.scene import Scene
    from abicheck.scanning import pipeline

    scanned = pipeline.judge(paths, Scene(read_runtime(python)), check_toolchain=False)
    first, *rest = report.findings
    said = (
        Evidence("scanned", f"{b.path} exists here, and is {b.status}") for b in scanned.binaries
    )
    first = replace(first, evidence=(*first.evidence, *said))
    exact = (f for b in scanned.binaries for f in b.findings if f.family == first.family and f.fix)
    if confirmed := next(exact, None):
        first = replace(first, message=confirmed.message, confidence="certain", fix=confirmed.fix)
    return replace(
        report, runtime=scanned.runtime, binaries=scanned.binaries, findings=(first, *rest)
    )
