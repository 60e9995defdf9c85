"""A compatibility checker for the native code under PyTorch.

Importing this package costs next to nothing and loads no native code, because it is imported
inside training jobs. Each public name is imported on first use.
"""

TYPE_CHECKING = False  # importing `typing` would cost more than this whole package
if TYPE_CHECKING:
    from abicheck import testing
    from abicheck.api.explaining import explain
    from abicheck.api.job import check_model, ensure
    from abicheck.api.scanning import scan
    from abicheck.findings import Finding, Fix, Report
    from abicheck.hook import IncompatibleError, install
    from abicheck.probe.memcpy import check_memcpy
    from abicheck.system.errors import AbicheckError
    from abicheck.version import __version__ as __version__

_HOMES = {
    "AbicheckError": "abicheck.system.errors",
    "Finding": "abicheck.findings",
    "Fix": "abicheck.findings",
    "IncompatibleError": "abicheck.hook",
    "Report": "abicheck.findings",
    "__version__": "abicheck.version",
    "check_memcpy": "abicheck.probe.memcpy",
    "check_model": "abicheck.api.job",
    "ensure": "abicheck.api.job",
    "explain": "abicheck.api.explaining",
    "install": "abicheck.hook",
    "load_ipython_extension": "abicheck.api.notebook",
    "scan": "abicheck.api.scanning",
    "unload_ipython_extension": "abicheck.api.notebook",
}
__all__ = [
    "AbicheckError",
    "Finding",
    "Fix",
    "IncompatibleError",
    "Report",
    "check_memcpy",
    "check_model",
    "ensure",
    "explain",
    "install",
    "scan",
    "testing",
]


def __getattr__(name: str) -> object:
    if name == "testing":
        return __import__("abicheck.testing", fromlist=["*"])
    if name not in _HOMES:
        raise AttributeError(f"module 'abicheck' has no attribute {name!r}")
    return getattr(__import__(_HOMES[name], fromlist=[name]), name)


def __dir__() -> "list[str]":
    return [*__all__, "__version__"]
