"""The hook's requests for a diagnosis alone: of a failed load, a death or a shared cache."""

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
from abicheck.scanning.advised import advised
from abicheck.system.text import printable

_NEXT = "`abicheck explain LOG` reads what it printed."
_BUILT_FOR_ITS_CPU = (
    "Inductor builds for the very CPU that it runs on, and no file records which that was. If "
    "machines with other CPUs share its cache, give each kind its own TORCHINDUCTOR_CACHE_DIR."
)


def installed(request: Message) -> Message:
    """Answer with the diagnosis of a package's file, unless the package can do without it."""
    scene = scene_of(request)
    package = scene.installed.package_of(request["path"])
    if scene.obstacle or package.distribution is None:
        return {"diagnosis": ""}
    verdict = Judge(scene).verdict(Target(request["path"], package=package))
    if verdict.loads or all(finding.severity == "note" for finding in verdict.findings):
        return {"diagnosis": ""}
    return {"diagnosis": render_findings(advised(Report(None, (verdict,)), scene))}


def death(request: Message) -> Message:
    """Look for a broken binary in the build caches, and if they have none, in the packages."""
    scene = scene_of(request)
    died = f"{request['who']} died of {request['signal']}"
    roots = list(filter(os.path.isdir, caches.roots(scene)))
    for paths in [roots, []] if roots else [[]]:
        report = pipeline.judge(paths, scene, check_toolchain=False)
        if report.exit_status() == 1:
            broken = render_findings(report, only_errors=True)
            return {"diagnosis": f"{died}. This is broken, and may be the cause:\n{broken}"}
    lines = [f"{died}, but no package or build cache shows a fault. {_NEXT}"]
    if any(b.status == "foreign" for b in report.binaries) or report.nothing_judged:
        python = scene.runtime.python.executable
        lines.append(f"Only the entries that {python} would pick were judged.")
    if request["signal"] == "SIGILL" and any(
        cache.kind == "Inductor" and cache.entries for cache in report.caches
    ):
        lines.append(_BUILT_FOR_ITS_CPU)
    return {"diagnosis": "\n".join(map(printable, filter(None, [*lines, caches_line(report)])))}


def sharing(request: Message) -> Message:
    """Answer with a warning if the job's machines share Triton's cache over a network."""
    scene = scene_of(request)
    report = Report(None, findings=tuple(shared_cache(scene)))
    return {"diagnosis": render_findings(advised(report, scene))}
