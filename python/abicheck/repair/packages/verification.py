"""The last criterion: install a candidate, scan and really import, and roll back if it fails."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from abicheck.advice.spell.project import Project, project_of
from abicheck.diagnose import displaced
from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding, Report
from abicheck.index.installer import StepFailed
from abicheck.packages.import_names import import_names
from abicheck.repair.packages import causes, conda, declared, presentation, staging, transaction
from abicheck.repair.packages.model import Candidate, Fails, Passes, Unknown, Verdict
from abicheck.repair.packages.search import Goal
from abicheck.scanning import pipeline
from abicheck.scanning.confirm import Confirmation, Scope, confirm
from abicheck.scanning.failed_import import IMPORT_FAILS
from abicheck.scanning.real_import import ImportOutcome, import_each
from abicheck.scanning.revision import wants_a_gpu
from abicheck.system.progress import Progress
from abicheck.system.text import count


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


def really_imports(candidate: Candidate, goal: Goal) -> Verdict:
    """Install the candidate. Pass, and leave it in place, if it cures and breaks nothing."""
    if goal.dry_run or project_that_locks(candidate.changes, goal.scene):
        return Unknown(candidate)
    _require_consent(candidate, goal)
    verification = _Verification(candidate, goal)
    try:
        remarks = install(candidate, goal, verification.run)
    except StepFailed as error:
        return verification.failure or Fails("obstacle", detail=str(error))
    report = verification.report
    return Passes(candidate, replace(report, findings=(*report.findings, *remarks)))


def _require_consent(candidate: Candidate, goal: Goal) -> None:
    for change in candidate.changes.values():
        goal.consent.require(change)
    goal.consent.require_despite(transaction.users_of(goal.scene.runtime))


def install(candidate: Candidate, goal: Goal, verify: Callable[[], str | None]) -> list[Finding]:
    """Carry out a candidate's changes in a transaction, which `verify` can have rolled back."""
    scene, say, changes = goal.scene, goal.say, list(candidate.changes.values())
    _require_consent(candidate, goal)
    for change in changes:
        say(presentation.sentence_for(change))
    wheels = [change for change in changes if change.kind != "conda"]
    condas = [change for change in changes if change.kind == "conda"]
    condas = conda.fetch(scene, condas, say) if condas else []
    touched = conda.files_touched(scene, condas) if condas else []

    def put_in_place() -> None:
        if condas:
            conda.install(scene, condas)
        staging.install(scene, [change.file for change in wheels if change.file])

    return transaction.apply(scene, [*wheels, *condas], put_in_place, verify, say, touched)


def project_that_locks(names: Iterable[str], scene: Scene) -> Project | None:
    """Return the project whose tool would take back a change of one of these packages."""
    project = project_of(scene)
    return project if project and any(map(project.locks, names)) else None


class _Verification:
    """Make this before the change: it finds out what works then, which must still work after."""

    def __init__(self, plan: Candidate, goal: Goal) -> None:
        scene, before, say = goal.scene, goal.before, goal.say
        self.report = before.report
        self.failure: Fails | None = None
        self._plan, self._goal = plan, goal
        self._broken = causes.broken_packages(before.report).keys()
        self._before = dict(before.outcomes)
        self._concerned = {name: self._resting_on(name, scene) for name in plan.changes}
        pairs = declared.requirements(goal.installed)
        users = {name for name, each in pairs if each.name in plan.changes}
        untried = sorted((users | {*plan.changes}) - self._before.keys())
        if found := list(filter(None, map(scene.installed.distribution, untried))):
            say(f"importing {count(len(found), 'more package')} before the change")
            self._before |= {d.name: o for d, o in import_each(found, scene, Progress()).items()}

    def run(self) -> str | None:
        """Return why the change must be rolled back, if it must."""
        self.failure = self._failure_in(self._goal.read())
        return self.failure and presentation.reason(self.failure)

    def _failure_in(self, scene: Scene) -> Fails | None:
        if unmet := declared.newly_unmet(self._goal.installed, declared.installed_in(scene)):
            return Fails("left-unmet", detail=unmet)
        cured = [name for name in self._plan.cured if scene.installed.distribution(name)]
        # A package may also be cured by the reinstallation of another that shares its files.
        cured += (n for n, c in self._plan.changes.items() if c.old == c.new and n not in cured)
        unaffected = {
            name: outcome
            for name, outcome in self._before.items()
            if outcome.result == "works" and name not in cured and not self._changes_under(name)
        }
        self._goal.say("importing the packages that the change may concern")
        in_depth = {*cured} - {*self._plan.in_part}
        scope = Scope(also={*self._before, *cured}, in_depth=in_depth, known=unaffected)
        report, outcomes = examine(scene, scope)
        broken = causes.broken_packages(report)
        for name, outcome in outcomes.items():
            has_worked = name in self._before and self._before[name].result == "works"
            if has_worked and name not in cured and outcome.result in ("fails", "unsettled"):
                return Fails("import-fails", name, outcome, harmful=self._changes_under(name))
        for name in sorted(broken.keys() - self._broken - set(cured)):
            if name not in self._before or self._before[name].result != "fails":
                harmful = self._changes_under(name)
                return Fails("broke", name, broken[name][0].message, harmful=harmful)
        for name in cured:
            if self._is_no_better(name, outcomes.get(name)):
                return Fails("import-fails", name, outcomes[name])
        if not any(n not in broken or self._gets_further(n, outcomes.get(n)) for n in cured):
            return Fails("not-cured", detail=cured)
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
        is_our_choice = (change := self._plan.changes.get(name)) and change.new != change.old
        before = self._before.get(name)
        was_tried = before and ("." not in outcome.module or before.module == outcome.module)
        has_stopped = before and was_tried and before.result == "works"
        is_the_same = not self._gets_further(name, outcome)
        return bool(is_our_choice or outcome.is_native or has_stopped or is_the_same)

    def _gets_further(self, name: str, outcome: ImportOutcome | None) -> bool:
        """Return whether its import now fails in another way, or has stopped failing."""
        before = self._before.get(name)
        if outcome and outcome.result == "fails":
            return outcome.errors != (before and before.errors)
        return bool(outcome and before and (before.result, outcome.result) == ("fails", "works"))


def _as_second_fault(finding: Finding, cured: Collection[str]) -> Finding:
    if finding.code != IMPORT_FAILS or finding.owners[0].name not in cured:
        return finding
    message = f"its first fault is cured, but now {finding.message}"
    return replace(finding, code="packaging/still-fails", message=message)
