"""The hook's requests about build caches: check some libraries, repair one, or repair them all.

Most jobs need only the check, so the machinery of repair is imported where it is used.
"""

import contextlib
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import replace

from abicheck.api.hook_request import Message, scene_of
from abicheck.diagnose import caches
from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding, Repair, Report
from abicheck.findings.actions import Rebuild
from abicheck.hook.errors import say_once
from abicheck.report.as_text import render, render_findings
from abicheck.scanning import pipeline
from abicheck.scanning.advised import advised
from abicheck.scanning.collect import collect
from abicheck.system import process, resources
from abicheck.system.paths import is_within
from abicheck.system.text import listed, printable

_RETRY_SECONDS = 86400  # A job that gets by without an op should not pay for it at every start.
_MOST_TRIES = 3
_COMPILER_TOO_NEW = "toolchain/compiler-too-new"


def check(request: Message) -> Message:
    """Answer with the fields of a `hook.checks.Fault` for each library that has one."""
    paths = list(filter(os.path.exists, request["paths"]))
    if not paths:
        return {"faults": {}}
    scene = scene_of(request)
    report = pipeline.judge(paths, scene, check_toolchain=False)
    faults = {}
    for binary in report.binaries:
        # The state of the lock and of the folder says nothing about the library itself.
        own = [f for f in binary.findings if f.family != "jit-cache" or f.code == "jit-cache/stale"]
        causes = [f for f in own if f.severity == "error" or f.family == "jit-cache"]
        if causes:
            from abicheck.findings.codes import CODES

            own = _without_repair(own, scene) if _failed_lately(binary.path, scene) else own
            alone = replace(report, binaries=(binary._replace(findings=tuple(own)),))
            faults[binary.path] = {
                "diagnosis": render_findings(alone),
                "is_error": any(f.severity == "error" for f in causes),
                "job_may_supply": all(CODES[f.code].job_may_supply for f in causes),
            }
    return {"faults": faults}


def _without_repair(findings: list[Finding], scene: Scene) -> list[Finding]:
    """Return the findings without the advice to repair, which has just failed."""
    from abicheck.advice.adviser import adviser_for

    return list(map(adviser_for(scene, without=Rebuild), findings))


def repair(request: Message) -> Message:
    """Repair the entry of one library, and name the folder of the copy to load if it has one."""
    from abicheck.repair.caches.kinds import repair_of
    from abicheck.repair.caches.options import Options, Outcome

    _end_with(request["job"])
    path, scene = request["path"], scene_of(request)
    folder = os.path.dirname(path)
    if _failed_lately(path, scene):
        return {}
    attempt = _describe_attempt(path, scene)
    # Whatever holds a library of torch's may be a large folder of the user's.
    found = collect([path if request["task"] == "repair" else folder], scene).entries
    entries, outcome = [entry for entry in found if entry.folder == folder], Outcome()
    options = Options(
        in_job=True,
        holds_owners_lock=request["holds_lock"],
        only=os.path.basename(path),
        command=tuple(request.get("command", ())),
        jobs=resources.compile_jobs(),
        say=_say,
    )
    started = time.monotonic()
    for _ in range(_MOST_TRIES if entries else 0):  # Another rank's ninja may get in the way.
        outcome = repair_of(entries[0].kind, scene).run(entries[0], scene, options)
        if all(finding.code != "jit-cache/building" for finding in outcome.findings):
            break
    _say_what_was_done(outcome.repairs, scene, started)
    if outcome.own_folder:
        return {"own_folder": outcome.own_folder}
    for finding in outcome.findings:
        _say(f"{os.path.basename(folder)} was not repaired: {finding.message}")
    if any(item.result == "failed" for item in outcome.repairs):
        marker = _failure_marker(path)
        with contextlib.suppress(OSError), open(marker, "w", encoding="utf-8") as file:
            file.write(attempt)
    return {}


def mend(request: Message) -> Message:
    """Repair the entry that holds a file, if that is allowed, and describe what stays broken."""
    path = request["path"]
    if request["may_write"]:
        repair(request)
    scene = scene_of(request)
    entries = collect([os.path.dirname(path)], scene).entries
    errors = (f for entry in entries for f in entry.errors_of(path, scene, request["holds_lock"]))
    findings = [replace(finding, path=finding.path or path, owners=()) for finding in errors]
    if _failed_lately(path, scene):
        findings = _without_repair(findings, scene)
    return {"diagnosis": render_findings(advised(Report(None, findings=tuple(findings)), scene))}


def ensure(request: Message) -> Message:
    """Check every cache, repair it if that is allowed, and say if an extension stays broken."""
    from abicheck.repair.caches import command
    from abicheck.repair.caches.options import Options

    _end_with(request["job"])
    scene = scene_of(request)
    runtime = scene.runtime
    roots = list(filter(os.path.isdir, caches.roots(scene)))
    if not roots:
        report = Report(runtime.summary(), not_checked=("anything: there is no build cache yet",))
    elif request["may_write"]:
        started = time.monotonic()
        report = command.repair(roots, scene, Options(in_job=True, say=_say))
        _say_what_was_done(report.repairs, scene, started)
    else:
        report = pipeline.judge(roots, scene)
    # A job uses few of the entries in the other caches, so a fault there must not stop it.
    torchs = caches.kind("torch_extensions", scene).roots(runtime)
    others = [root for root in roots if not any(is_within(own, root) for own in torchs)]
    placed = [
        *((f.path, f) for f in report.findings),
        *((b.path, f) for b in report.binaries for f in b.findings),
    ]
    is_broken = any(
        finding.severity == "error" and not any(is_within(path or "", root) for root in others)
        for path, finding in placed
    )
    return {"broken": is_broken, "diagnosis": render(report), "report": report}


def _say_what_was_done(repairs: Sequence[Repair], scene: Scene, started: float) -> None:
    """Say that the repairs are over, and how to need no more if the job's compiler is to blame."""
    from abicheck.diagnose.building import toolchain

    done = [item for item in repairs if item.result == "done"]
    if not done:
        return
    names = listed(os.path.basename(item.path) for item in done)
    seconds = f"{time.monotonic() - started:.1f} s"
    was_built = any(item.action not in ("clear", "unlock") for item in done)
    _say(f"repaired {names} in {seconds}" + ("" if was_built else "; the job builds what it needs"))
    if was_built and toolchain.matching_compiler(scene):
        faults = (f for f in toolchain.cxx_compiler(scene) if f.code == _COMPILER_TOO_NEW)
        if advice := render_findings(advised(Report(None, findings=tuple(faults)), scene)):
            say_once(_COMPILER_TOO_NEW, f"to spare the next builds a repair\n{advice}")


def _say(text: str) -> None:
    say_once(text, printable(text))


def _end_with(job: int) -> None:
    """Leave no compiler running once the job is gone, even if it was killed outright."""

    def watch() -> None:
        while os.getppid() == job:
            time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGTERM)

    process.end_children_on_signals()
    if sys.platform != "win32":  # There the parent may be a virtual environment's launcher.
        threading.Thread(target=watch, daemon=True).start()


def _failure_marker(path: str) -> str:
    from abicheck.repair.caches import journal

    return os.path.join(journal.home_of(os.path.dirname(path)), "failed")


def _describe_attempt(path: str, scene: Scene) -> str:
    from abicheck.repair.caches.journal import describe_runtime

    return json.dumps([path, scene.files.modified(path), describe_runtime(scene), os.getenv("CXX")])


def _failed_lately(path: str, scene: Scene) -> bool:
    marker = _failure_marker(path)
    age = time.time() - (scene.files.modified(marker) or 0)
    return age < _RETRY_SECONDS and scene.files.text(marker) == _describe_attempt(path, scene)
