"""Where Triton's cache is, and which folders may be its entries."""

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

VARIABLE = "TRITON_CACHE_DIR"
# An entry is named after a SHA-256, which releases spell in base 16, 64 or 32.
_KEY = r"[0-9a-f]{64}|[\w-]{43}|[A-Z2-7]{52}"
_KEY_LENGTHS = (64, 43, 52)


class Triton(CacheKind):
    title = "Triton"

    def roots(self, runtime: Runtime) -> list[str]:
        """Inductor and vLLM point Triton at folders of their own, whose entries are found there."""
        home = runtime.environment.get("TRITON_HOME") or os.path.expanduser("~")
        chosen = runtime.environment.get(VARIABLE)
        return [os.path.abspath(chosen or os.path.join(home, ".triton", "cache"))]

    def entries(self, roots: Iterable[str], found: Found, scene: Scene) -> Iterator[CacheEntry]:
        candidates = dict.fromkeys([*found.folders, *found.binary_folders])
        if folders := list(filter(_is_named_like_an_entry, candidates)):
            from abicheck.kinds.caches.triton.entries import read_entries

            yield from read_entries(folders, scene)

    def findings(self, entries: Sequence[CacheEntry], scene: Scene) -> Iterator[Finding]:
        from abicheck.kinds.caches.shared.faults import unwritable
        from abicheck.kinds.caches.triton.entries import compiled_again

        yield from compiled_again(entries)
        (root,) = self.roots(scene.runtime)
        if any(os.path.dirname(entry.folder) == root for entry in entries):
            why = "Triton fails at the first kernel that is not in it yet"
            yield from unwritable([root], why, VARIABLE, scene, "warning")


def _is_named_like_an_entry(folder: str) -> bool:
    name = folder.rpartition(os.sep)[2]
    return len(name) in _KEY_LENGTHS and re.fullmatch(_KEY, name) is not None
