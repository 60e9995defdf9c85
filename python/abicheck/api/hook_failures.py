"""The hook's requests for a diagnosis alone: of a failed load, a death or a shared cache."""

from __future__ import annotations

import os

from abicheck.api.hook_request import Message, scene_of
from abicheck.diagnose import caches
from abicheck.diagnose.building.triton_toolchain import shared_cache
from abicheck.diagnose.target import Target
from abicheck.diagnose.verdict import Judge
from abicheck.findings import Report
from abicheck.report.as_text import render_findings
from abicheck.report.footer import caches_line
from abicheck.scanning import pipeline
from abicheck.system.text import printable

_BUILT_FOR_ITS_CPU = (
    "Inductor builds for the very CPU that it runs on, and no file records which that was. If "
    "machines with other CPUs share its cache, give each kind its own TORCHINDUCTOR_CACHE_DIR."
)


def installed(request: Message) -> Message:
    """Judge the file as its package uses it, so that one which is merely tried is no news."""
    scene = scene_of(request)
    package = scene.installed.package_of(request["path"])
    if scene.obstacle or package.distribution is None:
        return {"diagnosis": ""}
    verdict = Judge(scene).verdict(Target(request["path"], package=package))
    if verdict.loads or all(finding.severity == "note" for finding in verdict.findings):
        return {"diagnosis": ""}
    return {"diagnosis": render_findings(Report(None, (verdict,)))}


def death(request: Message) -> Message:
    scene = scene_of(request)
    runtime = scene.runtime
    died = f"{request['who']} died of {request['signal']}"
    roots = list(filter(os.path.isdir, caches.roots(scene)))
    report = pipeline.judge(roots, scene, check_toolchain=False) if roots else Report(None)
    looked_in = printable(caches_line(report) or "No cache has any entry.")
    if report.exit_status() == 1:
        return {
            "diagnosis": f"{died}, and this is broken:\n{render_findings(report)}\n\n{looked_in}"
        }
    lines = [f"{died}. No build cache shows a fault; `abicheck scan` checks the packages too."]
    if any(b.status == "foreign" for b in report.binaries) or report.nothing_judged:
        lines.append(
            f"Only the entries that {printable(runtime.python.executable)} would pick were judged."
        )
    if request["signal"] == "SIGILL" and any(cache.kind == "Inductor" for cache in report.caches):
        lines.append(_BUILT_FOR_ITS_CPU)
    return {"diagnosis": "\n".join([*lines, looked_in])}


def sharing(request: Message) -> Message:
    """Answer with a warning if the job's machines share Triton's cache over a network."""
    findings = tuple(shared_cache(scene_of(request)))
    return {"diagnosis": render_findings(Report(None, findings=findings))}
