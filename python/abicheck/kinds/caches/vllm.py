"""vLLM's compile cache. Beside Inductor's and Triton's entries, each rank keeps an index there."""

import ast
import os
import re
from collections.abc import Iterable, Iterator

from abicheck.binary.walk import Found
from abicheck.diagnose.caches import CacheEntry, CacheKind
from abicheck.diagnose.scene import Scene
from abicheck.kinds.caches.shared import damage
from abicheck.kinds.caches.shared.entry import Damage, OwnedEntry, package_folder
from abicheck.machine.runtime import Runtime

_INDEX = "vllm_compile_cache.py"


class Vllm(CacheKind):
    title = "vLLM"

    def roots(self, runtime: Runtime) -> list[str]:
        variables = runtime.environment
        home = variables.get("XDG_CACHE_HOME") or os.path.join("~", ".cache")
        base = runtime.at_home(variables.get("VLLM_CACHE_ROOT") or os.path.join(home, "vllm"))
        return [os.path.abspath(os.path.join(base, "torch_compile_cache"))]

    def entries(self, roots: Iterable[str], found: Found, scene: Scene) -> Iterator[CacheEntry]:
        """Yield the index in each rank's folder `rank_N_M`, and in those of the model's parts."""
        for folder in found.folders:
            is_a_ranks = "rank_" in folder and re.search(r"rank_\d+(_\d+)?([/\\][^/\\]+)?$", folder)
            if is_a_ranks and scene.files.is_file(os.path.join(folder, _INDEX)):
                yield Index(folder, scene)


class Index(OwnedEntry):
    kind, owner, variable = "vllm", "vLLM", "VLLM_CACHE_ROOT"
    is_whole_without_binaries = True

    def __init__(self, folder: str, scene: Scene) -> None:
        self.folder, self.name = folder, os.path.basename(folder)
        if package_folder("vllm", scene) is None:
            self.foreign = "an environment with vLLM"
        path = os.path.join(folder, _INDEX)
        text = scene.files.text(path)
        try:
            ast.parse(text, mode="eval")  # vLLM reads it as one literal. This runs none of it.
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            if text or scene.files.is_empty(path):
                self.damage = [Damage(path, damage.CUT_SHORT if text else damage.EMPTY)]
