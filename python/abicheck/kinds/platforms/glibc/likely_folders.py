"""The folders in which a library that the loader does not find is likely to lie."""

import os
from collections.abc import Iterator

from abicheck.diagnose.case import Case
from abicheck.machine.files import FileSystem
from abicheck.system.memo import memo_on_first

# A `*` stands for any name that starts with what comes before it.
_USUAL_PREFIXES = (
    "/usr/local",
    "/usr/local/cuda*",
    "/opt/*",
    "/opt/conda/envs/*",
    "~/anaconda*",
    "~/miniconda*",
    "~/miniforge*",
    "~/anaconda3/envs/*",
    "~/miniconda3/envs/*",
    "~/miniforge3/envs/*",
    "~/micromamba/envs/*",
    "~/.conda/envs/*",
    "~/.local",
)
_LIBRARY_FOLDERS = ("lib", "lib64", "extras/CUPTI/lib64")


def likely_folders(case: Case) -> Iterator[str]:
    runtime, build = case.runtime, case.target.build
    yield from (word[2:] for word in build.link_flags if word[:2] == "-L")
    if case.binary:
        yield from filter(os.path.isabs, (*case.binary.rpath, *(case.binary.runpath or ())))
    yield from runtime.folders_in("LD_LIBRARY_PATH")
    yield from runtime.search.default_folders
    compilers = [*build.compiler, runtime.environment.get("CXX", "")]
    programs = [
        *map(os.path.dirname, filter(os.path.isabs, compilers)),
        *runtime.folders_in("PATH"),
    ]
    prefixes = [
        runtime.python.prefix,
        runtime.python.base_prefix,
        *(
            path
            for name in ("CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH")
            for path in runtime.folders_in(name)
        ),
        *map(os.path.dirname, programs),
        *_usual_prefixes(case.scene.files, runtime.account.home),
    ]
    yield from _library_folders(case.scene.files, tuple(prefixes))


@memo_on_first  # They differ only with the compiler that built a cache entry.
def _library_folders(files: FileSystem, prefixes: tuple[str, ...]) -> list[str]:
    present = filter(files.is_folder, dict.fromkeys(prefixes))
    return [os.path.join(prefix, folder) for prefix in present for folder in _LIBRARY_FOLDERS]


@memo_on_first  # Every missing library of a scan asks.
def _usual_prefixes(files: FileSystem, home: str) -> list[str]:
    patterns = (pattern.replace("~", home) for pattern in _USUAL_PREFIXES)
    return [path for pattern in patterns for path in _matching(pattern, files)]


def _matching(path: str, files: FileSystem) -> list[str]:
    if not path.endswith("*"):
        return [path]
    parent, start = os.path.split(path[:-1])
    return [os.path.join(parent, name) for name in files.names_in(parent) if name.startswith(start)]
