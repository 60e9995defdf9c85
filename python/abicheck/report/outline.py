"""Chooses which parts of a report a person sees, and in which order, for every format."""

from __future__ import annotations

import itertools
import os
from collections import Counter

from abicheck.findings import SEVERITIES, BinaryReport, Evidence, Finding, Report, Table
from abicheck.knowledge.packages import NEVER_CAPITALISED
from abicheck.report import by_package, subjects
from abicheck.report.section import Section, merged, title_of
from abicheck.system.text import count, listed, spans

_UNDOING = {"done": "undone", "planned": "to undo", "failed": "not undone", "skipped": "not undone"}
_NOTHING = "anything: "  # starts the `not_checked` item that explains an empty report
HINT = "-v shows every file, each with all its evidence."
NO_TORCH = (
    "torch and what is built on it: this Python has no torch. "
    "If you meant another environment, name it with --python"
)


def sections(report: Report, verbose: bool) -> list[Section]:
    same_fault: dict[object, list[Finding]] = {}
    for number, f in enumerate(report.findings):
        if verbose or not _of_package(f):
            is_an_entrys = not verbose and subjects.sufferer(f)
            same_fault.setdefault(
                (f.code, f.message, f.fix) if is_an_entrys else number, []
            ).append(f)
    found = [_of_findings(group) for group in same_fault.values()]
    if not verbose:
        found += by_package.sections(report)
    alike: dict[object, list[BinaryReport]] = {}
    for binary in report.binaries:
        if verbose or _needs_attention(binary, report):
            owner = None if _shares_its_fix(binary) and not verbose else binary.owner
            key = (owner, binary.status, binary.reason, _grouping_key(binary, verbose))
            alike.setdefault(key, []).append(binary)
    found += [_section(group, verbose) for group in alike.values()]
    return sorted(found, key=lambda section: SEVERITIES.index(section.severity))


def _of_package(finding: Finding) -> bool:
    owner = subjects.sufferer(finding)
    return owner is not None and owner.kind == "distribution"


def _of_findings(group: list[Finding]) -> Section:
    """Several findings are one section only where entries of a cache share a fault and its fix."""
    first = group[0]
    owner, paths = subjects.sufferer(first), tuple(f.path for f in group if f.path)
    title = title_of(owner) if owner else os.path.basename(first.path or "")
    if owner and owner.kind == "cache-entry":
        return Section(count(len(group), "cache entry", "cache entries"), paths, (first,))
    return Section(title, paths, (first,), of_packages=owner is not None)


def _shares_its_fix(binary: BinaryReport) -> bool:
    """One command repairs all the entries of a cache that fail alike, and there may be hundreds."""
    is_entry = binary.owner is not None and binary.owner.kind == "cache-entry"
    errors = [finding for finding in binary.findings if finding.severity == "error"]
    return is_entry and bool(errors) and all(f.fix and f.fix.commands for f in errors)


def _grouping_key(binary: BinaryReport, verbose: bool) -> object:
    # Copies of one extension in several caches are grouped even if their evidence differs. Files
    # that have no owner may be unrelated, so their evidence must be equal too.
    exact = verbose or binary.owner is None
    return tuple((f.code, f.message, f.fix, exact and f.evidence) for f in binary.findings)


def _needs_attention(binary: BinaryReport, report: Report) -> bool:
    if binary.status == "foreign":
        return report.nothing_judged
    if binary.owner and binary.owner.kind == "distribution":
        return False  # by_package.py gives it its place
    return binary.status == "unknown" or any(f.severity != "note" for f in binary.findings)


def _section(group: list[BinaryReport], verbose: bool) -> Section:
    first = group[0]
    owner = first.owner
    title = title_of(owner) if owner else os.path.basename(first.path)
    if len(owners := {binary.owner for binary in group}) > 1:
        title = count(len(owners), "cache entry", "cache entries")
    findings = first.findings
    if first.status == "foreign" and not verbose:
        findings = findings[:1]
    elif len(group) > 1 and not verbose:
        findings = merged(((f, b.path) for b in group for f in b.findings), len(group))
    remark = (
        None if first.status == "broken" else ": ".join(filter(None, (first.status, first.reason)))
    )
    return Section(title, tuple(binary.path for binary in group), findings, remark)


def evidence_of(finding: Finding) -> list[Evidence]:
    """Return the finding's evidence, then the ranks, hosts and devices on which it was seen."""
    places = {
        "ranks": spans(finding.ranks),
        "hosts": listed(finding.hosts, 8),
        "devices": spans(finding.devices),
    }
    return [*finding.evidence, *(Evidence(label, text) for label, text in places.items() if text)]


def folded(table: Table) -> Table:
    """Merge neighbouring columns of releases that agree in every row, as in "2.1-2.4"."""

    def merging_key(column: tuple[str, ...]) -> object:
        return column[1:] if column[0][:1].isdigit() else column

    columns = zip(table.columns, *table.rows, strict=True)
    runs = [list(run) for _, run in itertools.groupby(columns, merging_key)]
    heads = (run[0][0] if len(run) == 1 else f"{run[0][0]}-{run[-1][0]}" for run in runs)
    rows = zip(*(run[0][1:] for run in runs), strict=True)
    return Table(table.title, tuple(heads), tuple(rows))


def evidence_lines(finding: Finding) -> list[str]:
    evidence = evidence_of(finding)
    width = max((len(label) for label, _ in evidence), default=0)
    return [f"{label:{width}}  {text}" for label, text in evidence]


def tally(report: Report) -> str:
    """Return a count such as "1 package broken, 2 ok", or why there is nothing to count."""
    why = _why_empty(report)
    said = why.removeprefix(_NOTHING) if why else ", ".join(_counts(report)) or "nothing found"
    return f"torch was not checked; {said}" if NO_TORCH in report.not_checked else said


def is_all_clear(report: Report) -> bool:
    """Whether a report without errors has earned the colour of health."""
    was_done = (
        report.binaries
        or any(cache.unlisted_ok for cache in report.caches)
        or report.checks
        or report.repairs
    )
    return bool(was_done) and NO_TORCH not in report.not_checked


def hint(shown: list[Section]) -> str | None:
    is_cut = any(section.is_brief or section.joint_fixes for section in shown)
    return HINT if is_cut else None


def not_checked(report: Report, verbose: bool) -> list[str]:
    """Return what was not checked, leaving out any item that the tally already shows."""
    items = [what for what in report.not_checked if what != _why_empty(report)]
    foreign = {os.path.dirname(b.path) for b in report.binaries if b.status == "foreign"}
    if foreign and not (verbose or report.nothing_judged):
        builds = count(len(foreign), "cached build")
        items.append(f"{builds} of another Python or torch (-v says which --python to pass)")
    if report.nothing_judged and any(cache.unlisted_foreign for cache in report.caches):
        items.append("the entries of another environment or GPU: name its Python with --python")
    return items


def _why_empty(report: Report) -> str | None:
    reasons = (w for w in report.not_checked if w.startswith(_NOTHING) or report.runtime is None)
    return None if _counts(report) else next(reasons, None)


def _counts(report: Report) -> list[str]:
    results = Counter(check.result for check in report.checks if check.name != "imports")
    kinds = Counter[str](
        "cause" if f.line is not None and f.severity == "error" else f.severity
        for f in report.findings
        if not subjects.sufferer(f)
    )
    parts = [f"{count(kinds['cause'], 'cause')} found"] if kinds["cause"] else []
    parts += [count(kinds[name], name) for name in ("error", "warning") if kinds[name]]
    parts += subjects.counts(report)
    parts += [check.detail.partition(";")[0] for check in report.checks if check.name == "imports"]
    parts += [f"{count(number, 'check')} {result}" for result, number in sorted(results.items())]
    repairs = Counter(
        _UNDOING[r.result] if r.action == "undo" else r.result for r in report.repairs
    )
    parts += [f"{count(number, 'repair')} {result}" for result, number in sorted(repairs.items())]
    return parts


def caches_line(report: Report) -> str | None:
    """Name the caches that were looked in, so that "ok" is never taken to cover another."""
    there = [
        f"{cache.kind} in {cache.path} ({count(cache.entries, 'entry', 'entries')})"
        for cache in report.caches
        if cache.exists
    ]
    present = {cache.kind for cache in report.caches if cache.exists}
    absent = dict.fromkeys(cache.kind for cache in report.caches if cache.kind not in present)
    parts = [*there, *([f"none yet for {', '.join(absent)}"] if absent else [])]
    return f"Caches: {'; '.join(parts)}" if parts else None


def runtime_line(report: Report) -> str | None:
    if report.runtime is None:
        return None
    executable, python, torch = report.runtime
    return f"Python {python}, {f'torch {torch}' if torch else 'no torch'}  ({executable})"


def sentence(text: str) -> str:
    """Add a capital and a full stop. Names such as `libfoo.so` and `torch` keep their spelling."""
    first = text.partition(" ")[0].rstrip(",:")
    plain = first.isalpha() and first.islower() and first not in NEVER_CAPITALISED
    return (text[0].upper() + text[1:] if plain else text).rstrip(".") + "."
