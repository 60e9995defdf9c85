"""The thin part of abicheck that lives in a training process.

Python 3.8 and the standard library only, and relative imports only: under `abicheck run` the
job has this package without the rest. Checks and repairs happen in a child process.
"""

import atexit
import os

# Never `from . import module`: that imports the top package, which the job may lack.
from .errors import IncompatibleError, contained, mode, say_once
from .failed_loads import patch_imports
from .holding import open_mailbox, withdraw_next_step
from .imports import after_import
from .standard import standard_library
from .uncaught import explain
from .variables import announce, forwarded_mode, passes_the_hook_on

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

__all__ = ["IncompatibleError", "install"]

# Each module that the hook wraps, with the file here that does so and its function.
_PATCHES = {
    "torch.utils.cpp_extension": ("jit", "patch"),
    "deepspeed": ("deepspeed", "patch"),
    "torch._inductor.codecache": ("inductor", "patch_code_cache"),
    "torch._inductor.output_code": ("inductor", "patch_graphs"),
    "torch._inductor.compile_worker.subproc_pool": ("inductor", "patch_workers"),
    "triton.runtime.cache": ("triton", "patch"),
    "flashinfer.jit.core": ("tvm_ffi", "patch_flashinfer"),
    "tvm_ffi.cpp.extension": ("tvm_ffi", "patch_builds"),
    "tvm_ffi._ffi_api": ("tvm_ffi", "patch_loading"),
    "ctypes": ("failed_loads", "patch_ctypes"),
}

_installed = False


def install() -> None:
    """From here on, check what is loaded from a build cache, and repair it if it is broken."""
    global _installed  # noqa: PLW0603 - patching twice would check twice
    if _installed or mode() == "off":
        return
    _installed = True
    with contained():
        patch_imports()
    after_import(_PATCHES, _patch)
    atexit.register(explain)


def start_under_run() -> None:
    """Install the hook in a Python that `abicheck run` has reached. sitecustomize calls this."""
    announce()
    os.environ.update(forwarded_mode())  # A launch script may have set ABICHECK on the way.
    if mode() == "off":
        return
    install()
    open_mailbox()
    withdraw_next_step()
    if passes_the_hook_on(os.environ.get("PYTHONPATH", "")):
        atexit.register(_warn_if_path_was_replaced)


def _warn_if_path_was_replaced() -> None:
    if not passes_the_hook_on(os.environ.get("PYTHONPATH", "")):
        say_once(
            "path", "this process replaced PYTHONPATH, so no Python it then started was hooked"
        )


def _patch(module: "ModuleType") -> None:
    file, function = _PATCHES[module.__name__]
    with standard_library():
        patch = getattr(__import__(file, globals(), None, [function], 1), function)
    patch(module)
