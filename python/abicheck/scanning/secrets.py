"""Takes the logins and tokens of URLs out of a report, and says so where a command needs them."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from abicheck.findings import Finding, Fix, Report, rewritten
from abicheck.system.text import HIDDEN, without_secrets

_FILL_IN = f" (first put your credentials in place of {HIDDEN})"
_LOG_IN = " (that address needs your login, which is not shown)"


def withheld(report: Report, behind_logins: Iterable[str] = ()) -> Report:
    """Return the report without them. The addresses are read only if a command has a URL."""
    addresses = cache(lambda: list(behind_logins))

    def fix_of(fix: Fix) -> Fix:
        commands, note = [c for c in fix.commands if "://" in c], ""
        if any(without_secrets(command) != command for command in commands):
            note = _FILL_IN
        if commands and any(url in command for url in addresses() for command in commands):
            note += _LOG_IN
        return Fix(fix.summary + note, fix.commands, tuple(map(fix_of, fix.alternatives)))

    def findings_of(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
        if not any(map(_may_hold_one, findings)):
            return findings
        noted = tuple(replace(f, fix=f.fix and fix_of(f.fix)) for f in findings)
        return rewritten(noted, without_secrets)

    repairs = tuple(
        r._replace(detail=fix_of(Fix(r.detail, r.commands)).summary) for r in report.repairs
    )
    rest = rewritten(replace(report, binaries=(), findings=(), repairs=repairs), without_secrets)
    binaries = (
        binary._replace(findings=findings_of(binary.findings)) if binary.findings else binary
        for binary in report.binaries
    )
    return replace(rest, binaries=tuple(binaries), findings=findings_of(report.findings))


def _may_hold_one(finding: Finding) -> bool:
    """Return whether a finding may hold a URL. Rewriting thousands of them would be slow."""
    text = f"{finding.message} {finding.evidence} {finding.fix} {finding.path}"
    return "://" in text or "?" in text
