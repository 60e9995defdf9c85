"""Compiling a kernel again so that it loads, with the very command that Inductor used.

Inductor compiles and links in one step, and keeps neither objects nor the command. Other flags
would not do: a kernel that was written for one width of vector gives wrong results with another.
"""

import os
import shlex
from collections.abc import Iterator, Sequence

from abicheck.binary.model import Binary
from abicheck.diagnose.building import toolchain as checks
from abicheck.diagnose.building import tools
from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding
from abicheck.kinds.caches.inductor.kind import VARIABLE, Entry
from abicheck.kinds.caches.shared import relink
from abicheck.kinds.caches.shared.entry_repair import Mending, SetAside
from abicheck.repair.caches import obstacles
from abicheck.repair.caches.obstacles import Obstacle
from abicheck.repair.caches.options import Options
from abicheck.system import child, process, shell
from abicheck.system.paths import names_in

_TIME_LIMIT = 1800
_DEFAULT_COMPILER = "g++"


class InductorRepair(SetAside):
    def mending(
        self, entry: Entry, causes: Sequence[Finding], scene: Scene, options: Options
    ) -> Mending:
        """Compile it ourselves if what Inductor would build in its place would fail to load."""
        if entry.binaries and not entry.damaged_inputs(scene) and not entry.is_probe(scene):
            compiler = options.command[:1] or [
                scene.runtime.environment.get("CXX") or _DEFAULT_COMPILER
            ]
            is_too_new = any(cause.family == "cxx-runtime" for cause in causes)
            if is_too_new or relink.is_needed_with(compiler, scene):
                return Mending("recompile", library=os.path.basename(entry.binaries[0]))
        return super().mending(entry, causes, scene, options)

    def build(
        self, entry: Entry, work: str, scene: Scene, options: Options
    ) -> tuple[str, ...] | None:
        library = entry.binaries[0]
        words = list(options.command) or _command_for(library, entry.source, work, scene)
        return _compile(words or [], os.path.basename(library), work, scene)


def _compile(words: list[str], name: str, work: str, scene: Scene) -> tuple[str, ...] | None:
    if "-o" not in words[:-1]:
        return None
    del words[(at := words.index("-o")) : at + 2]
    try:
        commands = relink.run(relink.prepare_command(words, name, scene), work)
    except Obstacle:
        other = checks.matching_compiler(scene)
        if other is None:
            raise
        commands = (shell.command(*other.command, *words[1:], "-o", name),)
        outcome = process.run(["/bin/sh", "-c", *commands], timeout=_TIME_LIMIT, cwd=work)
        obstacles.require_success("the compiler", outcome)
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
    """Yield each way in which CXX may have been written. conda's leave their prefix as an RPATH."""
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
