"""The hook's wrappers around two private functions of `torch.utils.cpp_extension`.

Neither changes torch's state, nor which library it builds and loads. The build runs inside
torch's lock, so one rank checks and repairs there while the others wait; to them the build has
only taken longer. The import is where a rank that did not build arrives, and where a load fails.
"""

from __future__ import annotations

import inspect
import os
from typing import Any

from .checks import Fault, fault_before_loading, faults_in
from .child import ask
from .dead_lock import watched
from .diagnoses import report_failure, tell
from .errors import contained, mode, say_once
from .mending import wrap
from .sound import file_identity

_SUFFIX = ".pyd" if os.name == "nt" else ".so"

# These are not checked on their way in: this process has done so, or has tried to load them.
_settled: set[str] = set()
# The cause of each failure, by the library's path and identity. A job may try at every step.
_failures: dict[tuple[str, str], Fault | None] = {}
# A library that was repaired for another kind of machine, and the folder of this machine's copy.
_own_copies: dict[str, str] = {}


def patch(module: Any) -> None:
    for name, (parameters, _) in _WRAPPERS.items():
        function = getattr(module, name, None)
        if function is None or not parameters <= set(inspect.signature(function).parameters):
            say_once("fault", f"this torch has no {name} as we know it; extensions are not checked")
            return
    for name, (_, wrapper) in _WRAPPERS.items():
        wrap(module, name, wrapper)
    if hasattr(module, "FileBaton"):  # From torch 2.14 on, the kernel frees a dead process's lock.
        module.FileBaton = watched(module.FileBaton, module)


def _library(folder: str, name: str) -> str:
    return os.path.join(os.path.abspath(folder), name + _SUFFIX)


def _build(original: Any, *args: Any, **kwargs: Any) -> Any:
    result = original(*args, **kwargs)
    with contained():
        given = inspect.signature(original).bind(*args, **kwargs).arguments
        path = _library(given["build_directory"], given["name"])
        _settled.add(path)
        _repair_or_warn(path, holds_lock=True)
    return result


def _repair_or_warn(path: str, holds_lock: bool) -> None:
    """Repair a library that is predicted to fail, or warn of it. A prediction never raises."""
    fault = fault_before_loading(path)
    if fault and mode() == "repair":
        _repair(path, holds_lock)
    elif fault:
        tell(path, "an extension may not work", fault.diagnosis)


def _repair(path: str, holds_lock: bool) -> None:
    answer = ask("repair", path=path, holds_lock=holds_lock)
    if answer.get("own_folder"):
        _own_copies[path] = answer["own_folder"]


def _import(original: Any, *args: Any, **kwargs: Any) -> Any:
    call = inspect.signature(original).bind(*args, **kwargs)
    path = _library(call.arguments["path"], call.arguments["module_name"])
    with contained():
        if path not in _settled and mode() == "repair":
            _repair_or_warn(path, holds_lock=False)
    if os.path.exists(path):
        _settled.add(path)

    def load() -> Any:
        call.arguments["path"] = _own_copies.get(path, call.arguments["path"])
        return original(*call.args, **call.kwargs)

    before = file_identity(path)
    try:
        return load()
    except (ImportError, OSError) as error:
        if before is None or not _was_repaired(path, before, error):
            raise
    return load()  # A load that failed has left nothing behind, so it can be tried again.


def _was_repaired(path: str, failed_identity: str, error: Exception) -> bool:
    """Repair a library that has just failed to load, or else report why it failed."""
    failure, copy = (path, failed_identity), _own_copies.get(path)
    if failure not in _failures:
        _failures[failure] = None
        with contained():
            fault = _failures[failure] = faults_in([path]).get(path)
            if fault and fault.job_may_supply and mode() == "repair":  # Others were tried before.
                _repair(path, holds_lock=False)
                _failures[failure] = faults_in([path]).get(path)  # It no longer advises a repair.
        if file_identity(path) != failed_identity or _own_copies.get(path) != copy:
            return True
    if fault := _failures[failure]:
        report_failure(error, path, fault.diagnosis)
    return False


# Each function's name, the parameters that its wrapper reads, and the wrapper.
_WRAPPERS = {
    "_write_ninja_file_and_build_library": ({"name", "build_directory"}, _build),
    "_import_module_from_library": ({"module_name", "path"}, _import),
}
