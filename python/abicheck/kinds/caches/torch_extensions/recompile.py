"""Building an entry again in a work folder, with ninja's records kept true for the entry."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from abicheck.diagnose.building import toolchain as checks
from abicheck.diagnose.building import tools
from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding
from abicheck.kinds.caches.shared.build_file import FILE_NAME, NINJA_DEPS, BuildFile, parse
from abicheck.kinds.caches.torch_extensions import gencode
from abicheck.knowledge import cpu
from abicheck.knowledge.symbols import CHECK_FAIL
from abicheck.repair.caches import obstacles
from abicheck.repair.caches.obstacles import Obstacle
from abicheck.repair.caches.swap import NINJA_LOG
from abicheck.system import process, shell
from abicheck.system.files import read_text
from abicheck.system.text import numbers

_TIME_LIMIT = 6 * 3600
_STRING_ABI = r"-D_GLIBCXX_USE_CXX11_ABI=\d"
# The first ninja that writes each version of the log. Each deletes a log that is not its own.
_LOG_VERSIONS = {"v7": (1, 13), "v6": (1, 12), "v5": (0,)}


class Log(NamedTuple):
    header: str
    hashes: dict[str, str]  # of the command that made each output


class Recompile(NamedTuple):
    original: BuildFile
    build: BuildFile  # adapted to this runtime
    ninja: str
    old_log: Log | None


def prepare(folder: str, build: BuildFile, scene: Scene, findings: Sequence[Finding]) -> Recompile:
    runtime, log = scene.runtime, _read_log(folder)
    for source in build.sources:
        if not os.path.exists(source):
            raise obstacles.failed(
                f"its source {source} is gone; torch rebuilds it from the new one"
            )
    ninja = _ninja_for(log, scene)
    if ninja is None:
        raise Obstacle(checks.no_ninja())
    if build.python_version and not tools.python_headers(runtime):
        raise Obstacle(checks.no_python_headers(runtime))
    nvcc = build.words("nvcc")
    if nvcc and runtime.torch and not process.which(nvcc[-1], tools.build_path(runtime)):
        advice = checks.toolkit(runtime.torch.cuda or "12")
        raise Obstacle(
            Finding("toolchain/no-nvcc", f"its {nvcc[-1]} is gone", "warning", advice=advice)
        )
    own = tools.describe_compiler(build.words("cxx"), runtime)
    # Another compiler's work lasts only if ninja's log can say that the entry's own did it.
    has_hashes = log is not None and all(step.output in log.hashes for step in build.steps)
    keep_own = own is not None and not has_hashes and not checks.is_too_old(own, runtime)
    compiler = own if keep_own else checks.matching_compiler(scene, build.words("cxx")) or own
    if compiler is None:
        raise Obstacle(checks.no_compiler(scene))
    text = _adapted(build, scene, findings)
    if compiler != own:
        line = "cxx = " + shell.command(*compiler.command).replace("$", "$$")
        text = re.sub(r"(?m)^cxx *=.*$", lambda _: line, text)
    return Recompile(build, parse(text), ninja, log if has_hashes else None)


def _adapted(build: BuildFile, scene: Scene, findings: Sequence[Finding]) -> str:
    """Return the text of build.ninja, with the flags that this torch, CPU and GPU call for."""
    runtime = scene.runtime
    text = _for_this_cpu(build, runtime.platform.cpu_features)
    text = gencode.adapted(text, build, runtime, findings)
    if any(finding.code == "cpu-isa/level" for finding in findings):
        text = re.sub(r"(?<!\S)(-mneeded|-Wl,-z,x86-64-v\d)(?!\S)", "", text)
    for value, symbol in CHECK_FAIL.items():
        if any(loaded.binary.symbols.defines(symbol) for loaded in scene.process.libraries):
            text = re.sub(_STRING_ABI, f"-D_GLIBCXX_USE_CXX11_ABI={value:d}", text)
    if runtime.torch and any(finding.family in ("torch-abi", "jit-cache") for finding in findings):
        least = tools.requirements(runtime.torch.root).standard
        text = re.sub(
            r"-std=c\+\+(1[147]|20)\b", lambda m: f"-std=c++{max(int(m[1]), least)}", text
        )
    return text


def _for_this_cpu(build: BuildFile, features: tuple[str, ...]) -> str:
    text = build.text
    unsupported = cpu.unsupported_flags(build.words("cflags", "post_cflags"), features)
    for flag in unsupported:
        lesser = {"-D__AVX512__": "-D__AVX256__"}.get(flag, "")
        usable = lesser and not cpu.unsupported_flags([lesser], features)
        replacement = cpu.NATIVE if flag.startswith("-march=") else lesser if usable else ""
        text = re.sub(rf"(?<!\S){re.escape(flag)}(?!\S)", replacement, text)
    dropped = {name for names in unsupported.values() for name in names}
    marks = "".join(f" -Wl,--defsym={cpu.REBUILT_WITHOUT}{name}=1" for name in sorted(dropped))
    return re.sub(r"(?m)^ldflags *=.*$", lambda line: line[0] + marks, text)


def _ninja_for(log: Log | None, scene: Scene) -> str | None:
    candidates = tools.ninjas(scene.runtime)
    for ninja in candidates if log else ():
        version = numbers(process.run([ninja, "--version"], timeout=20).stdout.strip())
        writes = next((name for name, first in _LOG_VERSIONS.items() if version >= first), "")
        if log and log.header.endswith(writes):
            return ninja
    return next(iter(candidates), None)


def _read_log(folder: str) -> Log | None:
    header, *lines = (read_text(os.path.join(folder, NINJA_LOG)) or "\n").splitlines()
    rows = [line.split("\t") for line in lines]
    hashes = {row[3]: row[4] for row in rows if len(row) == 5}
    return Log(header, hashes) if header.startswith("# ninja log") else None


def run(plan: Recompile, work: str, scene: Scene, jobs: int) -> None:
    Path(work, FILE_NAME).write_text(plan.build.text, "utf-8", "surrogateescape")
    environment = {**os.environ, "PATH": tools.build_path(scene.runtime)}
    outcome = process.run(
        [plan.ninja, "-j", str(jobs)], timeout=_TIME_LIMIT, cwd=work, env=environment
    )
    obstacles.require_success("the build", outcome)
    old, new = plan.old_log, _read_log(work)
    if old and new and (plan.build != plan.original or new.header != old.header):
        _credit_to_old_commands(work, old)


def _credit_to_old_commands(work: str, old: Log) -> None:
    """Give ninja's log the old commands' hashes, or it would build the broken file again."""
    path = os.path.join(work, NINJA_LOG)
    rows = [line.split("\t") for line in (read_text(path) or "").splitlines()[1:]]
    lines = ["\t".join([*row[:4], old.hashes.get(row[3], row[4])]) for row in rows if len(row) == 5]
    text = "\n".join([old.header, *lines, ""])
    Path(path).write_text(text, "utf-8", "surrogateescape", newline="\n")


def products(build: BuildFile, work: str) -> dict[str, str | None]:
    """Return the files to install. Without the objects, a later edit would link old with new."""
    names = [*(step.output for step in build.steps), NINJA_DEPS, NINJA_LOG]
    paths = {name: os.path.join(work, name) for name in names}
    return {name: path if os.path.exists(path) else None for name, path in paths.items()}
