"""Telling why an installed extension did not load, also where its package hides the error.

Many packages try libraries that they can do without. So nothing is said unless the scan, which
knows how each package uses its binaries, agrees that something is lost. Every Python that a job
starts imports this file, so it imports the rest only once a load has failed.
"""

from __future__ import annotations

import sys

from .diagnoses import DID_NOT_LOAD, mark_as_reported, tell_at_the_end
from .errors import contained, mode, say_once
from .standard import standard_library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_IMPORT_SYSTEM = "<frozen importlib._bootstrap_external>"

# Whether the fault of each library that has failed is one to report.
_verdicts: dict[str, bool] = {}


def patch_imports() -> None:
    loader = sys.modules["_frozen_importlib_external"].ExtensionFileLoader
    original = loader.create_module

    def create_module(self: Any, spec: Any) -> Any:
        try:
            return original(self, spec)
        except ImportError as error:
            _report(spec.origin, error)
            raise

    # Tracebacks leave out the import system's own frames, and a warning's stack level skips them.
    create_module.__code__ = create_module.__code__.replace(co_filename=_IMPORT_SYSTEM)
    loader.create_module = create_module


def patch_ctypes(module: Any) -> None:
    """Watch `ctypes.CDLL`, which torch.ops.load_library and many packages' own loaders use."""
    with standard_library():
        import functools

    original = module.CDLL.__init__

    @functools.wraps(original)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:  # noqa: N807
        try:
            original(self, *args, **kwargs)
        except OSError as error:
            _report(args[0] if args else kwargs.get("name"), error)
            raise

    module.CDLL.__init__ = __init__


def _report(name: Any, error: Exception) -> None:
    with contained():
        import os

        path = os.fsdecode(name) if name else ""
        # torch tries this one before it has loaded what it needs, and then again.
        if mode() == "off" or "libtorch_global_deps" in path or not os.path.dirname(path):
            return
        path = os.path.abspath(path)
        if path not in _verdicts:
            _verdicts[path] = False  # Asking imports modules, which may fail in their turn.
            _verdicts[path] = _explain(path)
        if _verdicts[path]:
            mark_as_reported(error)


def _explain(path: str) -> bool:
    with standard_library():
        from .child import ask
        from .sound import file_identity, is_first_in_job, is_known_sound, remember_as_sound

    identity = file_identity(path)
    if identity is None or is_known_sound(path, as_installed=True):
        return False
    diagnosis = ask("installed", path=path)["diagnosis"]
    if not diagnosis:
        remember_as_sound(path, identity, as_installed=True)
    elif not tell_at_the_end(path, DID_NOT_LOAD, diagnosis) and is_first_in_job(diagnosis):
        say_once(path, f"{DID_NOT_LOAD}\n{diagnosis}")
    return bool(diagnosis)
