"""The probe extension's build.ninja, with the compilers and flags that torch would choose."""

import os
import re
import subprocess
from collections.abc import Sequence

from abicheck.diagnose.building import tools
from abicheck.diagnose.building.tools import Nvcc
from abicheck.machine.runtime import Runtime, Torch
from abicheck.system import shell
from abicheck.system.files import read_text
from abicheck.system.text import numbers

_TORCH_LIBRARIES = ("c10", "torch_cpu", "torch", "torch_python")


def sources() -> str:
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    shipped = os.path.join(package, "csrc", "probe")
    checkout = os.path.join(os.path.dirname(os.path.dirname(package)), "csrc", "probe")
    return shipped if os.path.isdir(shipped) else checkout


def compiler_command(runtime: Runtime) -> list[str]:
    if runtime.uses_msvc:
        return [runtime.environment.get("CXX") or "cl"]
    return tools.default_command(runtime) or ["c++"]


def target(runtime: Runtime, *, cuda: bool) -> str:
    suffix = ".pyd" if runtime.uses_msvc else ".so"
    return os.path.join("cuda" if cuda else "host", "abicheck_probe" + suffix)


def gencode(gpus: Sequence[str], known: Sequence[str]) -> list[str]:
    """Return flags for machine code for each GPU.

    PTX is used instead if nvcc is too old for a GPU, or if there is no GPU.
    """
    levels = sorted(map(int, known))
    flags = set()
    for gpu in (int(re.sub(r"\D", "", name)) for name in gpus):
        older = [level for level in levels if level < gpu]
        if gpu in levels or not older:  # nvcc's refusal of an old GPU is the diagnosis
            flags.add(f"-gencode=arch=compute_{gpu},code=sm_{gpu}")
        else:
            flags.add(f"-gencode=arch=compute_{older[-1]},code=compute_{older[-1]}")
    return sorted(flags) or [f"-gencode=arch=compute_{n},code=compute_{n}" for n in levels[:1]]


def build_file(runtime: Runtime, torch: Torch, nvcc: Nvcc | None, gpus: Sequence[str]) -> str:
    msvc = runtime.uses_msvc
    cxx = compiler_command(runtime)

    def words(*parts: str) -> str:
        line = subprocess.list2cmdline(parts) if msvc else shell.command(*parts)
        return line.replace("$", "$$")

    def rule(name: str, command: str) -> str:
        return f"rule {name}\n  command = {command}"

    def build(kind: str, name: str) -> str:
        source = re.sub(r"([$ :])", r"$\1", os.path.join(sources(), name))
        return f"build {name.partition('.')[0]}.obj: {kind} {source}"

    def link(cuda: bool, objects: str, libraries: Sequence[str]) -> str:
        inputs = f"module.obj cxx_runtime.obj {objects}"
        return f"build {target(runtime, cuda=cuda)}: link {inputs}\n  libs = {words(*libraries)}"

    compiler = words(*cxx, *_compile_flags(runtime, torch))
    libraries = _libraries(runtime, torch)
    lines = [
        rule("cxx", f"{compiler} -c $in {'/Fo' if msvc else '-o '}$out"),
        rule("link", "link /nologo /DLL $in $libs /OUT:$out")
        if msvc
        else rule("link", f"{words(*cxx)} -shared $in $libs -o $out"),
        *(build("cxx", name) for name in ("module.cpp", "cxx_runtime.cpp", "no_gpu.cpp")),
        link(False, "no_gpu.obj", libraries),
    ]
    if nvcc:
        flags = [*_nvcc_flags(runtime, torch, nvcc), *gencode(gpus, nvcc.architectures())]
        lines += [
            rule("nvcc", f"{words(nvcc.path, *flags)} -c $in -o $out"),
            *(build("nvcc", name) for name in ("launch.cu", "copies.cu")),
            link(True, "launch.obj copies.obj", [*libraries, *_cudart(runtime, nvcc)]),
        ]
    return "\n".join(lines) + "\n"


def _abi(torch: Torch) -> list[str]:
    """Return torch's string ABI flag. A release that states none uses the compiler's default."""
    config = read_text(os.path.join(torch.root, "share", "cmake", "Torch", "TorchConfig.cmake"))
    return re.findall(r"-D_GLIBCXX_USE_CXX11_ABI=[01]", config or "")[:1]


def _compile_flags(runtime: Runtime, torch: Torch) -> list[str]:
    standard = tools.requirements(torch.root).standard
    include = os.path.join(torch.root, "include")
    api = os.path.join(include, "torch", "csrc", "api", "include")
    folders = filter(None, [include, api, tools.python_headers(runtime)])
    if runtime.uses_msvc:
        flags = ["/nologo", "/MD", "/EHsc", "/bigobj", "/DNOMINMAX", f"/std:c++{standard}"]
        return [*flags, *(f"/I{folder}" for folder in folders)]
    includes = (word for folder in folders for word in ("-isystem", folder))
    return ["-fPIC", f"-std=c++{standard}", *_abi(torch), *includes]


def _nvcc_flags(runtime: Runtime, torch: Torch, nvcc: Nvcc) -> list[str]:
    host = runtime.environment.get("CC")
    msvc = runtime.uses_msvc
    return [
        "-std=c++17" if numbers(nvcc.version)[0] >= 11 else "-std=c++14",
        *(["-Xcompiler=/MD,/EHsc"] if msvc else ["-Xcompiler=-fPIC", *_abi(torch)]),
        *(["-ccbin", host] if host and not msvc else []),
    ]


def _libraries(runtime: Runtime, torch: Torch) -> list[str]:
    folder = os.path.join(torch.root, "lib")
    if runtime.uses_msvc:
        folders = [folder, os.path.join(runtime.python.base_prefix, "libs")]
        return [*(f"/LIBPATH:{f}" for f in folders), *(f"{n}.lib" for n in _TORCH_LIBRARIES)]
    return [f"-L{folder}", *(f"-l{name}" for name in _TORCH_LIBRARIES)]


def _cudart(runtime: Runtime, nvcc: Nvcc) -> list[str]:
    """Return the flags for the shared runtime, which resolves to the copy that torch loaded."""
    if runtime.uses_msvc:
        return [f"/LIBPATH:{os.path.join(nvcc.home, 'lib', 'x64')}", "cudart.lib"]
    folders = [os.path.join(nvcc.home, name) for name in ("lib64", "lib")]
    major = numbers(nvcc.version)[0]
    version = str(major) if major >= 12 else "11.0" if major == 11 else nvcc.version
    # NVIDIA's wheels have no unversioned libcudart.so.
    return [*(f"-L{f}" for f in folders), f"-l:libcudart.so.{version}"]
