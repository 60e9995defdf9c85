"""The hook's wrappers around Inductor's cache of generated code and of the libraries built from it.

Inductor makes whatever is missing, under a lock of its own, and trusts whatever is there.
"""

from __future__ import annotations

import functools
import os
import shlex
from collections.abc import Callable
from typing import Any, NamedTuple

from .errors import contained, mode
from .mending import load_with_retries, mend, wrap
from .sound import file_identity
from .variables import for_jobs
from .whole import is_cut_short


class _Build(NamedTuple):
    again: Callable[[], object]  # This waits for any other rank, and builds only what is missing.
    builder: Any


_builds: dict[str, _Build] = {}


def patch_code_cache(module: Any) -> None:
    if not hasattr(module.CppCodeCache, "load_async"):
        return  # Before torch 2.3 the cache worked otherwise, which is no news for a job's log.
    wrap(module, "_worker_compile_cpp", _compile)
    wrap(module.CppCodeCache, "_load_library", _load)
    wrap(module, "write", _write)


def patch_graphs(module: Any) -> None:
    if hasattr(module.CompiledFxGraph, "write_to_disk"):
        wrap(module.CompiledFxGraph, "write_to_disk", _write_graph)


def patch_workers(module: Any) -> None:
    """Hook the Pythons that compile Triton's kernels, which get a PYTHONPATH of their own."""
    if hasattr(module, "python_subprocess_env"):
        wrap(module, "python_subprocess_env", _worker_environment)


def _worker_environment(original: Any) -> Any:
    environment = original()
    return {**environment, **for_jobs(environment.get("PYTHONPATH"), is_in_a_job=True)}


def _compile(original: Any, *args: Any, **kwargs: Any) -> Any:
    """Note how to build a library again. Inductor calls this before each load, built or not."""
    with contained("a cache"):
        given = [item for one in args for item in (one if isinstance(one, tuple) else [one])]
        for builder in [item for item in given if hasattr(item, "get_command_line")][-1:]:
            again = functools.partial(original, *args, **kwargs)
            _builds[builder.get_target_file_path()] = _Build(again, builder)
    return original(*args, **kwargs)


def _load(original: Any, cache: Any, path: str, *args: Any, **kwargs: Any) -> Any:
    build = _builds.pop(path, None)
    if build is None:
        return original(cache, path, *args, **kwargs)
    if is_cut_short(path):
        _mend(path, build)

    def was_repaired(error: Exception, before: str | None) -> bool:
        is_a_failed_load = isinstance(error, (ImportError, OSError))
        # Another rank may have set it aside, or replaced it, since this one looked.
        return is_a_failed_load and (_mend(path, build, error) or file_identity(path) != before)

    return load_with_retries(lambda: original(cache, path, *args, **kwargs), path, was_repaired)


def _mend(path: str, build: _Build, error: Exception | None = None) -> bool:
    command: list[str] = []
    with contained("a cache"):
        command = shlex.split(build.builder.get_command_line())
    has_changed = mend(path, error, command=command)
    if mode() == "repair":
        build.again()
    return has_changed


def _write(original: Any, *args: Any, **kwargs: Any) -> Any:
    result = original(*args, **kwargs)
    with contained("a cache"):
        content = args[0] if args else kwargs["content"]
        if _is_shorter(result[1], content):
            mend(result[1])
            result = original(*args, **kwargs)
    return result


def _write_graph(original: Any, graph: Any) -> Any:
    path = original(graph)
    with contained("a cache"):
        if _is_shorter(path, graph.source_code):
            mend(path)
            path = original(graph)
    return path


def _is_shorter(path: str, content: str | bytes) -> bool:
    """Return whether the file lacks some of this content, apart from the spaces around it."""
    try:
        return os.path.getsize(path) < len(content.strip())
    except OSError:  # Another rank has just set it aside.
        return True
