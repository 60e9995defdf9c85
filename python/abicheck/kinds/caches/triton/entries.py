"""Triton's entries: a kernel with its group of files, a launcher library, or tuning results."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from abicheck.binary.walk import is_binary_name
from abicheck.diagnose.caches import CacheEntry, Excuse
from abicheck.diagnose.scene import Scene
from abicheck.findings import Evidence, Finding
from abicheck.kinds.caches.shared import damage
from abicheck.kinds.caches.shared.entry import Damage, Mending, OwnedEntry
from abicheck.kinds.caches.triton import releases
from abicheck.kinds.caches.triton.kind import VARIABLE, Triton
from abicheck.kinds.caches.triton.releases import Release
from abicheck.packages import modules
from abicheck.system.text import count, numbers

if TYPE_CHECKING:
    from abicheck.repair.caches.options import Options

_GROUP = "__grp__"
_TIMINGS = ".autotune.json"
_GPU_BINARIES = (".cubin", ".hsaco")
_LAUNCHERS = ("__triton_launcher", "cuda_utils", "hip_utils")


class Entry(OwnedEntry):
    owner, variable = "Triton", VARIABLE
    is_whole_without_binaries = True
    # Why Triton will compile it again, which costs time and does no harm.
    why_compiled_again: str | None = None

    def __init__(self, folder: str, release: Release | None, scene: Scene) -> None:
        self.folder, self.name, self._release = folder, os.path.basename(folder), release
        if release is None:
            self.foreign = "an environment with Triton"
        elif release.key_length not in (None, len(self.name)):
            self.foreign = "another release of Triton"
        self.is_entry = self._read(scene.files.names_in(folder), scene)

    def read_folder(self, scene: Scene) -> list[Entry]:
        return [Entry(self.folder, self._release, scene)]

    def _read(self, names: Sequence[str], scene: Scene) -> bool:
        for name in names:
            path = os.path.join(self.folder, name)
            if name.startswith(_GROUP):
                self._read_group(path, names, scene)
            elif name.endswith(_TIMINGS):
                self._json_in(path, scene)
            elif is_binary_name(name) and self._is_launcher(name, scene):
                self.binaries += (path,)
        if self.binaries and not any(self._is_picked(path, scene) for path in self.binaries):
            self.foreign = self.foreign or "another Python or Triton"
        return bool(self.binaries) or any(
            n.startswith(_GROUP) or n.endswith(_TIMINGS) for n in names
        )

    def _is_launcher(self, name: str, scene: Scene) -> bool:
        """Other programs name folders after hashes too, but none in capitals of base 32."""
        is_in_our_cache = self.root in Triton().roots(scene.runtime)
        return name.startswith(_LAUNCHERS) or self.name.isupper() or is_in_our_cache

    def _is_picked(self, launcher: str, scene: Scene) -> bool:
        wants_a_tag = self._release is not None and self._release.mends_launchers
        has_a_tag = modules.python_in_name(launcher) is not None
        return has_a_tag == wants_a_tag and modules.is_importable(launcher, scene.runtime.python)

    def _json_in(self, path: str, scene: Scene) -> dict[str, Any] | None:
        found = damage.json_object(path, scene.files)
        if isinstance(found, dict):
            return found
        self.damage = [*self.damage, Damage(path, found)]
        return None

    def _read_group(self, path: str, names: Sequence[str], scene: Scene) -> None:
        """Triton reads the members from where the group says, which may be another cache."""
        release = self._release or Release("0")
        group = damage.json_object(path, scene.files)
        if isinstance(group, str):
            if release.mends_group_files:
                self.why_compiled_again = f"{path} {group}"
            else:
                self.damage = [Damage(path, group)]
            return
        members = self._members(group.get("child_paths"))
        here = {os.path.join(self.folder, name) for name in names}
        gone = [n for n, p in members.items() if p not in here and not scene.files.exists(p)]
        metadata = os.path.basename(path).removeprefix(_GROUP)
        if metadata not in members:
            return
        if metadata in gone or (gone and release.mends_incomplete_groups):
            self.why_compiled_again = f"{members[gone[0]]} is gone"
            return
        self._note_its_owner(self._json_in(members[metadata], scene), scene)
        for name, member in members.items():
            if name.endswith(_GPU_BINARIES):
                what = "is gone" if name in gone else damage.of_elf(member, scene.files)
                self.damage = [*self.damage, Damage(member, what)] if what else self.damage

    def _members(self, listed: object) -> dict[str, str]:
        if isinstance(listed, list):  # Before 3.0 a group held names, and so could be moved.
            return {str(name): os.path.join(self.folder, str(name)) for name in listed}
        return (
            {name: str(path) for name, path in listed.items()} if isinstance(listed, dict) else {}
        )

    def _note_its_owner(self, metadata: Mapping[str, Any] | None, scene: Scene) -> None:
        """The key holds Triton's release and the GPU, so this runtime picks only its own."""
        if metadata is None or self._release is None:
            return
        version, target = metadata.get("triton_version"), metadata.get("target")
        if version != self._release.version and self._release.records_its_version:
            self.foreign = f"Triton {version}" if version else "an older Triton"
        elif isinstance(target, dict) and scene.runtime.gpus:
            ours = {(chip.number,) for chip in scene.runtime.nvidia_chips}
            if numbers(str(target.get("arch")))[:1] not in ours:
                self.foreign = f"another GPU ({target.get('arch')})"

    def excuse(self, binary: str, errors: Sequence[Finding], scene: Scene) -> Excuse | None:
        if not self._is_picked(binary, scene):
            return Excuse("foreign", "another Python or Triton built it")
        if excuse := super().excuse(binary, errors, scene):
            return excuse
        size = getattr(scene.files.status(binary), "size", None) or 0
        is_damaged = any(
            e.code in ("wrong-platform/truncated", "wrong-platform/corrupt") for e in errors
        )
        kills = is_damaged and size >= _shortest_that_kills(binary, scene)
        if self._release and self._release.mends_launchers and not kills:
            return Excuse("unused", "Triton builds it again when its import fails")
        return None

    def mending(self, causes: Sequence[Finding], scene: Scene, options: Options) -> Mending:
        """Without its group file, Triton compiles a kernel again and writes over the members."""
        damaged = {os.path.basename(item.path) for item in self.damage}
        launchers = {os.path.basename(p) for p in self.binaries if self._is_picked(p, scene)}
        names = scene.files.names_in(self.folder)
        members = [name for name in names if name in damaged or name in launchers]
        groups = [name for name in names if name.startswith(_GROUP) and name not in members]
        return Mending("clear", [*members, *groups])


def _shortest_that_kills(library: str, scene: Scene) -> float:
    """glibc raises an error for a file that ends within its headers, and maps any longer one.

    Windows checks the length of a DLL before it maps it.
    """
    header = scene.files.header(library)
    if not header.startswith(b"\x7fELF"):
        return float("inf")
    offset, size, rows = struct.unpack_from("<Q14xHH", header, 32)
    return int(offset + size * rows)


def read_entries(folders: Sequence[str], scene: Scene) -> Iterator[Entry]:
    release = releases.installed(scene)
    return (entry for folder in folders if (entry := Entry(folder, release, scene)).is_entry)


def compiled_again(entries: Sequence[CacheEntry]) -> Iterator[Finding]:
    """A cache that was moved has thousands of these, so they are one note."""
    reasons = [
        e.why_compiled_again for e in entries if isinstance(e, Entry) and e.why_compiled_again
    ]
    if reasons:
        yield Finding(
            "jit-cache/compiled-again",
            f"Triton will compile {count(len(reasons), 'kernel')} again, "
            "whose files are damaged or not where the cache says",
            "note",
            (Evidence("for one", reasons[0]),),
        )
