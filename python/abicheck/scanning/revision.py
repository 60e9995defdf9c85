"""Corrects a scan's verdicts by real imports, which overrule them both ways."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding, Report, worst_first
from abicheck.findings.codes import CODES
from abicheck.knowledge.import_errors import DRIVER_LIBRARY, NO_GPU
from abicheck.packages.distribution import Distribution
from abicheck.scanning.failed_import import FailedImport, Installation
from abicheck.scanning.real_import import ImportOutcome, identity
from abicheck.system.text import count, listed

Outcomes = Mapping[Distribution, ImportOutcome]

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


class Revision:
    """A report's verdicts, while they are being corrected."""

    def __init__(self, report: Report, scene: Scene) -> None:
        self._scene = scene
        self.binaries = {binary.path: binary for binary in report.binaries}
        self.findings = list(report.findings)
        self.listed: dict[Distribution, list[str]] = {}  # The report's packages and binaries.
        installed = scene.installed
        for path, binary in self.binaries.items():
            if binary.owner and binary.owner.kind == "distribution":
                found = installed.package_of(path).distribution
                # Of two copies of a distribution, an import reaches only the first.
                is_first = found and found is installed.distribution(found.name)
                if found and is_first and not installed.shadowing(path):
                    self.listed.setdefault(found, []).append(path)
        # A package whose binaries are gone, or that opens a system library, has only a finding.
        for finding in self.findings:
            if finding.owners and (found := installed.distribution(finding.owners[0].name)):
                self.listed.setdefault(found, [])

    @cached_property
    def _installation(self) -> Installation:
        return Installation(self._scene)

    def errors(self, found: Distribution) -> list[Finding]:
        findings = [f for path in self.listed.get(found, ()) for f in self.binaries[path].findings]
        findings += (f for f in self.findings if _concerns(f, found))
        return [finding for finding in findings if finding.severity == "error"]

    def culprit(self, found: Distribution, outcome: ImportOutcome) -> Distribution:
        """Return the package inside which an import failed, which is mostly the same one."""
        if outcome.result != "fails":
            return found
        return FailedImport(found, outcome, self._installation).culprit

    def apply(self, outcomes: Outcomes) -> None:
        by_any = frozenset[str]().union(*(outcome.loaded for outcome in outcomes.values()))
        for found, outcome in outcomes.items():
            # A distribution of bare libraries is put to the test by the packages that use it.
            loaded = by_any if outcome.result == "nothing-to-import" else outcome.loaded
            for path in self.listed.get(found, ()):
                if identity(path) in loaded:
                    self._acquit(path)
                elif outcome.result == "works" and self.binaries[path].status == "broken":
                    self._set_aside_if_passed_over(path, found, outcome)
        self.findings = [
            f
            for f in self.findings
            if not (f.path and _is_about_loading(f) and identity(f.path) in by_any)
        ]
        for found, outcome in outcomes.items():
            failure = FailedImport(found, outcome, self._installation)
            if outcome.result == "fails" and not self._lacks_assumed_gpu(outcome):
                self._convict(failure, outcomes)
            elif outcome.result in ("fails", "unsettled"):
                # Damage settles it: a module that is only tried on a guess must still not crash.
                damage = [*failure.damage(known=self.findings)] if outcome.is_native else []
                is_settled = any(finding.severity == "error" for finding in damage)
                self.findings += damage if is_settled else [failure.not_confirmed()]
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

    def _set_aside_if_passed_over(
        self, path: str, found: Distribution, outcome: ImportOutcome
    ) -> None:
        """Call a file unused if its package never asked for it, and loaded its twin instead."""
        twins = (p for p in self.listed[found] if _without_numbers(p) == _without_numbers(path))
        picked = next((twin for twin in twins if identity(twin) in outcome.loaded), None)
        if picked and identity(path) not in outcome.attempted:
            binary = self.binaries[path]
            self.binaries[path] = binary._replace(
                status="unused",
                findings=tuple(map(Finding.as_note, binary.findings)),
                reason=f"a real import loaded {picked} instead",
            )

    def _convict(self, failure: FailedImport, outcomes: Outcomes) -> None:
        """Make sure that one error tells why an import fails, and that no second one repeats it."""
        found, outcome, culprit = failure.package, failure.outcome, failure.culprit
        theirs = outcomes[culprit]
        fails_alone = theirs.result == "fails" and self.culprit(culprit, theirs) is not found
        causes = [f for f in self.findings if failure.is_explained_by(f)]
        is_named_in_a_cause = any(owner.name == found.name for f in causes for owner in f.owners)
        if culprit is not found and fails_alone and not is_named_in_a_cause:
            self.findings.append(failure.follows_from_its_culprit())
            return
        damage = list(failure.damage(known=self.findings))
        self.findings = [
            *(failure.as_its_cause(f) if f in causes else f for f in self.findings),
            *damage,
        ]
        if self._blame_a_binary(failure) or causes or any(f.severity == "error" for f in damage):
            return
        is_foreseen = outcome.is_native and any(map(_may_stop_an_import, self.errors(found)))
        self.findings += [] if is_foreseen else [failure.finding()]

    def _blame_a_binary(self, failure: FailedImport) -> bool:
        """Call the binary broken that the loader refused, and return whether there is one."""
        path = self._refused_binary(failure)
        if path is None:
            return False
        binary = self.binaries[path]
        if not any(f.severity == "error" and _may_stop_an_import(f) for f in binary.findings):
            findings = [_as_error(f) if _is_a_cause(f) else f for f in binary.findings]
            findings += [] if any(map(_is_a_cause, findings)) else [failure.finding()]
            self.binaries[path] = binary._replace(
                status="broken", findings=tuple(worst_first(findings)), reason=None
            )
        return True

    def _refused_binary(self, failure: FailedImport) -> str | None:
        """Return the listed binary that the error names, or else one that lacks what it names."""
        paths, file = self.listed.get(failure.package, []), failure.outcome.file
        if file and (same := [path for path in paths if identity(path) == identity(file)]):
            return same[0]
        lacking = (
            path
            for path in sorted(paths, key=lambda path: self.binaries[path].status != "broken")
            if any(_is_a_cause(f) and failure.names(f) for f in self.binaries[path].findings)
        )
        return next(lacking, None)

    def _lacks_assumed_gpu(self, outcome: ImportOutcome) -> bool:
        is_assumed = not {"gpu", "driver"}.isdisjoint(self._scene.runtime.assumed)
        return is_assumed and wants_a_gpu(outcome)

    def unproven(self, outcomes: Outcomes) -> Iterator[str]:
        names = [d.name for d, o in outcomes.items() if o.result == "works" and self.errors(d)]
        if names:
            yield (
                f"by a real import, the errors of {listed(names)}: the import succeeds, but "
                "may hide the fault or never reach it"
            )

    def out_of_reach(self) -> Iterator[str]:
        if number := len(self.binaries) - sum(map(len, self.listed.values())):
            yield (
                f"by a real import, {count(number, 'binary', 'binaries')} in no "
                "installed package that this Python can import"
            )


def wants_a_gpu(outcome: ImportOutcome) -> bool:
    """Return whether an import failed for want of a GPU or its driver, as on a login node."""
    return any(DRIVER_LIBRARY.search(text) or NO_GPU.search(text) for text in outcome.errors)


def _without_numbers(path: str) -> str:
    return re.sub(r"\d+", "", os.path.basename(path))


def _is_about_loading(finding: Finding) -> bool:
    is_listed = finding.family in _ABOUT_LOADING or finding.code in _ABOUT_LOADING
    return is_listed and finding.code not in _TRUE_OF_A_LOADED_FILE


def _is_opened_on_import(finding: Finding) -> bool:
    """Return whether the import itself opens the missing library. Otherwise a binary is named."""
    return finding.code == "missing-library/opened-by-name" and finding.path is None


def _is_a_cause(finding: Finding) -> bool:
    """Return whether a finding gives a reason for a file's refusal, even if only as a note."""
    return _may_stop_an_import(finding) and CODES[finding.code].severity == "error"


def _may_stop_an_import(finding: Finding) -> bool:
    return _is_about_loading(finding) or finding.family not in _ABOUT_THE_GPU


def _concerns(finding: Finding, found: Distribution) -> bool:
    return bool(finding.owners) and finding.owners[0].name == found.name


def _as_error(finding: Finding) -> Finding:
    return replace(finding, severity="error")
