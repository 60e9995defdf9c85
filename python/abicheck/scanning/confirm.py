"""`--confirm`: what really happens on import overrules what the scan predicted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from abicheck.findings import Check, Evidence, Finding, Fix, Owner, Report, worst_first
from abicheck.knowledge.import_errors import DRIVER_LIBRARY, NATIVE_FAILURE
from abicheck.machine.real_import import TIME_LIMIT, ImportOutcome, identity, import_each
from abicheck.machine.scene import Scene
from abicheck.packages.distribution import Distribution
from abicheck.system import shell
from abicheck.system.progress import Progress
from abicheck.system.text import count, listed

# The families and codes which say that a file does not load, and which its loading disproves. The
# others are about what happens later: on a GPU, in a module's initialisation, or in a call.
_ABOUT_LOADING = frozenset(
    {
        "cuda-libraries/missing",
        "cxx-runtime",
        "cxx11-abi",
        "driver/not-installed",
        "glibc",
        "missing-library",
        "missing-symbol",
        "python-abi",
        "torch-abi",
        "windows-dll",
        "wrong-platform",
    }
)
_TRUE_OF_A_LOADED_FILE = frozenset(
    {
        "missing-library/opened-by-name",
        "python-abi/other-libpython",
        "torch-abi/pin-mismatch",
        "windows-dll/delay-load",
        "windows-dll/old-msvcp140",
        "windows-dll/old-msvcp140-in-package",
        "wrong-platform/truncated",
    }
)
_ABOUT_THE_GPU = ("gpu-arch", "driver")
_FILE_MISSING = "packaging/file-missing"
_LONGEST_QUOTE = 400


def confirmed(
    report: Report,
    scene: Scene,
    progress: Progress | None = None,
    *,
    only_broken: bool = False,
    timeout: float = TIME_LIMIT,
) -> Report:
    """Import the installed distributions that a report is about, and revise it by the outcome."""
    revision = _Revision(report, scene)
    subjects = [found for found in revision.subjects if not only_broken or revision.errors(found)]
    if only_broken and not subjects:
        return report
    outcomes = import_each(subjects, scene, progress, timeout=timeout, unrecorded=revision.subjects)
    outcomes = {found: revision.weighed(found, outcome) for found, outcome in outcomes.items()}
    revision.apply(outcomes)
    gaps = [*revision.unproven(outcomes), *(() if only_broken else revision.out_of_reach())]
    return replace(
        report,
        binaries=tuple(revision.binaries.values()),
        findings=tuple(worst_first(revision.findings)),
        checks=(*report.checks, _summary(outcomes)),
        not_checked=(*report.not_checked, *gaps),
    )


class _Revision:
    """A report's verdicts, while they are being corrected."""

    def __init__(self, report: Report, scene: Scene) -> None:
        self._scene = scene
        self.binaries = {binary.path: binary for binary in report.binaries}
        self.findings = list(report.findings)
        # Of two copies of a distribution, an import reaches only the first.
        first = {found.name: found for found in reversed(scene.installed.distributions)}
        self.subjects: dict[Distribution, list[str]] = {}  # each with its listed binaries
        for path, binary in self.binaries.items():
            if binary.owner and binary.owner.kind == "distribution":
                found = scene.installed.package_of(path).distribution
                if found and found is first.get(found.name) and not scene.installed.shadowing(path):
                    self.subjects.setdefault(found, []).append(path)
        # A package whose binaries are gone, or that opens a system library, has only a finding.
        for finding in self.findings:
            if finding.owners and (found := first.get(finding.owners[0].name)):
                self.subjects.setdefault(found, [])

    def errors(self, found: Distribution) -> list[Finding]:
        findings = [f for path in self.subjects[found] for f in self.binaries[path].findings]
        findings += (f for f in self.findings if _concerns(f, found))
        return [finding for finding in findings if finding.severity == "error"]

    def weighed(self, found: Distribution, outcome: ImportOutcome) -> ImportOutcome:
        """Take a package's own error for a native one, in any words, if it has lost a binary."""
        is_its_own = (
            self._has_lost_a_file(found)
            and outcome.ending == "fails"
            and self._holder_of(outcome.raised_in) in (found, None)
            and not outcome.errors[0].startswith("ModuleNotFoundError")
        )
        return outcome._replace(result="fails") if is_its_own else outcome

    def _has_lost_a_file(self, found: Distribution) -> bool:
        return any(f.code == _FILE_MISSING and _concerns(f, found) for f in self.findings)

    def apply(self, outcomes: Mapping[Distribution, ImportOutcome]) -> None:
        by_any = frozenset[str]().union(*(outcome.loaded for outcome in outcomes.values()))
        for found, outcome in outcomes.items():
            # A distribution of bare libraries is put to the test by the packages that use it.
            loaded = by_any if outcome.result == "nothing-to-import" else outcome.loaded
            for path in self.subjects[found]:
                if identity(path) in loaded:
                    self._acquit(path)
        self.findings = [
            f
            for f in self.findings
            if not (f.path and _is_about_loading(f) and identity(f.path) in by_any)
        ]
        for found, outcome in outcomes.items():
            if outcome.result == "fails" and not self._lacks_assumed_driver(outcome):
                self._convict(found, outcome, outcomes)
            elif outcome.result in ("fails", "unsettled"):
                self.findings.append(self._not_confirmed(found, outcome))
            elif outcome.result == "works":
                self.findings = [
                    f
                    for f in self.findings
                    if not (_concerns(f, found) and _is_opened_on_import(f))
                ]

    def _acquit(self, path: str) -> None:
        binary = self.binaries[path]
        left = tuple(finding for finding in binary.findings if not _is_about_loading(finding))
        if left != binary.findings:
            is_broken = any(finding.severity == "error" for finding in left)
            self.binaries[path] = binary._replace(
                status="broken" if is_broken else "ok",
                findings=left,
                reason=None if is_broken else "a real import loaded it",
            )

    def _convict(
        self,
        found: Distribution,
        outcome: ImportOutcome,
        outcomes: Mapping[Distribution, ImportOutcome],
    ) -> None:
        other = self._holder_of(outcome.file) or self._holder_of(outcome.raised_in)
        other = None if other is found else other
        if other and (other not in outcomes or outcomes[other].result == "fails"):
            self.findings.append(_follows_from(other, found, outcome))
            return
        failure = self._import_fails(found, outcome, other)
        if path := self._refused_binary(found, outcome):
            binary = self.binaries[path]
            if not any(f.severity == "error" and _may_stop_an_import(f) for f in binary.findings):
                findings = [_as_error(f) if _is_a_cause(f) else f for f in binary.findings]
                findings += [] if any(map(_is_a_cause, findings)) else [failure]
                self.binaries[path] = binary._replace(
                    status="broken", findings=tuple(worst_first(findings)), reason=None
                )
            return
        self.findings = [
            _as_error(f)
            if _concerns(f, found) and (f.code == _FILE_MISSING or _is_named_by(f, outcome))
            else f
            for f in self.findings
        ]
        if not any(map(_may_stop_an_import, self.errors(found))):
            self.findings.append(failure)

    def _refused_binary(self, found: Distribution, outcome: ImportOutcome) -> str | None:
        """Return the listed binary that the error names, or else one that lacks what it names."""
        paths = self.subjects[found]
        if outcome.file and (same := [p for p in paths if identity(p) == identity(outcome.file)]):
            return same[0]
        lacking = (
            path
            for path in sorted(paths, key=lambda path: self.binaries[path].status != "broken")
            if any(
                _is_a_cause(f) and _is_named_by(f, outcome) for f in self.binaries[path].findings
            )
        )
        return next(lacking, None)

    def _holder_of(self, path: str | None) -> Distribution | None:
        return self._holders.get(path) if path else None

    @cached_property
    def _holders(self) -> dict[str, Distribution]:
        everything = reversed(self._scene.installed.distributions)
        return {path: d for d in everything for path in (*d.binaries, *d.sources())}

    def _lacks_assumed_driver(self, outcome: ImportOutcome) -> bool:
        is_assumed = not {"gpu", "driver"}.isdisjoint(self._scene.runtime.assumed)
        return is_assumed and any(map(DRIVER_LIBRARY.search, outcome.errors))

    def _import_fails(
        self, found: Distribution, outcome: ImportOutcome, other: Distribution | None
    ) -> Finding:
        inside = f", inside {other.name} {other.version}" if other else ""
        return Finding(
            "packaging/import-fails",
            f"{_what_happens(found, outcome)}{inside}",
            evidence=_quoted(outcome),
            fix=Fix("follow what the error says; this shows all of it", self._to_repeat(outcome)),
            owners=tuple(map(_owner, filter(None, (found, other)))),
        )

    def _not_confirmed(self, found: Distribution, outcome: ImportOutcome) -> Finding:
        why = "That does not show whether its native code works"
        if outcome.result == "fails":
            why = "It needs NVIDIA's driver, which this scan only assumes"
        return Finding(
            "packaging/not-confirmed",
            f"{_what_happens(found, outcome)}. {why}, so the scan's verdict stands",
            "note" if outcome.result == "fails" else "warning",
            evidence=_quoted(outcome),
            fix=Fix("try the import yourself", self._to_repeat(outcome)),
            owners=(_owner(found),),
        )

    def _to_repeat(self, outcome: ImportOutcome) -> tuple[str]:
        python = self._scene.runtime.python.executable
        return (shell.command(python, "-X", "faulthandler", "-c", f"import {outcome.module}"),)

    def unproven(self, outcomes: Mapping[Distribution, ImportOutcome]) -> Iterator[str]:
        names = [d.name for d, o in outcomes.items() if o.result == "works" and self.errors(d)]
        if names:
            yield (
                f"by a real import, the errors of {listed(names)}: the import succeeds, but "
                "may hide the fault or never reach it"
            )

    def out_of_reach(self) -> Iterator[str]:
        if number := len(self.binaries) - sum(map(len, self.subjects.values())):
            yield (
                f"by a real import, {count(number, 'binary', 'binaries')} in no "
                "installed package that this Python can import"
            )


def _is_about_loading(finding: Finding) -> bool:
    is_listed = finding.family in _ABOUT_LOADING or finding.code in _ABOUT_LOADING
    return is_listed and finding.code not in _TRUE_OF_A_LOADED_FILE


def _is_opened_on_import(finding: Finding) -> bool:
    """The findings about libraries that only a GPU's use opens name the binary that does so."""
    return finding.code == "missing-library/opened-by-name" and finding.path is None


def _is_a_cause(finding: Finding) -> bool:
    """Return whether a finding gives a reason for a file's refusal, even if only as a note."""
    from abicheck.findings.codes import CODES

    return _may_stop_an_import(finding) and CODES[finding.code].severity == "error"


def _may_stop_an_import(finding: Finding) -> bool:
    return _is_about_loading(finding) or finding.family not in _ABOUT_THE_GPU


def _is_named_by(finding: Finding, outcome: ImportOutcome) -> bool:
    names = [*filter(None, [finding.library]), *finding.symbols]
    is_quoted = any(name in text for name in names for text in outcome.errors)
    return is_quoted or (finding.path is not None and finding.path == outcome.file)


def _concerns(finding: Finding, found: Distribution) -> bool:
    return bool(finding.owners) and finding.owners[0].name == found.name


def _as_error(finding: Finding) -> Finding:
    return replace(finding, severity="error")


def _owner(found: Distribution) -> Owner:
    return Owner("distribution", found.name, found.version)


def _follows_from(other: Distribution, found: Distribution, outcome: ImportOutcome) -> Finding:
    return Finding(
        "packaging/import-fails",
        f"{_what_happens(found, outcome)}. That follows from {other.name} {other.version}, "
        "which it imports and which fails",
        evidence=_quoted(outcome),
        fix=Fix(f"cure {other.name} first"),
        owners=(_owner(found), _owner(other)),
    )


def _what_happens(found: Distribution, outcome: ImportOutcome) -> str:
    return f"`import {outcome.module}` ({found.name} {found.version}) {outcome.ending}"


def _quoted(outcome: ImportOutcome) -> tuple[Evidence, ...]:
    """Quote the error that the user would see, and the native one behind it if that differs."""
    native = [text for text in outcome.errors if NATIVE_FAILURE.search(text)]
    texts = [*outcome.errors[:1]]
    texts += (
        text for text in native[-1:] if text[:_LONGEST_QUOTE] not in texts[0][:_LONGEST_QUOTE]
    )
    lines = (" ".join(text.split()) for text in texts)
    return tuple(
        Evidence(label, line if len(line) <= _LONGEST_QUOTE else line[:_LONGEST_QUOTE] + "...")
        for label, line in zip(("error", "cause"), lines, strict=False)
    )


def _summary(outcomes: Mapping[Distribution, ImportOutcome]) -> Check:
    counts = Counter(outcome.result for outcome in outcomes.values())
    tried = len(outcomes) - counts["nothing-to-import"]
    if not tried:
        return Check("imports", "skipped", "no installed package here has a module to import")
    detail = f"{counts['works']} of {count(tried, 'package')} imported"
    for result, label in (("fails", "failed"), ("unsettled", "not settled")):
        if names := [found.name for found, outcome in outcomes.items() if outcome.result == result]:
            detail += f"; {label}: {listed(names)}"
    if counts["fails"]:
        return Check("imports", "failed", detail)
    return Check("imports", "skipped" if counts["unsettled"] else "passed", detail)
