"""Choosing the interpreter under test, and asking it about itself."""

import importlib.util
import os
import sys
from typing import Any

from abicheck.knowledge.jit_compilers import VARIABLES_OF_COMPILERS
from abicheck.knowledge.packages import VARIABLES_OF_PACKAGES
from abicheck.sources.live import project
from abicheck.system import child, process
from abicheck.system.errors import AbicheckError

TIME_LIMIT = 30  # seconds; a cold network file system can be this slow
_INSIDE_ENVIRONMENT = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")

# No other variable is read, so none that holds a secret can reach a report.
VARIABLES = (
    *VARIABLES_OF_COMPILERS,
    *VARIABLES_OF_PACKAGES,
    "CC",
    "CONDA_PREFIX",
    "CUDA_DEVICE_ORDER",
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDA_PATH_V*",
    *(f"CUDA_PATH_V{major}_{minor}" for major in range(10, 15) for minor in range(10)),
    "CUDA_VERSION",
    "CUDA_VISIBLE_DEVICES",
    "CXX",
    "FLASHINFER_CACHE_DIR",
    "FLASHINFER_CUDA_ARCH_LIST",
    "FLASHINFER_WORKSPACE_BASE",
    "GLIBC_TUNABLES",
    "HF_HOME",
    "HF_HUB_CACHE",
    "HF_HUB_OFFLINE",
    "HIP_VISIBLE_DEVICES",
    "HSA_OVERRIDE_GFX_VERSION*",
    "HSA_XNACK",
    "HUGGINGFACE_HUB_CACHE",
    "KERNELS_CACHE",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "LOCALAPPDATA",
    "NVTOOLSEXT_PATH",
    "PATH",
    "PROGRAMFILES",
    "PYTHONPATH",
    "PYTORCH_ROCM_ARCH",
    "ROCR_VISIBLE_DEVICES",
    "SYSTEMROOT",
    "TORCHINDUCTOR_CACHE_DIR",
    "TORCH_CUDA_ARCH_LIST",
    "TORCH_EXTENSIONS_DIR",
    "TORCH_USE_RTLD_GLOBAL",
    "TRITON_CACHE_DIR",
    "TRITON_HOME",
    "TVM_FFI_CACHE_DIR",
    "VLLM_CACHE_ROOT",
    "XDG_CACHE_HOME",
)


class UnnamedEnvironmentError(AbicheckError):
    """The user seems to mean an environment that they did not name, so it may not be started."""

    def __init__(self, environment: str) -> None:
        super().__init__(
            f"this project's environment is {environment}. A check starts its Python, which runs "
            "code from that folder, so name it with --python if you trust it"
        )
        self.environment = environment


def choose(requested: str | None, *, as_a_whole: bool = False) -> str:
    """Return the interpreter that the user named, activated or runs abicheck with.

    No other is ever started, because it may have come with a download. Where ours would stand in
    for a project's, this raises an error. `as_a_whole` says that the environment itself is what is
    to be checked, so that having torch is not enough to make ours the right one.
    """
    if requested is not None:
        found = _inside(requested) or process.which(requested, os.environ.get("PATH", ""))
        if found is None:
            raise AbicheckError(f"{requested}: no such Python interpreter")
        return os.path.abspath(found)
    has_torch = "torch" in sys.modules or _has_torch()
    if "torch" in sys.modules or (has_torch and not as_a_whole):
        return sys.executable
    prefixes = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    prefix = next(filter(_inside, prefixes), "")
    active = _inside(prefix) if prefix else None
    if active and not has_torch and os.path.realpath(prefix) != os.path.realpath(sys.prefix):
        return active
    here = project.nearest()
    if here is None or here.runs_us:
        return sys.executable
    if active and here.owns(prefix):
        return active
    if here.environments and (here.is_managed or not (has_torch or active)):
        raise UnnamedEnvironmentError(here.environments[0])
    if as_a_whole and not (here.environments or has_torch):
        raise AbicheckError(
            f"the project in {here.folder} has no environment yet, and this Python has no torch. "
            "Install the project first, or name an environment with --python"
        )
    return sys.executable


def is_only_our_tool(executable: str) -> bool:
    """Whether this is the interpreter that uvx or pipx made for abicheck."""
    is_ours = os.path.dirname(executable) == os.path.dirname(sys.executable)
    return is_ours and project.is_tool_environment(sys.prefix)


def _has_torch() -> bool:
    spec = importlib.util.find_spec("torch")
    return spec is not None and spec.origin is not None


def _inside(environment: str) -> str | None:
    candidates = (os.path.join(environment, name) for name in _INSIDE_ENVIRONMENT)
    return next(filter(os.path.isfile, candidates), None)


def start(executable: str) -> process.Started:
    """Have an interpreter begin to describe itself."""
    script = os.path.join(os.path.dirname(__file__), "describe_self.py")
    return process.start(child.command(executable, script, *VARIABLES))


def ask(executable: str, started: process.Started | None = None) -> dict[str, Any]:
    """Return what an interpreter says about itself."""
    outcome = process.finish(started or start(executable), TIME_LIMIT)
    if not (facts := child.answer(outcome.stdout)):
        said = f": {outcome.last_line}" if outcome.stderr.strip() else ""
        raise AbicheckError(
            f"{executable} did not answer as Python 3.8 or newer would (it {outcome.ending}{said})"
        )
    return facts
