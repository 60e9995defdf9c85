"""The compilers and tools that torch, or another builder, would build a module with."""

import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck.machine.runtime import Runtime
from abicheck.system import process
from abicheck.system.files import read_text
from abicheck.system.paths import names_in
from abicheck.system.text import minor_release, numbers

_COMPILER_NAME = r"(?:[\w.]+-)*(?:g\+\+|c\+\+|clang\+\+)(?:-[\d.]+)?"
_TIME_LIMIT = 20


class Compiler(NamedTuple):
    command: tuple[str, ...]
    family: str  # "GCC" or "Clang"
    version: str

    @property
    def major(self) -> int:
        return numbers(self.version)[0]

    def __str__(self) -> str:
        return f"{self.command[-1]} ({self.family} {self.version})"

    def file(self, name: str) -> str | None:
        """Return where its linker finds a library of this name."""
        path = _ask([*self.command, f"-print-file-name={name}"]).strip()
        return path if os.path.isabs(path) and os.path.exists(path) else None


class Nvcc(NamedTuple):
    path: str
    home: str
    version: str
    newest_gcc: int | None  # that it accepts as the host compiler

    def architectures(self) -> list[str]:
        return re.findall(r"compute_(\d+)", _ask([self.path, "--list-gpu-arch"]))


class Requirements(NamedTuple):
    """What this torch's headers ask of a compiler."""

    standard: int
    oldest_gcc: int


def _ask(arguments: Sequence[str]) -> str:
    outcome = process.run(arguments, timeout=_TIME_LIMIT, env={**os.environ, "LC_ALL": "C"})
    # On Windows lines end in "\r\n", and a pattern's "." would take the "\r" into a path.
    return re.sub(r"\r+\n", "\n", outcome.stdout + outcome.stderr) if outcome.ok else ""


def build_path(runtime: Runtime) -> str:
    """Return PATH as a job has it once its environment is activated."""
    own = os.path.dirname(runtime.python.executable)
    more = [os.path.join(own, "Scripts")] if runtime.uses_msvc else []
    return os.pathsep.join([*runtime.folders_in("PATH"), own, *more])


def find(name: str, runtime: Runtime) -> str | None:
    """Return the path of the program that a build would run under this name."""
    return process.which(name, build_path(runtime))


def describe_compiler(command: Sequence[str], runtime: Runtime) -> Compiler | None:
    program = find(command[0], runtime) if command else None
    if program is None:
        return None
    found = re.search(r"(gcc|clang) version (\d[\d.]*)", _ask([program, *command[1:], "-v"]))
    family = {"gcc": "GCC", "clang": "Clang"}
    return Compiler((program, *command[1:]), family[found[1]], found[2]) if found else None


def c_counterpart(program: str) -> str:
    """Return the name of the C compiler that comes with this C++ one, as gcc-12 for g++-12."""
    folder, name = os.path.split(program)
    for cxx, c in (("clang++", "clang"), ("g++", "gcc"), ("c++", "cc")):
        name = name.replace(cxx, c)
    return os.path.join(folder, name)


def compiles_c(program: str) -> bool:
    """Return whether it compiles C with the C library's headers, which a slim image may lack."""
    arguments = [program, "-fsyntax-only", "-include", "stdlib.h", "-x", "c", os.devnull]
    return process.run(arguments, timeout=_TIME_LIMIT).ok


def linker_finds(compiler: Sequence[str], name: str, folders: Sequence[str]) -> bool:
    """Return whether a link finds this library, given these folders with -L.

    The linker itself is asked, because it searches folders that the compiler knows nothing of.
    """
    if any(os.path.exists(os.path.join(folder, name)) for folder in folders):
        return True
    with tempfile.TemporaryDirectory(prefix="abicheck-") as scratch:
        arguments = [*compiler, "-shared", "-nostdlib", f"-l:{name}", "-o", f"{scratch}/empty.so"]
        outcome = process.run(arguments, timeout=_TIME_LIMIT)
    return outcome.ok or name not in outcome.stderr  # Any other failure says nothing of it.


def default_command(runtime: Runtime, default: str = "c++") -> list[str]:
    chosen = runtime.environment.get("CXX") or default
    try:
        return [chosen] if os.path.exists(chosen) else shlex.split(chosen)
    except ValueError:
        return [chosen]


def compilers(runtime: Runtime, first: Sequence[str] = ()) -> Iterator[Compiler]:
    """Yield every C++ compiler in reach: `first`, CXX, then the environment's and PATH's."""
    prefixes = [runtime.python.prefix, *runtime.folders_in("CONDA_PREFIX")]
    toolsets = [f"/opt/rh/{name}/root/usr" for name in names_in("/opt/rh")]
    folders = [
        *(os.path.join(prefix, "bin") for prefix in prefixes),
        *runtime.folders_in("PATH"),
        *(os.path.join(prefix, "bin") for prefix in toolsets),
    ]
    named = (
        [os.path.join(folder, name)]
        for folder in folders
        for name in names_in(folder)
        if "++" in name and re.fullmatch(_COMPILER_NAME, name) and not _is_cross(name, runtime)
    )
    seen = set()
    for group in ([list(first), default_command(runtime)], named):
        for command in filter(None, group):
            identity = (os.path.realpath(find(command[0], runtime) or ""), *command[1:])
            if identity not in seen and (compiler := describe_compiler(command, runtime)):
                seen.add(identity)
                yield compiler


def _is_cross(name: str, runtime: Runtime) -> bool:
    has_target = not name.startswith(("g++", "c++", "clang++"))
    return has_target and not (name.startswith(runtime.platform.machine) and "linux" in name)


def ninjas(runtime: Runtime) -> list[str]:
    """Return every ninja: the environment's own, PATH's, then the one installed with abicheck."""
    own, ours = os.path.dirname(runtime.python.executable), os.path.dirname(sys.executable)
    folders = [own, *runtime.folders_in("PATH"), ours, os.path.join(ours, "Scripts")]
    return list(dict.fromkeys(filter(None, (process.which("ninja", f) for f in folders))))


def python_headers(runtime: Runtime) -> str | None:
    include = os.path.join(runtime.python.base_prefix, "include")
    versioned = f"python{minor_release(runtime.python.version)}"
    folders = [os.path.join(include, name) for name in (versioned, f"{versioned}t", "")]
    return next((f for f in folders if os.path.isfile(os.path.join(f, "Python.h"))), None)


def has_python_library(runtime: Runtime) -> bool:
    """Return whether this Python has the python3XY.lib that modules link with on Windows."""
    python = runtime.python
    stem = "python" + minor_release(python.version).replace(".", "")
    homes = (python.prefix, python.base_prefix, os.path.dirname(python.executable))
    names = (name for home in homes for name in names_in(os.path.join(home, "libs")))
    return any(name.lower() in (f"{stem}.lib", f"{stem}t.lib") for name in names)


def cuda_home(runtime: Runtime) -> str | None:
    """Guess the CUDA toolkit's folder in the way that torch does."""
    named = runtime.environment.get("CUDA_HOME") or runtime.environment.get("CUDA_PATH")
    nvcc = find("nvcc", runtime)
    homes = ["/usr/local/cuda"]
    if runtime.uses_msvc:
        toolkits = r"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA"
        homes = [os.path.join(toolkits, name) for name in names_in(toolkits)]
    usual = next(filter(os.path.isdir, homes), None)
    return named or (os.path.dirname(os.path.dirname(nvcc)) if nvcc else usual)


def library_folders(home: str) -> list[str]:
    """Return where a toolkit may keep its libraries, and its stand-in for the driver's."""
    targets = (f"{home}/targets/{name}/lib" for name in names_in(f"{home}/targets"))
    return [path for lib in (*targets, f"{home}/lib") for path in (lib, f"{lib}/stubs")]


def describe_nvcc(home: str | None, program: str | None = None) -> Nvcc | None:
    """Describe a toolkit's nvcc, or `program` in its place. Return None if it does not work."""
    path = home and (program or process.which("nvcc", os.path.join(home, "bin")))
    found = re.search(r"release (\d+\.\d+)", _ask([path, "--version"])) if path else None
    if not (home and path and found):
        return None
    # The nvcc on PATH is often a wrapper, far from its toolkit.
    top = re.search(r"(?m)^#\$ TOP=(.+)$", _ask([path, "--dryrun", "-E", "-x", "cu", os.devnull]))
    home = os.path.normpath(top[1]) if top else home
    includes = ["include", *(f"targets/{name}/include" for name in names_in(f"{home}/targets"))]
    checks = "".join(read_text(f"{home}/{folder}/crt/host_config.h") or "" for folder in includes)
    limit = re.search(r"#if __GNUC__ > (\d+)", checks)
    return Nvcc(path, home, found[1], int(limit[1]) if limit else None)


def requirements(torch_root: str) -> Requirements:
    builder = read_text(os.path.join(torch_root, "utils", "cpp_extension.py")) or ""
    standard = max(map(int, re.findall(r"-std=c\+\+(\d\d)", builder)), default=17)
    header = read_text(os.path.join(torch_root, "include", "c10", "util", "C++17.h")) or ""
    stated = map(int, re.findall(r"__GNUC__ < (\d+)", header))
    first_with_the_flag = {14: 5, 17: 5, 20: 10}.get(standard, 11)
    return Requirements(standard, max([first_with_the_flag, *stated]))


def installed_toolkit(cuda: str, least: tuple[int, ...] = ()) -> str | None:
    """Return the newest toolkit of this CUDA's major release that lies in the usual place."""
    names = (name for name in names_in("/usr/local") if name.startswith(f"cuda-{numbers(cuda)[0]}"))
    recent = (name for name in names if numbers(name.removeprefix("cuda-")) >= least)
    homes = (f"/usr/local/{name}" for name in sorted(recent, reverse=True))
    return next((home for home in homes if os.path.exists(f"{home}/bin/nvcc")), None)
