"""The wording that every format for people shares."""

from __future__ import annotations

import itertools
import os
from collections import Counter
from collections.abc import Callable

from abicheck.findings import Evidence, Finding, Fix, Report, Table
from abicheck.knowledge.packages import NEVER_CAPITALISED
from abicheck.report import subjects
from abicheck.report.section import Section
from abicheck.system.text import count, listed, spans

_UNDOING = {"done": "undone", "planned": "to undo", "failed": "not undone", "skipped": "not undone"}
_MOST_PATHS = 3
_NOTHING = "anything: "  # starts the `not_checked` item that explains an empty report
HINT = "-v shows every file, each with all its evidence."
NO_TORCH = (
    "torch and what is built on it: this Python has no torch. "
    "If you meant another environment, name it with --python"
)


def paths_of(section: Section, verbose: bool, spelt: Callable[[str], str]) -> list[str]:
    """Return the lines that list a section's files. A package's files get one line."""
    paths = list(map(spelt, section.paths))
    if not verbose and section.of_packages and len(paths) > 1:
        return [f"{paths[0]} and {len(paths) - 1} more"]
    if not verbose and len(paths) > _MOST_PATHS + 1:
        paths[_MOST_PATHS:] = [f"and {len(paths) - _MOST_PATHS} more"]
    return paths


def ways_out(fix: Fix | None) -> list[tuple[str, Fix]]:
    """Return the fix and its alternatives, each with the word that introduces it."""
    return [("Fix", fix), *(("Or", other) for other in fix.alternatives)] if fix else []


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


def hint(shown: list[Section], verbose: bool) -> str | None:
    is_cut = any(section.is_brief or len(section.owners) > 1 for section in shown)
    return HINT if is_cut and not verbose else None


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
