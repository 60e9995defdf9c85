"""`abicheck doctor`: the scan, the toolchain and the probe as one report.

The packages that the scan calls broken are really imported before they are reported.
"""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from abicheck.diagnose.building import toolchain, tools
from abicheck.diagnose.scene import Scene
from abicheck.findings import Report, Table, worst_first
from abicheck.knowledge import gcc, packages
from abicheck.machine.runtime import Runtime
from abicheck.packages.origin import addresses_behind_logins
from abicheck.probe import command
from abicheck.probe.session import Settings
from abicheck.scanning import pipeline, secrets
from abicheck.scanning.advised import advised
from abicheck.scanning.confirm import Scope, confirm
from abicheck.system import process
from abicheck.system.progress import Progress
from abicheck.version import __version__

_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "CUDA_HOME", "CUDA_VISIBLE_DEVICES", "CXX")


def examine(scene: Scene, settings: Settings, progress: Progress) -> Report:
    scanned = pipeline.judge((), scene, progress)
    process.end_children_on_signals()
    try:
        scanned = confirm(scanned, scene, Scope(only_broken=True), progress, settings.timeout)[0]
    except KeyboardInterrupt:
        process.stop_all()
        raise
    progress.clear()
    probed = command.probe(scene, settings)
    findings, known = list(scanned.findings), list(scanned.all_findings())
    # The scan looks at the toolchain only where something here is known to need one.
    for finding in (*toolchain.diagnose(scene, ()), *probed.findings):
        if not any(
            (f.code, f.severity) == (finding.code, finding.severity)
            and f.message.endswith(finding.message)
            for f in known
        ):
            findings.append(finding)
            known.append(finding)
    not_checked = [*scanned.not_checked, *probed.not_checked]
    if scene.runtime.torch is None:
        not_checked.append(
            "the toolchain: this Python has no torch; name one that has with --python"
        )
    report = replace(
        scanned,
        findings=tuple(worst_first(findings)),
        checks=(*scanned.checks, *probed.checks),
        not_checked=tuple(not_checked),
        tables=(Table("Environment", ("item", "value"), tuple(_facts(scene))), *scanned.tables),
    )
    return secrets.withheld(advised(report, scene), addresses_behind_logins(scene.installed))


def _facts(scene: Scene) -> Iterator[tuple[str, str]]:
    runtime = scene.runtime
    platform, torch = runtime.platform, runtime.torch
    glibc = f", glibc {platform.glibc}" if platform.glibc else ""
    gpus = Counter(f"{gpu.name} ({gpu.architecture})" for gpu in runtime.gpus)
    yield "abicheck", __version__
    yield "system", f"{platform.system} {platform.machine}{glibc}"
    yield "Python", f"{runtime.python.version} ({runtime.python.executable})"
    yield "torch", torch.version if torch else "none"
    yield "torch's CUDA", (torch and (torch.cuda or (torch.hip and f"ROCm {torch.hip}"))) or "none"
    yield "driver", runtime.driver or runtime.driver_fault or "none"
    yield "GPUs", ", ".join(f"{number} x {name}" for name, number in gpus.items()) or "none"
    if not scene.runtime.uses_msvc:
        yield "libstdc++", _libstdcxx(scene)
    yield "compiler", _compiler(runtime)
    nvcc = tools.describe_nvcc(tools.cuda_home(runtime))
    yield "nvcc", f"{nvcc.version} ({nvcc.path})" if nvcc else "none"
    for name in packages.LISTED_BY_DOCTOR:
        if found := scene.installed.distribution(name):
            yield name, found.version or "unknown"
    for name in _VARIABLES:
        if value := runtime.environment.get(name):
            yield name, value


def _libstdcxx(scene: Scene) -> str:
    if scene.obstacle:
        return "unknown"
    library = toolchain.runtime_libstdcxx(scene)
    if library is None:
        return "none is loaded at start-up"
    return f"{gcc.newest(library.versions, 'GLIBCXX_')} ({os.path.realpath(library.path)})"


def _compiler(runtime: Runtime) -> str:
    if runtime.uses_msvc:
        return tools.find("cl", runtime) or "none"
    return str(tools.describe_compiler(tools.default_command(runtime), runtime) or "none")
