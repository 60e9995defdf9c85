"""What a binary's name and exports say about how Python would load it."""

import os
import re

from abicheck.binary.model import Binary
from abicheck.knowledge.symbols import is_torch_library
from abicheck.machine.files import FileSystem
from abicheck.machine.runtime import Python
from abicheck.system.paths import is_within

_PYTHON_TAG = r"\.(?:cpython-|cp)(\d)(\d+)([a-z]*)(?:-[\w-]+)?\.(?:so|pyd)$"


def stem_of(path: str) -> str:
    return os.path.basename(path).partition(".")[0]


def home_of(path: str, python: Python) -> str:
    """Return the innermost entry of sys.path that holds a file, or "" if none does."""
    return max((entry for entry in python.path if is_within(path, entry)), key=len, default="")


def module_name(path: str) -> str:
    stem = stem_of(path)
    return os.path.basename(os.path.dirname(path)) if stem == "__init__" else stem


def is_extension_module(path: str, binary: Binary | None) -> bool:
    """Tell an extension module by its entry point, or by its name where it cannot be read."""
    if binary is None:
        return bool(re.search(_PYTHON_TAG, path)) or path.endswith((".abi3.so", ".pyd"))
    entry_points = (f"{start}_{module_name(path)}" for start in ("PyInit", "PyModExport"))
    return any(map(binary.symbols.defines, entry_points))


def python_in_name(path: str) -> str | None:
    """Return the Python in a module's name: "3.11", or "3.13t" for the free-threaded build."""
    tag = re.search(_PYTHON_TAG, path)
    return f"{tag[1]}.{tag[2]}{'t' if 't' in tag[3] else ''}" if tag else None


def is_importable(path: str, python: Python) -> bool:
    """Tell whether the name carries no tag for another Python or platform."""
    tag = re.search(_PYTHON_TAG, path)
    return tag is None or tag[0] in python.extension_suffixes


def dotted_variant(path: str) -> str | None:
    """Return the "mpich" of `MPI.mpich.abi3.so`. Only its package's own finder loads it."""
    found = re.fullmatch(
        r"\w+\.([A-Za-z][\w.-]*?)\.(?:abi3|cpython-[\w-]+|cp\d[\w-]+)\.(?:so|pyd)",
        os.path.basename(path),
    )
    return found[1] if found else None


def imported_instead(path: str, python: Python, files: FileSystem) -> str | None:
    """Return another build of this module that `import` tries first, as an upgrade may leave."""
    stem = os.path.join(os.path.dirname(path), stem_of(path))
    builds = [stem + suffix for suffix in python.extension_suffixes]
    earlier = builds[: builds.index(path)] if path in builds else []
    return next(filter(files.is_file, earlier), None)


def links_torch(binary: Binary | None) -> bool:
    return binary is not None and any(map(is_torch_library, binary.needed))
