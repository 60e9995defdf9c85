"""toolchain: what would stop an extension from being built, or from loading once it is."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from abicheck.binary.model import Binary
from abicheck.diagnose.building import tools
from abicheck.diagnose.building.tools import Compiler, Nvcc
from abicheck.diagnose.caches import BuildFacts
from abicheck.diagnose.remedies import from_the_system
from abicheck.diagnose.scene import Scene
from abicheck.findings import Evidence, Finding
from abicheck.findings.actions import Install, Remedy, SetVariable, Way, one_way
from abicheck.findings.needs import CudaToolkit
from abicheck.findings.shorthand import unset
from abicheck.knowledge import gcc
from abicheck.machine.runtime import Runtime
from abicheck.system import shell
from abicheck.system.paths import is_embedded_python
from abicheck.system.text import listed, minor_release, numbers


class Builder(NamedTuple):
    """Something that compiles C++ with $CXX."""

    name: str
    what: str  # that it builds
    compiler: str = "c++"  # where $CXX is unset
    with_torchs_headers: bool = False


_TORCH = Builder("torch", "extensions", with_torchs_headers=True)


def warning(code: str, message: str, advice: tuple[Way, ...], *evidence: Evidence) -> Finding:
    """Return a fault of the tools. It is no error, since nothing fails until a job builds."""
    return Finding(code, message, "warning", evidence, advice=advice)


def diagnose(scene: Scene, builds: Sequence[BuildFacts] = ()) -> Iterator[Finding]:
    runtime = scene.runtime
    if runtime.torch is None:
        return
    yield from cxx_compiler(scene)
    if not tools.find("ninja", runtime):
        yield no_ninja()
    yield from python_files(runtime)
    cuda_flags = [build.cuda_flags for build in builds if build.cuda_flags is not None]
    if runtime.torch.cuda and (cuda_flags or scene.has_driver):
        flags = " ".join(word for words in cuda_flags for word in words)
        yield from _cuda(runtime, runtime.torch.cuda, flags)


def for_a_package(scene: Scene, with_cuda: bool) -> Iterator[Finding]:
    """Yield what would stop a package's own build, which may need neither torch nor CUDA."""
    runtime = scene.runtime
    if not scene.runtime.uses_msvc:  # setuptools finds MSVC even where it is not on PATH.
        yield from cxx_compiler(scene)
    yield from python_files(runtime)
    if with_cuda and runtime.torch and runtime.torch.cuda:
        yield from _cuda(runtime, runtime.torch.cuda, "")


def runtime_libstdcxx(scene: Scene) -> Binary | None:
    libraries = (loaded.binary for loaded in scene.process.libraries)
    return next((binary for binary in libraries if binary.soname == gcc.LIBSTDCXX), None)


def is_too_new(compiler: Compiler, scene: Scene) -> bool:
    ours = runtime_libstdcxx(scene)
    releases = gcc.releases_of(ours.versions) if ours else ()
    if not releases or (compiler.family == "GCC" and compiler.major <= max(releases)):
        return False
    # Red Hat's toolsets link through a script that adds the newer parts statically.
    theirs = scene.files.read(compiler.file("libstdc++.so") or "")
    if not isinstance(theirs, Binary):
        return False
    return compiler.family == "GCC" or gcc.releases_of(theirs.versions) > releases


def is_too_old(compiler: Compiler, runtime: Runtime) -> bool:
    if runtime.torch is None or compiler.family != "GCC":
        return False
    return compiler.major < tools.requirements(runtime.torch.root).oldest_gcc


def matching_compiler(scene: Scene, first: Sequence[str] = ()) -> Compiler | None:
    candidates = tools.compilers(scene.runtime, first)
    fitting = (c for c in candidates if not (is_too_old(c, scene.runtime) or is_too_new(c, scene)))
    return next(fitting, None)


def cxx_compiler(scene: Scene, builder: Builder = _TORCH) -> Iterator[Finding]:
    runtime = scene.runtime
    if scene.runtime.uses_msvc:
        # On Windows, torch's extensions are always built with MSVC.
        name = "cl" if builder is _TORCH else runtime.environment.get("CXX") or "cl"
        if not tools.find(name, runtime):
            yield no_compiler(scene, builder)
        return
    command = tools.default_command(runtime, builder.compiler)
    compiler = tools.describe_compiler(command, runtime)
    if compiler is None:
        yield no_compiler(scene, builder)
    elif builder.with_torchs_headers and runtime.torch and is_too_old(compiler, runtime):
        oldest = tools.requirements(runtime.torch.root).oldest_gcc
        message = f"torch {runtime.torch.version} needs GCC {oldest} or newer, not {compiler}"
        yield warning("toolchain/compiler-too-old", message, _other_compiler(scene))
    elif is_too_new(compiler, scene):
        message = (
            f"{compiler} is newer than the libstdc++ that loads here, so its builds may not load"
        )
        yield warning("toolchain/compiler-too-new", message, _other_compiler(scene))


def no_compiler(scene: Scene, builder: Builder = _TORCH) -> Finding:
    builds = f"{builder.name} builds {builder.what}"
    if scene.runtime.uses_msvc:
        advice = one_way(
            "install Visual Studio's C++ Build Tools, and use their x64 Native Tools prompt"
        )
        message = f"{builds} with MSVC's `cl`, which is not on PATH"
        return warning("toolchain/no-compiler", message, advice)
    name = shell.command(*tools.default_command(scene.runtime, builder.compiler))
    message = f"{builds} with `{name}`, and there is no such working compiler"
    return warning("toolchain/no-compiler", message, _other_compiler(scene))


def build_with(other: Compiler) -> Remedy:
    return Remedy(f"build with {other}", (SetVariable("CXX", " ".join(other.command)),))


def _other_compiler(scene: Scene) -> tuple[Way, ...]:
    if other := matching_compiler(scene):
        return (build_with(other),)
    library = runtime_libstdcxx(scene)
    major = max(gcc.releases_of(library.versions) if library else (), default=None)
    install = from_the_system(scene.runtime, "g++", f"gxx={major}" if major else "gxx")
    return one_way(f"install {f'GCC {major}' if major else 'a C++ compiler'}", install)


def no_ninja(message: str = "torch needs ninja to load any JIT extension") -> Finding:
    advice = one_way("install it", Install(("ninja",)))
    return warning("toolchain/no-ninja", message, advice)


def python_files(runtime: Runtime) -> Iterator[Finding]:
    """Yield a finding if this Python lacks what an extension module is built against."""
    if not tools.python_headers(runtime):
        yield no_python_headers(runtime)
    elif runtime.uses_msvc and not tools.has_python_library(runtime):
        message = (
            "this Python has no python3XY.lib in its libs folder, so no extension can be linked"
        )
        yield warning("toolchain/no-python-headers", message, _copying("libs folder", runtime))


def no_python_headers(runtime: Runtime) -> Finding:
    package = f"python{minor_release(runtime.python.version)}-dev"
    advice = one_way("install Python's headers", from_the_system(runtime, package, "python"))
    if is_embedded_python(runtime.python.executable):
        advice = _copying("include and libs folders", runtime)
    message = "this Python has no Python.h, so no extension can be compiled for it"
    return warning("toolchain/no-python-headers", message, advice)


def _copying(what: str, runtime: Runtime) -> tuple[Way, ...]:
    python = runtime.python
    return one_way(f"copy the {what} of a full Python {python.version} into {python.prefix}")


def lack_of_nvcc(home: str | None) -> str:
    return f"{home} has no working nvcc" if home else "CUDA_HOME is unset and there is no nvcc"


def mismatch_of(nvcc: Nvcc, cuda: str) -> str | None:
    """Say that nvcc is of another major release than torch's CUDA, if it is."""
    message = f"nvcc is CUDA {nvcc.version}, but torch was built with CUDA {cuda}"
    return message if numbers(nvcc.version)[0] != numbers(cuda)[0] else None


def _cuda(runtime: Runtime, cuda: str, flags: str) -> Iterator[Finding]:
    home = tools.cuda_home(runtime)
    nvcc = tools.describe_nvcc(home)
    if nvcc is None:
        message = f"{lack_of_nvcc(home)}, so no CUDA extension can be built"
        yield warning("toolchain/no-nvcc", message, toolkit(cuda))
        return
    if fault := mismatch_of(nvcc, cuda):
        yield warning("toolchain/nvcc-mismatch", fault, toolkit(cuda), Evidence("nvcc", nvcc.path))
    if not runtime.uses_msvc:
        yield from host_compiler(runtime, nvcc)
    listed_for_torch = re.findall(
        r"(?<!\d)(\d{1,2})\.(\d)", runtime.environment.get("TORCH_CUDA_ARCH_LIST", "")
    )
    asked = {*map("".join, listed_for_torch), *re.findall(r"compute_(\d{1,3})(?!\d)", flags)}
    known = nvcc.architectures() if asked else []
    if known and (unknown := sorted(asked.difference(known), key=int)):
        usable = ";".join(f"{a[:-1]}.{a[-1]}" for a in sorted(asked.intersection(known), key=int))
        message = f"nvcc {nvcc.version} cannot compile for {listed(f'sm_{a}' for a in unknown)}"
        setting = SetVariable("TORCH_CUDA_ARCH_LIST", usable)
        advice = one_way("leave those out, or use a toolkit that knows them", setting)
        span = Evidence("it knows", f"sm_{min(known, key=int)} to sm_{max(known, key=int)}")
        yield warning("toolchain/unsupported-architecture", message, advice, span)


def host_compiler(runtime: Runtime, nvcc: Nvcc) -> Iterator[Finding]:
    """Warn if the compiler that nvcc is given, which is $CC or else `gcc`, is absent or too new.

    The fix names a C compiler in $CC: nvcc takes either kind, but Triton compiles C with it. It
    also sets $CXX, which is the one that torch checks against the toolkit.
    """
    named, limit = runtime.environment.get("CC"), nvcc.newest_gcc
    host = tools.describe_compiler([named or "gcc"], runtime)
    if named and not tools.find(named.partition(" ")[0], runtime):
        message = f"CC is {named}, which is not the name of a program, and nvcc would be given it"
        yield warning("toolchain/no-compiler", message, one_way("let nvcc use gcc", unset("CC")))
    if not (host and limit and host.family == "GCC" and host.major > limit):
        return
    message = f"nvcc {nvcc.version} takes GCC {limit} at most, but would be given {host}"
    yield warning("toolchain/host-compiler-too-new", message, _gcc_up_to(limit, runtime))


def _gcc_up_to(limit: int, runtime: Runtime) -> tuple[Way, ...]:
    """Return the way to a GCC of this release at most: one that is here, or else a new one."""
    for cxx in tools.compilers(runtime):
        if cxx.family == "GCC" and cxx.major <= limit:
            c = tools.describe_compiler([tools.c_counterpart(cxx.command[-1])], runtime)
            if c and c.major <= limit:
                steps = SetVariable("CC", c.command[-1]), SetVariable("CXX", " ".join(cxx.command))
                return one_way(f"give nvcc {c}", *steps)
    python = runtime.python
    folder, ending = (f"{python.prefix}/bin/", "") if python.is_conda else ("", f"-{limit}")
    return one_way(
        f"install GCC {limit}, and build with it",
        from_the_system(runtime, f"g++-{limit}", f"gxx={limit}"),
        SetVariable("CC", f"{folder}gcc{ending}"),
        SetVariable("CXX", f"{folder}g++{ending}"),
    )


def toolkit(cuda: str, least: tuple[int, ...] = ()) -> tuple[Way, ...]:
    """Return the way to a toolkit of this CUDA's major release that is no older than `least`."""
    if home := tools.installed_toolkit(cuda, least):
        summary = f"use the CUDA {numbers(cuda)[0]} toolkit on this machine"
        return one_way(summary, SetVariable("CUDA_HOME", home))
    return (CudaToolkit(cuda),)
