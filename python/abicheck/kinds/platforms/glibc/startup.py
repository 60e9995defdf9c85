"""`Runtime` to `Process`: the steps of `import torch`, replayed on a model of the loader."""

import os
from collections.abc import Iterable

from abicheck.kinds.platforms.glibc.dlopen import GlibcProcess
from abicheck.loader.process import Process
from abicheck.machine.files import FileSystem
from abicheck.machine.runtime import Preload, Runtime, Torch


def start(runtime: Runtime, files: FileSystem) -> Process:
    process = GlibcProcess(runtime, files)
    for path in runtime.loaded:
        process.open(path, lazily=True)  # seen in the real process, so it does load
    if runtime.torch is None:
        return process
    everything_global = bool(runtime.environment.get("TORCH_USE_RTLD_GLOBAL"))
    if not everything_global:
        process = _load_global_dependencies(process, runtime.torch)
    modules = (
        os.path.join(runtime.torch.root, "_C" + s) for s in runtime.python.extension_suffixes
    )
    module = next((path for path in modules if _exists(files, path)), None)
    if module is not None:
        opened = process.open(module, globally=everything_global, lazily=everything_global)
        if not opened.loads:
            process.failure = opened
    if runtime.numpy and runtime.numpy.core and process.resolve(runtime.numpy.core).loads:
        process.open(runtime.numpy.core)  # torch imports NumPy, and with it its bundled libraries
    return process


def _exists(files: FileSystem, path: str) -> bool:
    return getattr(files.read(path), "defect", None) != "absent"


def _load_global_dependencies(process: GlibcProcess, torch: Torch) -> GlibcProcess:
    """Try the loader's own search, then again after NVIDIA's wheels were loaded by path."""
    path = os.path.join(torch.root, "lib", "libtorch_global_deps.so")
    first_try = process.fork()
    opened = first_try.open(path, globally=True)
    if opened.loads:
        if any("libcudart" in loaded.path for loaded in opened.closure):
            _preload(first_try, (preload for preload in torch.preloads if preload.always))
        return first_try
    _preload(process, torch.preloads)
    opened = process.open(path, globally=True)
    if not opened.loads and opened.closure:  # a system-wide build may go without the file
        process.failure = opened
    return process


def _preload(process: GlibcProcess, preloads: Iterable[Preload]) -> None:
    for preload in preloads:
        if preload.path is None and not preload.required:
            continue
        if preload.path is None or not process.resolve(preload.path).loads:
            return  # torch's loop ends at its first exception
        process.open(preload.path)
