"""Tells whether the installed torch compiles with other flags than an entry was built with.

torch writes build.ninja again before it loads an entry, and ninja runs each command that has
changed. It does not notice new headers, which are system headers to it. So an upgrade in place
rebuilds an entry only if it changes the flags that torch itself adds.
"""

import os

from abicheck.diagnose.scene import Scene
from abicheck.kinds.caches.shared.build_file import BuildFile

# Each is a flag that only some releases add, and the text in cpp_extension.py that adds it.
# Source: that file in torch 2.0 to 2.16, and in conda-forge's builds.
_FLAGS = (
    ("include/THC", "'THC'"),  # up to 2.6
    ("-D_GLIBCXX_USE_CXX11_ABI=", "-D_GLIBCXX_USE_CXX11_ABI=' + str("),  # up to 2.7
    ("-DPYBIND11_COMPILER_TYPE=", "-DPYBIND11_{pname}"),  # up to 2.8
    ("-fPIC -std=c++17", "'-fPIC', '-std=c++17'"),  # from 2.0 to 2.11
    ("-fPIC -std=c++20", "'-fPIC', '-std=c++20'"),
)
_LAST_OF_TORCHS = "-fPIC -std=c++"  # The caller's own flags follow this and two digits.


def have_changed(build: BuildFile, scene: Scene) -> bool:
    """Return True only if torch is sure to compile the entry again when it is next used."""
    torch = scene.runtime.torch
    first, last, rest = build.variables.get("cflags", "").partition(_LAST_OF_TORCHS)
    if torch is None or "torch" in scene.runtime.assumed or not last:
        return False
    source = scene.files.text(os.path.join(torch.root, "utils", "cpp_extension.py"))
    if "'-fPIC', '-std=c++" not in source:  # It is written in a way that we do not know.
        return False
    return any((flag in first + last + rest[:2]) != (text in source) for flag, text in _FLAGS)
