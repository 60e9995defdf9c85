"""Explains what a failure of the probe extension means for the user's own extensions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from abicheck.diagnose.building import toolchain
from abicheck.diagnose.scene import Scene
from abicheck.findings import Evidence, Finding
from abicheck.findings.actions import Rebuild, Remedy, Run, Way, does, one_way
from abicheck.findings.needs import BuildAgain
from abicheck.repair.caches.verify import errors_in


def not_built(scene: Scene, error: str, log: str, *, cuda: bool) -> tuple[Finding, ...]:
    """Return any faults of the toolchain, followed by a finding for the failed build."""
    harmless = ("toolchain/no-ninja", "toolchain/compiler-too-new")  # to compiling the probe
    causes = [f for f in toolchain.diagnose(scene, ()) if f.code not in harmless]
    finding = Finding(
        "toolchain/cuda-build-failed" if cuda else "toolchain/build-failed",
        f"a small {'CUDA' if cuda else 'C++'} extension does not build here, so yours would not",
        "warning" if cuda and not scene.runtime.gpus else "error",
        (Evidence("it says", error),),
        advice=next((cause.advice for cause in causes if cause.advice), ())
        or one_way("read the compiler's whole output", Run(("cat", log))),
        path=log,
    )
    return (*causes, finding)


def nvcc_mismatch(message: str, cuda: str) -> Finding:
    return Finding("toolchain/nvcc-mismatch", message, "warning", advice=toolchain.toolkit(cuda))


def not_loadable(path: str, scene: Scene) -> tuple[Finding, ...]:
    """Return the scan's findings, without advice to rebuild: the file was only just built."""
    findings = []
    for finding in errors_in(path, scene):
        message = f"an extension built here would not load: it {finding.message}"
        advice = tuple(_ways_out(finding, scene))
        findings.append(replace(finding, message=message, fix=None, advice=advice))
    return tuple(findings)


def _ways_out(finding: Finding, scene: Scene) -> Iterator[Way]:
    is_cxx = finding.family == "cxx-runtime"
    if is_cxx and (other := toolchain.matching_compiler(scene)):
        yield toolchain.build_with(other)
    yield from (way for way in finding.advice if not (does(way, Rebuild) or does(way, BuildAgain)))
    if is_cxx:
        yield Remedy("start your job with `abicheck run --`, which relinks each extension to fit")
    else:
        yield Remedy("build with the compiler and libraries that this torch was made for")
