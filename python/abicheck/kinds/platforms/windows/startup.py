"""The steps of `import torch` on Windows, replayed on the model."""

import os

from abicheck.kinds.platforms.windows.load_library import WindowsProcess
from abicheck.kinds.platforms.windows.search import added_by_torch, find, names_in
from abicheck.knowledge import windows
from abicheck.loader.process import MissingLibrary
from abicheck.machine.files import FileSystem
from abicheck.machine.runtime import Runtime


def start(runtime: Runtime, files: FileSystem) -> WindowsProcess:
    process, torch = WindowsProcess(runtime, files), runtime.torch
    if torch is None:
        return process
    process.added += added_by_torch(runtime, torch, files)
    for name in windows.LOADED_BY_TORCH:
        process.preload(name)
    lib = os.path.join(torch.root, "lib")
    failures = []
    for lower, name in sorted(names_in(files, lib).items()):
        if lower.endswith(".dll"):
            path = os.path.join(lib, name)
            trial = process.fork()
            opened = trial.open(path)
            if any(isinstance(problem, MissingLibrary) for problem in opened.problems):
                opened = process.open(path, old_search=True)  # torch's answer to error 126
            else:
                process = trial
            failures += [] if opened.loads else [opened]
    modules = (find(files, torch.root, "_C" + s) for s in runtime.python.extension_suffixes)
    if (module := next(filter(None, modules), None)) and not (opened := process.open(module)).loads:
        failures.append(opened)
    process.failure = next(iter(failures), None)
    return process
