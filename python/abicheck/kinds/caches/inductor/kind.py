"""Where Inductor's cache is, and which folders may hold its entries."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from abicheck.diagnose.caches import CacheEntry, CacheKind

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from abicheck.binary.walk import Found
    from abicheck.diagnose.scene import Scene
    from abicheck.findings import Finding
    from abicheck.machine.runtime import Runtime

VARIABLE = "TORCHINDUCTOR_CACHE_DIR"
TIMINGS = ".best_config"
_KEY_LENGTH = 52
_DIGITS = frozenset("abcdefghijklmnopqrstuvwxyz234567")


class Inductor(CacheKind):
    title = "Inductor"

    def roots(self, runtime: Runtime) -> list[str]:
        chosen = runtime.environment.get(VARIABLE)
        return [os.path.abspath(chosen or os.path.join(_temporary_folder(), _default_name()))]

    def entries(self, roots: Iterable[str], found: Found, scene: Scene) -> Iterator[CacheEntry]:
        """The files of a key lie in the folder that is named after two of its base-32 digits."""
        for folder in dict.fromkeys([*found.folders, *found.binary_folders]):
            is_named_so = folder[-3:-2] == os.sep and _DIGITS.issuperset(folder[-2:])
            # Packages have folders with such names too, which must not cost the import.
            for key, endings in keys_in(folder, scene).items() if is_named_so else ():
                from abicheck.kinds.caches.inductor.entries import Entry

                yield Entry(folder, key, endings, scene)

    def findings(self, entries: Sequence[CacheEntry], scene: Scene) -> Iterator[Finding]:
        from abicheck.kinds.caches.shared.faults import unwritable

        for root in dict.fromkeys(os.path.dirname(entry.folder) for entry in entries):
            if root in self.roots(scene.runtime):
                why = "Inductor writes to it even to load a kernel"
                yield from unwritable([root, os.path.join(root, "locks")], why, VARIABLE, scene)

    def is_tuned_to_a_cpu(self, binary: str) -> bool:
        return True


def keys_in(folder: str, scene: Scene) -> dict[str, list[str]]:
    """Return the endings of each key's files."""
    endings: dict[str, list[str]] = {}
    start = "c" + os.path.basename(folder)
    for name in scene.files.names_in(folder):
        key, dot, ending = name.partition(".")
        is_key = len(key) == _KEY_LENGTH and key.startswith(start)
        if dot and (is_key or (dot + ending == TIMINGS and len(key) >= _KEY_LENGTH)):
            endings.setdefault(key, []).append(dot + ending)
    return endings


def _default_name() -> str:
    import getpass

    try:
        user = getpass.getuser()
    except (KeyError, ImportError, OSError):  # A container's user often has no name.
        user = f"uid_{os.getuid()}" if hasattr(os, "getuid") else "unknown_user"
    return "torchinductor_" + re.sub(r'[\\/:*?"<>|]', "_", user)


def _temporary_folder() -> str:
    """`tempfile.gettempdir` writes a file to find this out, and a scan writes nothing."""
    folders = [*map(os.environ.get, ("TMPDIR", "TEMP", "TMP")), "/tmp", "/var/tmp", "/usr/tmp"]
    return next((f for f in folders if f and os.access(f, os.W_OK | os.X_OK)), os.curdir)
