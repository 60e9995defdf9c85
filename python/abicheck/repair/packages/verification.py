"""Examining an environment by a scan and real imports, before a change and after it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

from abicheck.diagnose import displaced
from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding, Report
from abicheck.packages.import_names import import_names
from abicheck.repair.packages import causes, declared
from abicheck.repair.packages.model import Say
from abicheck.repair.packages.planner import Plan
from abicheck.scanning import pipeline
from abicheck.scanning.confirm import Confirmation, Scope, confirm
from abicheck.scanning.failed_import import IMPORT_FAILS
from abicheck.scanning.real_import import ImportOutcome, import_each
from abicheck.scanning.revision import wants_a_gpu
from abicheck.system.progress import Progress
from abicheck.system.text import count, listed


def scan_packages(scene: Scene) -> Report:
    """Scan the installed packages. Build caches are for a plain `repair`."""
    report = pipeline.judge((), scene, check_toolchain=False)
    return replace(
        report,
        binaries=tuple(b for b in report.binaries if not b.owner or b.owner.kind != "cache-entry"),
        findings=tuple(
            finding
            for finding in report.findings
            if finding.family != "jit-cache" and finding.code != displaced.INTERRUPTED
        ),
        caches=(),
    )


def examine(scene: Scene, scope: Scope | None = None) -> Confirmation:
    """Scan the installed packages, and let real imports overrule the scan."""
    progress = Progress()
    try:
        return confirm(scan_packages(scene), scene, scope or Scope(), progress)
    finally:
        progress.clear()


class Objection(NamedTuple):
    """Why a change must be rolled back, and what another plan should avoid."""

    reason: str
    uncured: str | None = None  # The release that was chosen for this package does not cure it.
    harmful: Collection[str] = ()  # A change of these packages breaks one that worked.


class Verification:
    """Make this before the change: it finds out what works then, which must still work after."""

    def __init__(
        self, plan: Plan, before: Confirmation, scene: Scene, read: Callable[[], Scene], say: Say
    ) -> None:
        self.report = before.report
        self.objection: Objection | None = None
        self._plan, self._read, self._say = plan, read, say
        self._broken = causes.broken_packages(before.report).keys()
        self._packages = declared.installed_in(scene)
        self._changed = {change.name for change in plan.changes}
        self._before = dict(before.outcomes)
        self._concerned = {name: self._resting_on(name, scene) for name in self._changed}
        users = {
            name
            for name, each in declared.requirements(self._packages)
            if each.name in self._changed
        }
        untried = sorted((self._changed | users) - self._before.keys())
        if found := list(filter(None, map(scene.installed.distribution, untried))):
            say(f"importing {count(len(found), 'more package')} before the change")
            self._before |= {d.name: o for d, o in import_each(found, scene, Progress()).items()}

    def run(self) -> str | None:
        """Return why the change must be rolled back, if it must."""
        scene = self._read()
        self.objection = self._objection_to_requirements(scene) or self._objection_to_result(scene)
        return self.objection.reason if self.objection else None

    def _objection_to_requirements(self, scene: Scene) -> Objection | None:
        unmet = declared.newly_unmet(self._packages, declared.installed_in(scene))
        return Objection(f"it left a requirement unmet: {listed(unmet, 2)}") if unmet else None

    def _objection_to_result(self, scene: Scene) -> Objection | None:
        cured = [name for name in self._plan.cured if scene.installed.distribution(name)]
        # A package may also be cured by the reinstallation of another that shares its files.
        cured += (c.name for c in self._plan.changes if c.old == c.new and c.name not in cured)
        unaffected = {
            name: outcome
            for name, outcome in self._before.items()
            if outcome.result == "works" and name not in cured and not self._changes_under(name)
        }
        self._say("importing the packages that the change may concern")
        scope = Scope(also={*self._before, *cured}, in_depth=cured, known=unaffected)
        report, outcomes = examine(scene, scope)
        broken = causes.broken_packages(report)
        for name, outcome in outcomes.items():
            has_worked = name in self._before and self._before[name].result == "works"
            if has_worked and name not in cured and outcome.result in ("fails", "unsettled"):
                reason = f"afterwards {_described(outcome)}"
                return Objection(reason, harmful=self._changes_under(name))
        for name in sorted(broken.keys() - self._broken - set(cured)):
            if name not in self._before or self._before[name].result != "fails":
                reason = f"it broke {name}: {broken[name][0].message}"
                return Objection(reason, harmful=self._changes_under(name))
        for name in cured:
            if self._is_no_better(name, outcomes.get(name)):
                return Objection(f"afterwards {_described(outcomes[name])}", uncured=name)
        if not any(n not in broken or self._has_another_fault(n, outcomes.get(n)) for n in cured):
            return Objection(f"it did not cure {listed(cured)}")
        findings = (_as_second_fault(f, cured) for f in report.findings)
        self.report = replace(report, findings=tuple(findings))
        return None

    def _resting_on(self, name: str, scene: Scene) -> set[str]:
        """Return this package, with those that import or declare it, even indirectly."""
        found, python = scene.installed.distribution(name), scene.runtime.python
        own = import_names(found, found.binaries, python, scene.files).top_level if found else ()
        tops = {name.replace("-", "_"), *(module.partition(".")[0] for module in own)}
        importers = (other for other, outcome in self._before.items() if outcome.imported & tops)
        return {name, *importers, *scene.installed.dependencies.users_of([name])}

    def _changes_under(self, name: str) -> set[str]:
        return {changed for changed, concerned in self._concerned.items() if name in concerned}

    def _is_no_better(self, name: str, outcome: ImportOutcome | None) -> bool:
        """Return whether a package that was to be cured fails in a way that undoes the point.

        A release that we chose has to import, and so has one that did before. Any other may have
        had a second fault, in its Python, which is no reason to bring the first one back.
        """
        if outcome is None or outcome.result != "fails" or wants_a_gpu(outcome):
            return False
        is_our_choice = any(c.name == name and c.new != c.old for c in self._plan.changes)
        before = self._before.get(name)
        was_tried = before and ("." not in outcome.module or before.module == outcome.module)
        has_stopped = before and was_tried and before.result == "works"
        is_the_same = not self._has_another_fault(name, outcome)
        return is_our_choice or outcome.is_native or bool(has_stopped) or is_the_same

    def _has_another_fault(self, name: str, outcome: ImportOutcome | None) -> bool:
        before = self._before.get(name)
        is_failing = outcome is not None and outcome.result == "fails"
        return is_failing and (outcome and outcome.errors) != (before and before.errors)


def _described(outcome: ImportOutcome) -> str:
    said = f": {' '.join(outcome.errors[0].split()):.300}" if outcome.errors else ""
    return f"`import {outcome.module}` {outcome.ending}{said}"


def _as_second_fault(finding: Finding, cured: Collection[str]) -> Finding:
    if finding.code != IMPORT_FAILS or finding.owners[0].name not in cured:
        return finding
    message = f"its first fault is cured, but now {finding.message}"
    return replace(finding, code="packaging/still-fails", message=message)
