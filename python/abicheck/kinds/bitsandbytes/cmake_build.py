"""Running bitsandbytes' CMake build. It writes into its source tree, so it gets a copy."""

import os
import shutil
from typing import NamedTuple

from abicheck.diagnose.building import tools
from abicheck.diagnose.building.tools import Nvcc
from abicheck.findings.actions import Install, Remedy
from abicheck.kinds.bitsandbytes import choice as selection
from abicheck.machine.runtime import Runtime
from abicheck.repair.caches import obstacles
from abicheck.system import process, resources, shell
from abicheck.system.paths import names_in
from abicheck.system.text import listed, numbers

_TIME_LIMIT = 3 * 3600
_SOURCE, _BUILD = "source", "build"
# An earlier build's traces would be taken for ours, or would stop CMake.
_LEFT_OUT = frozenset({".git", "CMakeCache.txt", "CMakeFiles", "__pycache__"})


class Build(NamedTuple):
    steps: tuple[tuple[str, ...], ...]  # run in the work folder
    purpose: str
    path: str  # the PATH that they get

    @property
    def commands(self) -> tuple[str, ...]:
        return tuple(shell.command(*step) for step in self.steps)


def prepare(name: str, runtime: Runtime) -> Build:
    """Plan the build of the library that bitsandbytes knows by this name."""
    path = tools.build_path(runtime)
    cmake = process.which("cmake", path)
    if cmake is None:
        way = Remedy("install it", (Install(("cmake",)),))
        raise obstacles.failed("there is no cmake on PATH", way=way)
    options, purpose = ["-DCOMPUTE_BACKEND=cpu"], "since torch would use no GPU here"
    if variant := selection.variant_of(name):
        nvcc = _nvcc_for(variant.version, runtime)
        chips = _chips(nvcc, runtime)
        options = ["-DCOMPUTE_BACKEND=cuda", f"-DCOMPUTE_CAPABILITY={';'.join(map(str, chips))}"]
        options += [f"-DCMAKE_CUDA_COMPILER={nvcc.path}", *_host_compiler(nvcc, runtime)]
        options += ["-DNO_CUBLASLT=ON"] if variant.nocublaslt else []
        purpose = f"for {listed(f'sm_{chip}' for chip in chips)}, with CUDA {nvcc.version}"
    if not runtime.uses_msvc and not process.which("make", path):
        ninjas = tools.ninjas(runtime)[:1]
        options += [word for n in ninjas for word in ("-GNinja", f"-DCMAKE_MAKE_PROGRAM={n}")]
    jobs = str(resources.compile_jobs())
    configure = (cmake, "-S", _SOURCE, "-B", _BUILD, "-DCMAKE_BUILD_TYPE=Release", *options)
    compile_it = (cmake, "--build", _BUILD, "--config", "Release", "--parallel", jobs)
    return Build((configure, compile_it), purpose, path)


def _nvcc_for(cuda: tuple[int, int], runtime: Runtime) -> Nvcc:
    """Find this CUDA's nvcc, or one of the same major, whose libraries have the same names."""
    homes = filter(None, [tools.cuda_home(runtime), "/usr/local/cuda-{}.{}".format(*cuda)])
    found = list(filter(None, map(tools.describe_nvcc, homes)))
    usable = [nvcc for nvcc in found if numbers(nvcc.version)[0] == cuda[0]]
    if usable:
        return min(usable, key=lambda nvcc: numbers(nvcc.version) != cuda)
    here = f"{found[0].path} is CUDA {found[0].version}'s" if found else "none is found"
    way = Remedy("install the CUDA {}.{} toolkit, and name its folder in CUDA_HOME".format(*cuda))
    raise obstacles.failed(f"the build needs an nvcc of CUDA {cuda[0]}, but {here}", way=way)


def _chips(nvcc: Nvcc, runtime: Runtime) -> list[int]:
    """Return the architectures to build for. A GPU newer than nvcc gets PTX for its newest."""
    offered, chips = set(map(int, nvcc.architectures())), set()
    if not runtime.gpus:
        raise obstacles.failed("it needs machine code; say for which GPU, with --gpu")
    for gpu in runtime.nvidia_chips:
        below = [chip for chip in offered if chip <= gpu.number]
        if not below:
            raise obstacles.failed(
                f"{nvcc.path} cannot compile for {gpu}; that takes an older CUDA"
            )
        chips.add(max(below))
    return sorted(chips)


def _host_compiler(nvcc: Nvcc, runtime: Runtime) -> list[str]:
    """Return the options that choose a GCC old enough for this nvcc."""
    if nvcc.newest_gcc is None or runtime.uses_msvc:
        return []
    for compiler in tools.compilers(runtime):
        fits = compiler.family == "GCC" and compiler.major <= nvcc.newest_gcc
        if fits and len(compiler.command) == 1:
            variables = ("CMAKE_CXX_COMPILER", "CMAKE_CUDA_HOST_COMPILER")
            return [f"-D{variable}={compiler.command[0]}" for variable in variables]
    return []


def run(build: Build, checkout: str, work: str) -> str:
    """Build a copy of the checkout, and return the path of the library that was made."""

    def left_out(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if _is_left_out(os.path.join(folder, name), work)]

    source = os.path.join(work, _SOURCE)
    shutil.copytree(checkout, source, ignore=left_out)  # links are followed: none leads back
    for folder, _, _ in os.walk(source):
        os.chmod(folder, 0o700)  # a read-only checkout gives a read-only copy
    for step in build.steps:
        variables = {**os.environ, "PATH": build.path, "ABICHECK": "off"}
        outcome = process.run(step, timeout=_TIME_LIMIT, env=variables, cwd=work)
        obstacles.require_success("CMake", outcome)
    package = os.path.join(source, "bitsandbytes")
    made = [name for name in names_in(package) if _is_library(name)]
    wants_cuda = "-DCOMPUTE_BACKEND=cuda" in build.steps[0]
    made = [name for name in made if bool(selection.variant_of(name)) == wants_cuda]
    if len(made) != 1:
        kind = "cudaNNN" if wants_cuda else "cpu"
        raise obstacles.failed(
            f"the build did not leave one {selection.PREFIX}{kind} in bitsandbytes/"
        )
    return os.path.join(package, made[0])


def _is_library(name: str) -> bool:
    return name.startswith(selection.PREFIX) and name.endswith((".so", ".dll"))


def _is_left_out(path: str, work: str) -> bool:
    name = os.path.basename(path)
    if name in _LEFT_OUT or _is_library(name):
        return True
    if not os.path.isdir(path):
        return not os.path.isfile(path)
    made_by_a_tool = not {"CMakeCache.txt", "pyvenv.cfg"}.isdisjoint(names_in(path))
    return made_by_a_tool or os.path.samefile(path, work)
