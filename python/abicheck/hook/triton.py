"""The hook's wrappers around the two methods with which Triton looks in its cache.

Once a damaged entry is set aside, Triton's own second look is a miss, and it compiles as usual.
"""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

from .errors import contained, say_once
from .mending import mend, wrap
from .whole import is_cut_short, is_garbled

_GPU_BINARIES = (".cubin", ".hsaco")
_ASSEMBLY = (".ptx", ".amdgcn")
# Before 3.4 their names have no tag, and Triton does not build again one that fails to import.
_OLD_LAUNCHERS = ("__triton_launcher.so", "cuda_utils.so", "hip_utils.so")


def patch(module: Any) -> None:
    wrap(module.FileCacheManager, "get_group", _get_group)
    wrap(module.FileCacheManager, "get_file", _get_file)


def _get_group(original: Any, cache: Any, filename: str) -> Any:
    _warn_if_machines_share_the_cache()
    group = os.path.join(cache.cache_dir, f"__grp__{filename}")
    try:
        members = original(cache, filename)
    except (ValueError, AttributeError, FileNotFoundError) as error:
        if not mend(group, error) and os.path.exists(group):
            raise
    else:
        if not (members and filename in members and _is_damaged(members)):
            return members
        mend(group)
    return original(cache, filename)


@functools.lru_cache(maxsize=None)
def _warn_if_machines_share_the_cache() -> None:
    """Warn once of a cache on a network, from the first rank of a job with ranks elsewhere."""
    here = os.environ.get("LOCAL_WORLD_SIZE") or os.environ.get("LOCAL_SIZE")
    if os.environ.get("RANK") == "0" and os.environ.get("WORLD_SIZE", here) != here:
        with contained("Triton's cache"):
            from .child import ask

            if diagnosis := ask("sharing")["diagnosis"]:
                say_once("sharing", f"a warning about Triton's cache\n{diagnosis}")


def _is_damaged(members: dict[str, str]) -> bool:
    binaries = [path for name, path in members.items() if name.endswith(_GPU_BINARIES)]
    if not binaries and any(name.endswith(_ASSEMBLY) for name in members):
        return True
    metadata = (path for name, path in members.items() if name.endswith(".json"))
    return any(map(is_cut_short, binaries)) or any(map(is_garbled, metadata))


def _get_file(original: Any, cache: Any, filename: str) -> Any:
    path = original(cache, filename)
    if path is None or not _would_fail(path):
        return path
    mend(path)
    return original(cache, filename)


def _would_fail(path: str) -> bool:
    if path.endswith(".autotune.json"):
        return is_garbled(path)
    if not path.endswith(".so"):
        return False
    return is_cut_short(path) or (os.path.basename(path) in _OLD_LAUNCHERS and not _opens(path))


def _opens(launcher: str) -> bool:
    """Return whether the library opens. Triton is about to import it, so this changes nothing."""
    if sys.platform != "win32":
        try:
            from _ctypes import dlopen

            dlopen(launcher, sys.getdlopenflags())
        except ImportError:  # This Python was built without ctypes.
            pass
        except OSError:
            return False
    return True
