"""Repairs an entry that ninja builds. Its objects take long to compile, so sound ones stay."""

import os
from collections.abc import Sequence

from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding
from abicheck.kinds.caches.shared import relink
from abicheck.kinds.caches.shared.entry import OwnedEntry, is_damaged
from abicheck.kinds.caches.shared.entry_repair import Mending, SetAside
from abicheck.kinds.caches.shared.ninja_entry import NinjaEntry
from abicheck.repair.caches.options import Options


class NinjaRepair(SetAside):
    def mending(
        self, entry: OwnedEntry, causes: Sequence[Finding], scene: Scene, options: Options
    ) -> Mending:
        libraries = [os.path.basename(path) for path in entry.binaries]
        if not isinstance(entry, NinjaEntry):  # Its owner compiled it in one step.
            return Mending("clear", libraries)
        broken = [os.path.basename(item.path) for item in entry.damaged_objects(scene)]
        is_too_new = all(cause.family == "cxx-runtime" for cause in causes)
        if not (is_too_new or is_damaged(causes)):
            return Mending("clear", [*libraries, *entry.objects()])
        build = entry.build if libraries and not broken else None
        if build and (is_too_new or relink.is_needed_with(build.words("cxx"), scene)):
            return Mending("relink", library=libraries[0])
        return Mending("clear", [*libraries, *broken])

    def build(
        self, entry: NinjaEntry, work: str, scene: Scene, options: Options
    ) -> tuple[str, ...] | None:
        return entry.build and relink.run(relink.prepare(entry.build, entry.folder, scene), work)
