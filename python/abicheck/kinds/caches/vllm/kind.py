"""Where vLLM's compile cache is. Most of what it holds is Inductor's and Triton's."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from abicheck.diagnose.caches import CacheEntry, CacheKind

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from abicheck.binary.walk import Found
    from abicheck.diagnose.scene import Scene
    from abicheck.machine.runtime import Runtime

INDEX = "vllm_compile_cache.py"


class Vllm(CacheKind):
    title = "vLLM"

    def roots(self, runtime: Runtime) -> list[str]:
        variables = runtime.environment
        home = variables.get("XDG_CACHE_HOME") or os.path.join("~", ".cache")
        base = os.path.expanduser(variables.get("VLLM_CACHE_ROOT") or os.path.join(home, "vllm"))
        return [os.path.abspath(os.path.join(base, "torch_compile_cache"))]

    def entries(self, roots: Iterable[str], found: Found, scene: Scene) -> Iterator[CacheEntry]:
        """Each rank has a folder `rank_N_M`, and in it one for each part of the model."""
        for folder in found.folders:
            is_a_ranks = "rank_" in folder and re.search(r"rank_\d+(_\d+)?([/\\][^/\\]+)?$", folder)
            if is_a_ranks and scene.files.is_file(os.path.join(folder, INDEX)):
                from abicheck.kinds.caches.vllm.entries import Index

                yield Index(folder, scene)
