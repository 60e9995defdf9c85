"""The folders in which Windows looks for a DLL, for Python and for torch."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from abicheck.machine.files import FileSystem
from abicheck.machine.runtime import Runtime, Torch
from abicheck.system.memo import memo_on_first
from abicheck.system.text import numbers

ADDED = "os.add_dll_directory"
SYSTEM = "System32"


class Folder(NamedTuple):
    path: str
    route: str


@memo_on_first
def names_in(files: FileSystem, folder: str) -> dict[str, str]:
    """Return a folder's names by their lower case, since Windows matches them in any case."""
    return {name.lower(): name for name in files.names_in(folder)}


def find(files: FileSystem, folder: str, name: str) -> str | None:
    spelt = names_in(files, folder).get(name.lower())
    return os.path.join(folder, spelt) if spelt else None


def application_folder(runtime: Runtime) -> list[Folder]:
    python = runtime.python
    if not python.is_located:
        return []
    # A virtual environment's python.exe only starts the real one.
    is_virtual = python.prefix != python.base_prefix
    folder = python.base_prefix if is_virtual else os.path.dirname(python.image)
    return [Folder(folder, "Python's folder")]


def system_folder(runtime: Runtime, files: FileSystem) -> list[Folder]:
    roots = runtime.folders_in("SYSTEMROOT")
    folders = (find(files, root, SYSTEM) for root in roots)
    return [Folder(folder, SYSTEM) for folder in folders if folder]


def on_path(runtime: Runtime) -> list[Folder]:
    return [Folder(entry.strip('"'), "PATH") for entry in runtime.folders_in("PATH")]


def added_at_start(runtime: Runtime, files: FileSystem) -> list[Folder]:
    """Return the folders that are searched before any package adds its own."""
    python = runtime.python
    found = [Folder(folder, ADDED) for folder in runtime.search.default_folders]
    if python.is_conda or files.is_folder(
        os.path.join(python.base_prefix or os.devnull, "conda-meta")
    ):
        found += _existing([os.path.join(python.base_prefix, "Library", "bin")], "conda", files)
        if numbers(python.version) < (3, 10):  # conda patched these to keep the old search
            found += on_path(runtime)
    return found


def added_by_torch(runtime: Runtime, torch: Torch, files: FileSystem) -> list[Folder]:
    """Return the folders that `_load_dll_libraries` in torch/__init__.py adds."""
    python, variables = runtime.python, runtime.environment
    paths = [os.path.join(torch.root, "lib")]
    if not python.is_located:
        return _existing(paths, "torch", files)
    prefixes = [python.prefix, python.base_prefix]
    prefixes += [os.path.dirname(os.path.dirname(python.user_site))] if python.user_site else []
    paths += [os.path.join(prefix, "Library", "bin") for prefix in prefixes]
    paths.append(os.path.join(python.prefix, "bin"))
    names = [name for path in paths for name in names_in(files, path)]
    programs = variables.get("PROGRAMFILES", r"C:\Program Files")
    if "nvtoolsext64_1.dll" not in names:
        usual = os.path.join(programs, "NVIDIA Corporation", "NvToolsExt")
        paths.append(os.path.join(variables.get("NVTOOLSEXT_PATH", usual), "bin", "x64"))
    if torch.cuda and not any(name.startswith("cudart64") for name in names):
        usual = os.path.join(programs, "NVIDIA GPU Computing Toolkit", "CUDA", f"v{torch.cuda}")
        toolkit = variables.get("CUDA_PATH_V" + torch.cuda.replace(".", "_"), usual)
        paths.append(os.path.join(toolkit, "bin"))
    return _existing(paths, "torch", files)


def _existing(paths: Iterable[str], who: str, files: FileSystem) -> list[Folder]:
    route = f"a folder that {who} adds"
    return [Folder(path, route) for path in dict.fromkeys(paths) if files.is_folder(path)]
