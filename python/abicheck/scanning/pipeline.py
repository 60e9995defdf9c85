"""The scan: targets, through the loader and the diagnoses, to a report."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate

from abicheck.diagnose import (
    cuda_libraries,
    damaged,
    displaced,
    driver,
    environment,
    gpu_arch,
    requirements,
)
from abicheck.diagnose.building import jit_toolchain, toolchain
from abicheck.diagnose.scene import Scene
from abicheck.diagnose.target import Target
from abicheck.diagnose.verdict import Judge
from abicheck.findings import BinaryReport, Finding, Report, worst_first
from abicheck.knowledge.packages import COMPILE_ON_FIRST_USE
from abicheck.packages.dependencies import Unmet
from abicheck.packages.distribution import Distribution
from abicheck.scanning import cache_summary
from abicheck.scanning.collect import Collection, collect
from abicheck.system.files import has_waited_for_disk
from abicheck.system.lifetime import is_own_process
from abicheck.system.progress import Progress
from abicheck.system.second_core import SharedWork

_SEVERAL = 8  # binaries; fewer are not worth the threads that would read them ahead
_MANY = 30  # binaries; fewer are judged in the time that a second process would cost


def judge(
    paths: Sequence[str],
    scene: Scene,
    progress: Progress | None = None,
    *,
    check_toolchain: bool = True,
) -> Report:
    """Judge these paths in a scene; with none, all its caches and packages."""
    runtime = scene.runtime
    found = collect(paths, scene, meanwhile=lambda: scene.obstacle or _prepare(scene, paths))
    not_checked = [f"{path} ({reason})" for path, reason in found.unreadable]
    if why := scene.obstacle:
        note = (environment.unsupported(why),)
        unknown = (BinaryReport(t.path, None, "unknown", note, t.owner) for t in found.targets)
        return Report(
            runtime.summary(), tuple(unknown), not_checked=(*not_checked, f"loading: {why}")
        )

    verdicts = Judge(scene)
    check_toolchain &= scene.runner is not None

    @cache
    def apart_from_verdicts() -> tuple[damaged.Survey, list[Unmet], list[Finding], list[Finding]]:
        return (
            damaged.survey(scene, paths),
            requirements.unmet_of(_installed_among(found, scene), scene),
            list(verdicts.package_findings(found.targets, everything=found.is_everything)),
            list(jit_toolchain.diagnose(scene, paths)) if check_toolchain else [],
        )

    binaries = _judge_each(found.targets, verdicts, scene, progress, apart_from_verdicts)
    survey, unmet, of_packages, of_jit_compilers = apart_from_verdicts()
    general = [
        *displaced.interrupted_repair(scene),
        *(displaced.diagnose(scene, binaries) if _installed_among(found, scene) else ()),
        *requirements.diagnose(unmet, scene, binaries),
        *_gpu_findings(scene, binaries, not found.is_everything),
        *_general_findings(found, verdicts, scene),
        *of_packages,
    ]
    for chooser in verdicts.choosers.of_scan(found.targets, everything=found.is_everything):
        general += chooser.findings()
        not_checked += chooser.not_checked()
    general += damaged.diagnose(survey, scene, binaries, general)
    not_checked += gpu_arch.not_checked(runtime, binaries)
    findings = worst_first(general)
    builds = [entry.facts for entry in found.entries if entry.facts.output and not entry.foreign]
    if check_toolchain and (builds or (found.is_everything and _compiles_on_use(scene))):
        findings += toolchain.diagnose(scene, builds)
    findings += jit_toolchain.news(of_jit_compilers, known=findings)
    caches = tuple(cache_summary.summary(found, findings, scene))
    if not (binaries or findings or any(c.unlisted_ok or c.unlisted_foreign for c in caches)):
        not_checked.append("anything: no binaries were found")
    return Report(
        runtime.summary(),
        tuple(binaries),
        tuple(findings),
        not_checked=tuple(not_checked),
        caches=caches,
    )


def _installed_among(found: Collection, scene: Scene) -> list[Distribution]:
    """Return the installed packages that a scan is about. A wheel's needs may come with it."""
    if found.is_everything:
        return scene.installed.distributions
    owners = dict.fromkeys(target.distribution for target in found.targets if not target.named)
    sites = (*scene.runtime.python.site_folders, scene.runtime.python.user_site)
    return [owner for owner in owners if owner and owner.site in sites]


def _prepare(scene: Scene, paths: Sequence[str]) -> object:
    """Work out what every verdict needs, so that two processes do not each have to."""
    owners = () if paths else scene.installed.distributions
    return scene.process, [owner.binaries for owner in owners]


def _judge_each(
    targets: Sequence[Target],
    verdicts: Judge,
    scene: Scene,
    progress: Progress | None,
    meanwhile: Callable[[], object],
) -> list[BinaryReport]:
    """A package's binaries are judged together and in order, as they share most of the work.

    `meanwhile` is work for this process while another one starts on them.
    """
    groups: dict[object, list[Target]] = {}
    for target in targets:
        groups.setdefault(target.package or target.entry, []).append(target)
    largest_first = sorted(groups.values(), key=len, reverse=True)
    is_cold = has_waited_for_disk()  # From the page cache, reading ahead would only cost time.

    def judge_group(group: list[Target], earlier: int) -> list[BinaryReport]:
        if is_cold and len(group) >= _SEVERAL:
            scene.files.read_ahead(target.path for target in group)
        reports = []
        for done, target in enumerate(group, earlier):
            if progress:
                progress.update(f"checked {done} of {len(targets)} binaries")
            reports.append(_unless_removed(verdicts.verdict(target), scene))
        return reports

    starts = accumulate(map(len, largest_first), initial=0)
    tasks = [partial(judge_group, group, next(starts)) for group in largest_first]
    # A snapshot notes which of this machine's files it lends, and only one process could see that.
    is_shared = len(tasks) > 1 and len(targets) >= _MANY and scene.files.is_complete
    if is_shared and is_own_process():  # Only then is there a fork, which threads would rule out.
        scene.files.stop_reading_ahead()
    with SharedWork(tasks, is_worth_a_fork=is_shared) as work:
        meanwhile()
        by_path = {report.path: report for reports in work.results() for report in reports}
    return [by_path[target.path] for target in targets]


def _unless_removed(report: BinaryReport, scene: Scene) -> BinaryReport:
    """The walk found the file, so if it is gone now, something else is at work on its folder."""
    if report.status != "broken" or scene.files.exists(report.path):
        return report
    finding = environment.unreadable(report.path, "was removed during the scan")
    return report._replace(loads=None, status="unknown", findings=(finding,))


def _compiles_on_use(scene: Scene) -> bool:
    """A package that was installed with its ops prebuilt has no need to."""
    installed = map(scene.installed.distribution, COMPILE_ON_FIRST_USE)
    return any(found and not found.binaries for found in installed)


def _gpu_findings(scene: Scene, binaries: list[BinaryReport], given_paths: bool) -> list[Finding]:
    """What is wrong with the GPU's use as a whole. To CPU code that is no error."""
    findings = list(driver.of_machine(scene))
    kernels = gpu_arch.torchs_kernels(scene)
    if all(binary.path != kernels for binary in binaries):
        findings += (replace(finding, path=kernels) for finding in gpu_arch.of_torch(scene))
    if not any(binary.built_for.gpu or binary.built_for.cuda for binary in binaries):
        for_cpu = given_paths or kernels is None
        findings = [replace(f, severity="warning") if for_cpu else f for f in findings]
    return [*gpu_arch.cpu_only_torch(scene, binaries), *findings]


def _general_findings(found: Collection, verdicts: Judge, scene: Scene) -> Iterator[Finding]:
    """Those that concern no listed binary."""
    listed = {target.path for target in found.targets}
    failure = scene.process.failure
    if failure and failure.path not in listed:
        for finding in verdicts.why_torch_fails(failure):
            yield replace(
                finding, message=f"`import torch` fails: {finding.message}", path=failure.path
            )
    yield from cuda_libraries.shadowed_in_process(scene)
    for entry in found.entries:
        if not entry.foreign and listed.isdisjoint(entry.binaries):
            yield from entry.findings(scene)
    for kind, entries in found.by_kind.items():
        if own := [entry for entry in entries if not entry.foreign]:
            yield from kind.findings(own, scene)
    for copies in dict.fromkeys(filter(None, map(scene.installed.shadowing, sorted(listed)))):
        yield environment.two_copies(copies, scene.runtime)
    for path, reason in found.unreadable:
        yield environment.unreadable(path, f"cannot be read ({reason})")
