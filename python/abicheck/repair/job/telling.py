"""What became of the user's command, as a report. All but a pass in its own place is an error."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import starmap

from abicheck.advice.adviser import adviser_for
from abicheck.findings import Check, Evidence, Finding, Fix, Repair, Report
from abicheck.findings.actions import CurePackages, Remedy, SetVariable
from abicheck.logs.command import cause_of
from abicheck.packages.manifests import name_of
from abicheck.repair.job import leads
from abicheck.repair.job.bench import Bench
from abicheck.repair.job.failure import Failure
from abicheck.repair.job.job import Invocation
from abicheck.repair.job.pursuit import Attempt
from abicheck.repair.packages import presentation, verification
from abicheck.repair.packages.model import Candidate, Fails, Passes, Unknown
from abicheck.system import shell
from abicheck.system.errors import AbicheckError
from abicheck.system.text import count

_FAILS = "packaging/command-fails"
_MOST_SHOWN = 5
_NO_REASONS = ("gives-up", "torch")  # The message and the fix speak of these.


class Teller:
    def __init__(self, bench: Bench) -> None:
        self._bench, self._scene = bench, bench.goal.scene
        self.repairs: list[Repair] = []  # Those of build caches.
        self.overlay: tuple[str, str] | None = None  # Its folder, and why one was needed.

    def passes(self) -> Report:
        return self._report(True)

    def flaky(self, failure: Failure) -> Report:
        message = "the command fails only sometimes, so no change can be shown to cure it"
        return self._failing(failure, "packaging/command-flaky", message)

    def not_packages(self, failure: Failure, why: str) -> Report:
        cause = cause_of(failure.log, self._bench.goal.setup)
        message = f"the installed packages are not the problem: {why}"
        return self._failing(
            failure, "not-abi/command-fails", message, fix=cause.fix if cause else None
        )

    def not_cured(
        self, failure: Failure, ends: Sequence[Fails], tried: Sequence[Attempt]
    ) -> Report:
        """Say what was tried and what came closest, with what the scan and the log's rules know."""
        goal, involved = self._bench.goal, [*failure.through, *failure.named]
        stop = next((presentation.reason(end) for end in ends if end.why == "gives-up"), None)
        closest = max(tried, key=lambda attempt: attempt.depth, default=None)
        evidence = [Evidence("closest", _attempt(closest))] if closest and closest.depth else []
        evidence += [
            Evidence("tried", _attempt(a)) for a in tried if a is not closest or not a.depth
        ][:_MOST_SHOWN]
        reasons = dict.fromkeys(
            presentation.reason(end) for end in ends if end.why not in _NO_REASONS
        )
        evidence += [Evidence("ruled out", reason) for reason in reasons][:_MOST_SHOWN]
        known = [
            f
            for _, f in leads.findings_about(involved, goal.before.report)
            if f.severity == "error"
        ]
        cause = cause_of(failure.log, goal.setup)
        known += [cause] if cause and cause.code != "not-abi/missing-module" else []
        known = list(map(adviser_for(self._scene, without=CurePackages), known))
        evidence += [Evidence("means", finding.message) for finding in known[:1]]
        message = (
            f"the search stopped, because {stop}"
            if stop
            else "no change of packages was found that cures it"
        )
        fix = next((finding.fix for finding in known if finding.fix), None)
        if not stop and (variables := self._by_variables(known)):
            message, fix = (
                "the command passes with another setting, and no package has to change",
                variables,
            )
        return self._failing(failure, _FAILS, message, *evidence, fix=fix)

    def _by_variables(self, findings: Sequence[Finding]) -> Fix | None:
        """Return a fix that only sets variables, and with which the job really passes."""
        assert self._bench.job
        for finding, way in ((f, way) for f in findings for way in f.advice):
            steps = way.actions if isinstance(way, Remedy) else ()
            settings = [s for s in steps if isinstance(s, SetVariable) and isinstance(s.value, str)]
            if settings and len(settings) == len(steps):
                words, variables = self._bench.job.here(self._scene.runtime.python)
                for name, value, in_front in settings:
                    rest = variables.pop(name, "") if in_front or not value else ""
                    variables |= {name: f"{value}:{rest}".strip(":")} if value else {}
                self._bench.goal.say(f"running it again, to {way[0]}")
                if self._bench.for_real(Invocation(words, variables)) is None:
                    return adviser_for(self._scene)(replace(finding, advice=(way,))).fix
        return None

    def cured(self, failure: Failure, verdict: Passes | Unknown, written: str | None) -> Report:
        candidate, is_done = verdict.candidate, isinstance(verdict, Passes)
        remarks = verdict.report.findings if isinstance(verdict, Passes) and verdict.report else ()
        findings = [*remarks, *([] if written else self._to_make_it_last(candidate, is_done))]
        report = self._report(True, *findings)
        if self.overlay:
            folder, why = self.overlay
            fix = Fix("activate the overlay", (shell.command("source", f"{folder}/bin/activate"),))
            message = (
                f"the command passes in an overlay. {self._scene.runtime.python.executable} {why}"
            )
            report = self._failing(failure, "packaging/cured-in-overlay", message, fix=fix)
        elif not is_done:
            message = (
                "the command passes in a copy with these changes, and nothing was changed here"
            )
            report = self._failing(failure, _FAILS, message)
            report = replace(report, findings=(*report.findings, *findings))
        rows = presentation.with_steps(
            report, candidate, self._scene, "done" if is_done else "planned"
        )
        return replace(rows, repairs=(*self.repairs, *rows.repairs))

    def _to_make_it_last(self, candidate: Candidate, is_done: bool) -> list[Finding]:
        project = verification.project_that_locks(candidate.changes, self._scene)
        pins = _pins(candidate)
        if not (project and pins):
            return []
        steps = tuple(starmap(shell.command, project.commands(pins)))
        fix = Fix(project.obstacle(pins) or "make the cure a part of the project", steps)
        message = (
            f"{project.tool} {'will' if is_done else 'would'} put back what this project locks"
        )
        return [
            Finding("packaging/locked-project", message, "warning", fix=fix, path=project.folder)
        ]

    def _failing(
        self, failure: Failure, code: str, message: str, *evidence: Evidence, fix: Fix | None = None
    ) -> Report:
        frames = [f"{frame.file}, line {frame.line}" for frame in failure.frames[-1:]]
        said = [] if failure.kind else failure.log.strip().splitlines()[-3:]
        facts = [Evidence("error", str(failure)), *(Evidence("at", frame) for frame in frames)]
        facts += (Evidence("output", line[:300]) for line in said)
        return self._report(False, Finding(code, message, evidence=(*facts, *evidence), fix=fix))

    def _report(self, has_passed: bool, *findings: Finding) -> Report:
        bench, last = self._bench, self._bench.last_real
        detail = f"`{bench.job}` {'passes' if has_passed else 'fails'}"
        detail += (
            f": it was still running after {last.seconds:.0f} s"
            if has_passed and last.status is None
            else ""
        )
        fetched = bench.goal.resolver.bytes_read
        detail += (
            f" ({count(bench.runs, 'run')}, {fetched / 1e6:,.0f} MB fetched)" if fetched else ""
        )
        gaps = ["what the command left running, which was stopped"] * last.left_processes
        check = Check("command", "passed" if has_passed else "failed", detail)
        summary = self._scene.runtime.summary()
        return Report(summary, (), findings, (check,), tuple(self.repairs), tuple(gaps))


def _attempt(attempt: Attempt) -> str:
    return f"{attempt.candidate.summary}: {attempt.failure}"


def _pins(candidate: Candidate) -> list[str]:
    changes = candidate.changes.values()
    return [f"{c.name}=={c.new}" for c in changes if c.new not in (None, c.old)]


def require_writable(path: str | None) -> None:
    """Refuse a file for the pins that could not be written, before anything is run."""
    if path is not None:
        place = path if os.path.exists(path) else os.path.dirname(os.path.abspath(path))
        if os.path.isdir(path) or not os.access(place, os.W_OK):
            raise AbicheckError(f"--write-constraints {path}: that file cannot be written")


def write_constraints(path: str, candidate: Candidate) -> None:
    """Add the cure's pins to a file. Its other lines stay, and an older pin becomes a comment."""
    path, pins = os.path.realpath(path), _pins(candidate)
    names = {pin.partition("==")[0] for pin in pins}
    old = ""
    if os.path.exists(path):
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            old = file.read()
    lines = [
        f"# {line}" if name_of(line) in names else line
        for line in old.splitlines()
        if line not in pins
    ]
    with open(
        draft := f"{path}.{os.getpid()}", "w", encoding="utf-8", errors="surrogateescape"
    ) as file:
        file.write("".join(f"{line}\n" for line in (*lines, *pins)))
    os.replace(draft, path)
