"""The hook's wrappers for the modules that ninja builds and tvm-ffi loads, FlashInfer's among them.

Both owners run ninja before each load, under a lock of their own, so one rank repairs there while
the others wait. FlashInfer still holds that lock when it loads, and tvm-ffi does not.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from .errors import contained
from .mending import load_with_retries, mend, wrap
from .sound import file_identity
from .whole import is_cut_short


class _Build(NamedTuple):
    again: Callable[[], object]
    lock: Callable[[], AbstractContextManager[object]]  # What a load has yet to take.


_builds: dict[str, _Build] = {}


def patch_loading(module: Any) -> None:
    wrap(module, "ModuleLoadFromFile", _load)


def patch_builds(module: Any) -> None:
    wrap(module, "build_ninja", _build_for_tvm_ffi)


def patch_flashinfer(module: Any) -> None:
    if hasattr(module, "tvm_ffi"):  # Before that, its modules were extensions of torch's.
        wrap(module, "run_ninja", _build_for_flashinfer)


def _build_for_tvm_ffi(original: Any, build_dir: str, *args: Any, **kwargs: Any) -> Any:
    def lock() -> Any:
        return sys.modules[original.__module__].FileLock(os.path.join(build_dir, "lock"))

    return _build(build_dir, _Build(functools.partial(original, build_dir, *args, **kwargs), lock))


def _build_for_flashinfer(original: Any, workdir: str, *args: Any, **kwargs: Any) -> Any:
    again = functools.partial(original, workdir, *args, **kwargs)
    return _build(workdir, _Build(again, contextlib.nullcontext))


def _build(folder: str, build: _Build) -> Any:
    with contained("a cache"), contextlib.suppress(OSError):
        folder = os.path.realpath(folder)
        _builds[folder] = build
        paths = [os.path.join(folder, name) for name in os.listdir(folder)]
        libraries = [path for path in paths if path.endswith(".so")]
        # The objects are read only if the library has to be linked again.
        for path in filter(is_cut_short, libraries or [p for p in paths if p.endswith(".o")]):
            mend(path, holds_lock=True)
    return build.again()


def _load(original: Any, path: str, *args: Any, **kwargs: Any) -> Any:
    load = functools.partial(original, path, *args, **kwargs)
    if not isinstance(path, str):
        return load()
    return load_with_retries(load, path, functools.partial(_was_repaired, path))


def _was_repaired(path: str, error: Exception, failed_identity: str | None) -> bool:
    path = os.path.realpath(path)
    build = _builds.get(os.path.dirname(path))
    if build is None or failed_identity is None:  # It was shipped, or built ahead of time.
        return False
    with contained("a cache"), build.lock():
        if file_identity(path) == failed_identity:  # Otherwise another rank was first.
            mend(path, error, holds_lock=True)
        if not os.path.exists(path):
            build.again()
    return file_identity(path) not in (None, failed_identity)
