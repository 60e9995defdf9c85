"""Linking the same objects again, with only the pieces that the runtime's libstdc++ lacks.

The runtime's library comes first on the command line, so the archive supplies nothing else.
`-static-libstdc++` would import and then crash, with two copies of the library's state.
"""

import os
import re
from collections.abc import Sequence

from abicheck.binary.sections import compilers
from abicheck.diagnose.building import tools
from abicheck.diagnose.building.toolchain import is_too_new, runtime_libstdcxx
from abicheck.diagnose.building.tools import Compiler
from abicheck.diagnose.scene import Scene
from abicheck.kinds.caches.shared.build_file import BuildFile
from abicheck.repair.caches import obstacles
from abicheck.system import process, shell
from abicheck.system.files import read_text
from abicheck.system.text import listed

_ARCHIVE = "libstdc++.a"
_MAP = "link.map"
_STREAM_INIT = "_ZSt21ios_base_library_initv"
_TIME_LIMIT = 600
# Members of the archive that hold state of which a process must have one copy.
_STATEFUL = frozenset(
    {
        "eh_alloc.o",
        "eh_globals.o",
        "eh_term_handler.o",
        "eh_unex_handler.o",
        "globals_io.o",
        "ios_init.o",
        "locale.o",
        "locale_init.o",
        "new_handler.o",
    }
)


def is_needed_with(command: Sequence[str], scene: Scene) -> bool:
    """Tell whether this compiler is newer than the libstdc++ that loads here."""
    compiler = None if scene.runtime.uses_msvc else tools.describe_compiler(command, scene.runtime)
    return compiler is not None and is_too_new(compiler, scene)


def prepare(build: BuildFile, objects_in: str, scene: Scene) -> tuple[str, ...]:
    """Return the shell commands that relink a ninja folder, to be run in a work folder."""
    link = build.link
    objects = [os.path.join(objects_in, name) for name in link.inputs] if link else []
    if link is None or not all(map(os.path.isfile, objects)):
        raise obstacles.failed("it cannot be relinked: its objects are gone, or nvcc links them")
    stamps = (re.search(r"\) (\d+)\.", entry) for path in objects for entry in compilers(path))
    built_by = max((int(stamp[1]) for stamp in stamps if stamp), default=0)
    for compiler in tools.compilers(scene.runtime, build.words("cxx")):
        if compiler.major >= built_by and compiler.file(_ARCHIVE):
            flags = build.expand("$ldflags")  # shell text already, as ninja would run it
            return _commands(compiler, objects, flags, os.path.basename(link.output), scene)
    raise obstacles.failed(f"it cannot be relinked without the {_ARCHIVE} of GCC {built_by}")


def prepare_command(words: Sequence[str], output: str, scene: Scene) -> tuple[str, ...]:
    """Do the same for one command line, which may compile as well as link, and has no `-o`."""
    compiler = tools.describe_compiler(words[:1], scene.runtime)
    if compiler is None:
        raise obstacles.failed(f"it cannot be built again: {words[0]} does not work")
    return _commands(compiler, words[1:], "", output, scene)


def _commands(
    compiler: Compiler, inputs: Sequence[str], flags: str, output: str, scene: Scene
) -> tuple[str, ...]:
    library, archive = runtime_libstdcxx(scene), compiler.file(_ARCHIVE)
    if library is None or archive is None:
        raise obstacles.failed(f"it cannot be relinked without the {_ARCHIVE} of {compiler}")
    shim = ["-c", "-fPIC", "-O2", "-std=c++11", "-o", "abicheck-stateless.o"]
    shim += [] if library.symbols.defines(_STREAM_INIT) else ["-DNEEDS_STREAM_INIT"]
    source = os.path.join(os.path.dirname(__file__), "stateless.cpp")
    inputs = [*inputs, "abicheck-stateless.o", os.path.realpath(library.path), archive]
    ending = [f"-Wl,--exclude-libs,{_ARCHIVE}", f"-Wl,-Map={_MAP}", "-o", output]
    words = [shell.command(*compiler.command, *inputs), flags, shell.command(*ending)]
    return shell.command(*compiler.command, source, *shim), " ".join(filter(None, words))


def run(commands: tuple[str, ...], work: str) -> tuple[str, ...]:
    """Run the commands in `work` and return them, or raise if the library would be unsound."""
    for command in commands:
        outcome = process.run(["/bin/sh", "-c", command], timeout=_TIME_LIMIT, cwd=work)
        obstacles.require_success("the linker", outcome)
    members = re.findall(r"libstdc\+\+\.a\(([^)]+)\)", read_text(f"{work}/{_MAP}", 1 << 30) or "")
    if stateful := sorted(_STATEFUL.intersection(members)):
        message = f"a relink would give it a private copy of libstdc++'s state ({listed(stateful)})"
        raise obstacles.failed(message)
    return commands
