"""Inductor's entries. Each is the files that share one key: sources, and what was built from them.

The pickles in `fxgraph/` and `aotautograd/` are never opened. Inductor passes over a damaged one,
and holds in each the source from which it makes a missing file here again.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from abicheck.binary.model import BadBinary
from abicheck.diagnose.caches import Excuse
from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding
from abicheck.kinds.caches.inductor.kind import TIMINGS, VARIABLE, keys_in
from abicheck.kinds.caches.shared import damage
from abicheck.kinds.caches.shared.entry import Damage, Mending, OwnedEntry, is_damaged

if TYPE_CHECKING:
    from abicheck.repair.caches.options import Options

_LIBRARIES = (".main.so", ".so", ".main.pyd", ".pyd")
_LARGEST_FILE = 256 << 20
_PROBE_MARK = "__avx_chk_kernel"
# Inductor compiles with line tables, which name the folder of each header.
_TORCH_HEADERS = r"\0([^\0]{1,4096}?[/\\]torch)[/\\]include[/\\\0]"


class Entry(OwnedEntry):
    owner, variable = "Inductor", VARIABLE
    is_whole_without_binaries = True

    def __init__(self, folder: str, key: str, endings: Sequence[str], scene: Scene) -> None:
        self.folder, self.name, self._endings = folder, key, endings
        self.lock = os.path.join(self.root, "locks", f"{key}.lock")
        self.binaries = tuple(self._path(ending) for ending in endings if ending in _LIBRARIES)
        if scene.runtime.torch is None:
            self.foreign = "an environment with torch"
        found = ((self._path(ending), self._damage_of(ending, scene)) for ending in endings)
        self.damage = [Damage(path, what) for path, what in found if what]

    def read_folder(self, scene: Scene) -> Iterator[Entry]:
        keys = keys_in(self.folder, scene).items()
        return (Entry(self.folder, key, endings, scene) for key, endings in keys)

    def holds(self, name: str) -> bool:
        return name.startswith(self.name)

    def _path(self, ending: str) -> str:
        return os.path.join(self.folder, self.name + ending)

    def _damage_of(self, ending: str, scene: Scene) -> str | None:
        """Inductor writes a file only if it is missing, so it never replaces a damaged one."""
        path = self._path(ending)
        if ending == TIMINGS:
            found = damage.json_object(path, scene.files)
            is_garbled = isinstance(found, str) and found != damage.EMPTY
            return str(found) if is_garbled and not _ignores_garbled_timings(scene) else None
        if ending == ".py":
            return _damage_of_module(path, self.name, scene)
        if self.binaries:  # What it was built from is not read again.
            return None
        return self._damage_of_input(ending, scene)

    def _damage_of_input(self, ending: str, scene: Scene) -> str | None:
        path = self._path(ending)
        if ending.endswith(".cpp"):
            text = scene.files.text(path, _LARGEST_FILE)
            if getattr(scene.files.status(path), "size", None) == 0:
                return damage.EMPTY
            return damage.CUT_SHORT if text and not text.rstrip(" ").endswith(("\n", "}")) else None
        return damage.of_elf(path, scene.files) if ending.endswith(".o") else None

    @property
    def source(self) -> str:
        return os.path.splitext(self.binaries[0])[0] + ".cpp"

    def _is_probe(self, scene: Scene) -> bool:
        """Inductor builds one of these for each set of vector instructions, to see if it loads."""
        return _PROBE_MARK in scene.files.text(self.source)

    def findings(self, scene: Scene, binary: str | None = None) -> Iterator[Finding]:
        yield from super().findings(scene, binary)
        bad = scene.files.read(binary) if binary else None
        # From torch 2.14 a marker says that it once loaded, and it is not tried again.
        is_tried = not any(ending.endswith(".load_ok") for ending in self._endings)
        if binary and isinstance(bad, BadBinary) and is_tried and self._is_probe(scene):
            finding = self.damage_finding(Damage(binary, bad.detail), scene, is_listed=True)
            message = "Inductor's test of vector instructions is damaged, so it builds slower code"
            if not self.is_being_built():
                yield replace(finding, message=message, severity="warning")

    def excuse(self, binary: str, errors: Sequence[Finding], scene: Scene) -> Excuse | None:
        if self._is_probe(scene):
            return Excuse("unused", "Inductor loads it only in a child process, as a test")
        if other := _other_owner(binary, errors, scene):
            return Excuse("foreign", f"it was built for {other}")
        return super().excuse(binary, errors, scene)

    def mending(self, causes: Sequence[Finding], scene: Scene, options: Options) -> Mending:
        from abicheck.kinds.caches.inductor import rebuild

        damaged = [os.path.basename(item.path) for item in self.damage]
        if not self.binaries:
            return Mending("clear", damaged)
        library = os.path.basename(self.binaries[0])
        inputs = [self.name + e for e in self._endings if self._damage_of_input(e, scene)]
        is_too_new = any(cause.family == "cxx-runtime" for cause in causes)
        comes_back = is_too_new or rebuild.would_be_too_new(scene, options)
        if comes_back and not inputs and not self._is_probe(scene):
            return Mending("recompile", library=library)
        objects = [self.name + e for e in self._endings if e.endswith(".o")]
        return Mending("clear", list(dict.fromkeys([library, *damaged, *inputs, *objects])))

    def build(self, work: str, scene: Scene, options: Options) -> tuple[str, ...] | None:
        from abicheck.kinds.caches.inductor import rebuild

        return rebuild.run(self.binaries[0], self.source, work, scene, options)


def _damage_of_module(path: str, key: str, scene: Scene) -> str | None:
    """Generated code ends with a line break. Its key is most often the hash of its text alone."""
    if getattr(scene.files.status(path), "size", None) == 0:
        return damage.EMPTY
    text = scene.files.text(path, _LARGEST_FILE)
    if not text or text.rstrip(" ").endswith("\n"):
        return None
    data = text.strip().replace("\r\n", "\n").encode("utf-8", "surrogateescape")
    hashed = base64.b32encode(hashlib.sha256(data).digest()).decode().lower()
    return None if hashed.startswith(key[1:]) else damage.CUT_SHORT


def _ignores_garbled_timings(scene: Scene) -> bool:
    root = scene.runtime.torch.root if scene.runtime.torch else ""
    return "JSONDecodeError" in scene.files.text(os.path.join(root, "_inductor", "remote_cache.py"))


def _other_owner(library: str, errors: Sequence[Finding], scene: Scene) -> str | None:
    """Environments share the default cache. The key holds each one's paths and compiler."""
    torch, text = scene.runtime.torch, scene.files.text(library, _LARGEST_FILE)
    named = re.search(_TORCH_HEADERS, text) if "include" in text else None
    if named and torch and not scene.files.same_file(named[1], torch.root):
        return f"the torch in {named[1]}"
    if any(error.family == "cxx-runtime" for error in errors):
        from abicheck.kinds.caches.inductor import rebuild

        if rebuild.has_moved_to_another_compiler(library, scene):
            return "another CXX"
    elif not (named or is_damaged(errors)) and torch and torch.installed_at:
        # What was built after this torch came, and lacks some of its symbols, was not built by it.
        families = {error.family for error in errors}
        is_newer = (scene.files.modified(library) or 0) > torch.installed_at
        if is_newer and families & {"torch-abi", "cxx11-abi", "python-abi"}:
            return "another environment"
    return None
