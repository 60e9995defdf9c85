"""The index in which one rank of vLLM lists its compiled graphs."""

from __future__ import annotations

import ast
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding
from abicheck.kinds.caches.shared import damage
from abicheck.kinds.caches.shared.entry import Damage, Mending, OwnedEntry, package_folder
from abicheck.kinds.caches.vllm.kind import INDEX

if TYPE_CHECKING:
    from abicheck.repair.caches.options import Options


class Index(OwnedEntry):
    owner, variable = "vLLM", "VLLM_CACHE_ROOT"
    is_whole_without_binaries = True

    def __init__(self, folder: str, scene: Scene) -> None:
        self.folder, self.name = folder, os.path.basename(folder)
        if package_folder("vllm", scene) is None:
            self.foreign = "an environment with vLLM"
        path = os.path.join(folder, INDEX)
        text = scene.files.text(path)
        try:
            ast.parse(text, mode="eval")  # vLLM reads it as one literal. This runs none of it.
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            if text or getattr(scene.files.status(path), "size", None) == 0:
                self.damage = [Damage(path, damage.CUT_SHORT if text else damage.EMPTY)]

    def read_folder(self, scene: Scene) -> list[Index]:
        return [Index(self.folder, scene)]

    def mending(self, causes: Sequence[Finding], scene: Scene, options: Options) -> Mending:
        return Mending("clear", [INDEX])
