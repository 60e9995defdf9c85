"""`abicheck explain`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from abicheck.findings import Evidence, Finding, Report
from abicheck.logs import sieve
from abicheck.logs.facts import Facts
from abicheck.logs.incident import Incident
from abicheck.logs.reader import PHRASES, Reader
from abicheck.system import shell

_NO_CAUSE = "no known cause is in this log; `abicheck doctor` checks the machine that it came from"


class Explanation(NamedTuple):
    report: Report
    facts: Facts
    files: tuple[str, ...] = ()  # The binaries that the causes are about, as the log names them.


def explain(blocks: Iterable[bytes]) -> Report:
    """Return the causes that a log shows. Nothing on this machine is looked at."""
    return explanation(blocks).report


def explanation(blocks: Iterable[bytes]) -> Explanation:
    reader, dialect = read(blocks), shell.dialect()
    with shell.writing_for("posix"):
        findings = [with_its_cure(incident, dialect) for incident in reader.incidents()]
    facts = reader.facts
    if not findings:
        return Explanation(Report(None, not_checked=(_NO_CAUSE,)), facts)
    versions = {"torch": facts.torch, "cuda": facts.cuda, "driver": facts.driver}
    if told := ", ".join(f"{name} {value}" for name, value in versions.items() if value):
        findings[0] = replace(
            findings[0], evidence=(*findings[0].evidence, Evidence("versions", told))
        )
    shown = {finding.line for finding in findings}
    named = (error.user for error, seen in reader.load_errors.items() if seen.line in shown)
    return Explanation(Report(None, findings=tuple(findings)), facts, tuple(dict.fromkeys(named)))


def read(blocks: Iterable[bytes]) -> Reader:
    reader = Reader()
    for lines in sieve.passages(blocks, PHRASES):
        reader.read(lines)
    return reader


def with_its_cure(incident: Incident, dialect: shell.Dialect) -> Finding:
    from abicheck.logs import cures, spelling, variables

    finding, facts = cures.cured(incident), incident.facts
    fix = finding.fix and spelling.respelt(variables.filled(finding.fix, facts), facts, dialect)
    return replace(finding, fix=fix)
