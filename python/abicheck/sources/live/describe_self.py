"""Run by the interpreter under test, which prints facts about itself.

Python 3.8 and the standard library only. It imports no package and no native module, so it
works where `import torch` crashes.
"""

import sys

if sys.path and not sys.path[0]:
    del sys.path[0]  # a file in the current folder must not stand in for a standard module

import os
import site
from importlib.machinery import EXTENSION_SUFFIXES


def location(name: str) -> "str | None":
    """Return a top-level package's folder. Import hooks are asked too, for editable installs."""
    for finder in sys.meta_path:
        # meson-python's finder rebuilds its project when asked, and setuptools' imports pip.
        if type(finder).__name__ in ("MesonpyMetaFinder", "DistutilsMetaFinder"):
            continue
        try:
            spec = finder.find_spec(name, None)
        except Exception:  # noqa: BLE001 - a third party's hook may fail in any way
            continue
        if spec is not None and spec.origin and spec.submodule_search_locations:
            return os.path.dirname(os.path.abspath(spec.origin))
    return None


def mapped_libraries() -> "list[str]":
    if sys.platform == "win32":  # under Wine, /proc would list the host's
        return []
    try:
        with open("/proc/self/maps", "rb") as maps:
            rows = [line.rstrip(b"\n").split(None, 5) for line in maps]
    except OSError:
        return []
    paths = (os.fsdecode(row[5]) for row in reversed(rows) if len(row) == 6 and b"x" in row[1])
    return [path for path in dict.fromkeys(paths) if ".so" in os.path.basename(path)]


def glibc_version() -> "str | None":
    if sys.platform == "win32":
        return None
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").partition("glibc ")[2] or None
    except (AttributeError, OSError, ValueError):
        return None


def machine() -> str:
    if sys.platform == "win32":
        built_for = {"(AMD64)": "x86_64", "(ARM64)": "aarch64"}
        return next((name for mark, name in built_for.items() if mark in sys.version), "i686")
    return os.uname().machine


def image() -> str:
    """Return the program that runs. On Windows, an environment's python.exe only starts that."""
    if os.path.exists("/proc/self/exe") and sys.platform != "win32":
        return "/proc/self/exe"
    return getattr(sys, "_base_executable", sys.executable)


def describe() -> "dict[str, object]":
    # A trailing * stands for any ending.
    starts = tuple(name[:-1] for name in sys.argv[1:] if name.endswith("*"))
    asked = [name for name in os.environ if name in sys.argv[1:] or name.startswith(starts)]
    return {
        "executable": sys.executable,
        "image": os.path.realpath(image()),
        "version": ".".join(map(str, sys.version_info[:3])),
        "prefix": sys.prefix,
        "base_prefix": sys.base_prefix,
        "extension_suffixes": EXTENSION_SUFFIXES,
        "path": [os.path.abspath(entry) for entry in sys.path],
        "stdlib": os.path.dirname(getattr(os, "__file__", sys.prefix)),
        "site_folders": site.getsitepackages(),
        "user_site": site.getusersitepackages() if site.ENABLE_USER_SITE else None,
        "system": sys.platform,
        "machine": machine(),
        "glibc": glibc_version(),
        "page_size": os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 4096,
        "packages": {name: location(name) for name in ("torch", "numpy")},
        # A wrapper script may have changed these on the way.
        "environment": {name: os.environ[name] for name in sorted(asked)},
        "loaded": mapped_libraries(),
    }


if __name__ == "__main__":
    print("abicheck-says", ascii(describe()))
