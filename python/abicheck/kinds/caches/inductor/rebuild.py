"""Compiling a kernel again so that it loads, with the very command that Inductor used.

Inductor compiles and links in one step, and keeps neither objects nor the command. Other flags
would not do: a kernel that was written for one width of vector gives wrong results with another.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator

from abicheck.binary.model import Binary
from abicheck.binary.sections import compilers
from abicheck.diagnose.building import toolchain as checks
from abicheck.diagnose.building import tools
from abicheck.diagnose.scene import Scene
from abicheck.kinds.caches.inductor.kind import VARIABLE
from abicheck.kinds.caches.shared import relink
from abicheck.repair.caches import obstacles
from abicheck.repair.caches.obstacles import Obstacle
from abicheck.repair.caches.options import Options
from abicheck.system import child, process, shell
from abicheck.system.paths import names_in
from abicheck.system.text import numbers

_TIME_LIMIT = 1800
_DEFAULT_COMPILER = "g++"


def would_be_too_new(scene: Scene, options: Options) -> bool:
    """Tell whether the library that Inductor would build in its place would fail to load."""
    command = options.command[:1] or [scene.runtime.environment.get("CXX") or _DEFAULT_COMPILER]
    return relink.is_needed_with(command, scene)


def has_moved_to_another_compiler(library: str, scene: Scene) -> bool:
    """Only a CXX that is set shows this. A job's script may set one that this shell lacks."""
    chosen = scene.runtime.environment.get("CXX")
    compiler = tools.describe_compiler([chosen], scene.runtime) if chosen else None
    # The start-up files leave the name of an older compiler beside the real one's.
    stamps = (re.search(r"(?:\) |version )(\d[\d.]{0,20})", stamp) for stamp in compilers(library))
    built_by = max((numbers(stamp[1]) for stamp in stamps if stamp), default=None)
    return compiler is not None and built_by not in (None, numbers(compiler.version))


def run(
    library: str, source: str, work: str, scene: Scene, options: Options
) -> tuple[str, ...] | None:
    words = list(options.command) or _command_for(library, source, work, scene)
    if not words or "-o" not in words[:-1]:
        return None
    del words[(at := words.index("-o")) : at + 2]
    name = os.path.basename(library)
    try:
        commands = relink.prepare_command(words, name, scene)
        relink.run(commands, work)
    except Obstacle:
        other = checks.matching_compiler(scene)
        if other is None:
            raise
        commands = (shell.command(*other.command, *words[1:], "-o", name),)
        outcome = process.run(["/bin/sh", "-c", *commands], timeout=_TIME_LIMIT, cwd=work)
        if not outcome.ok:
            raise obstacles.failed(f"the compiler {outcome.ending}", outcome.stderr) from None
    return commands


def _command_for(library: str, source: str, work: str, scene: Scene) -> list[str] | None:
    """Ask Inductor. The key is a hash of the source and the command, so it proves the answer."""
    script = os.path.join(os.path.dirname(__file__), "find_command.py")
    candidates = dict.fromkeys(_spellings_of_compilers(library, scene))
    outcome = process.run(
        child.command(scene.runtime.python.executable, script, source, *candidates),
        timeout=_TIME_LIMIT,
        env={**child.variables(), VARIABLE: os.path.join(work, "inductor")},
        cwd=work,
    )
    return shlex.split(child.answer(outcome.stdout).get("command", "")) or None


def _spellings_of_compilers(library: str, scene: Scene) -> Iterator[str]:
    """The key holds CXX as it was written. conda's compilers leave their prefix as an RPATH."""
    runtime, binary = scene.runtime, scene.files.read(library)
    yield runtime.environment.get("CXX") or _DEFAULT_COMPILER
    search = (*binary.rpath, *(binary.runpath or ())) if isinstance(binary, Binary) else ()
    beside = (os.path.join(os.path.dirname(folder), "bin") for folder in search)
    paths = [os.path.join(f, name) for f in beside for name in names_in(f) if name.endswith("++")]
    paths += (compiler.command[0] for compiler in tools.compilers(runtime))
    for path in paths:
        yield path
        if process.which(os.path.basename(path), tools.build_path(runtime)):
            yield os.path.basename(path)
