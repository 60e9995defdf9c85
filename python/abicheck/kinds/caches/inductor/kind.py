"""Inductor's entries. Each is the files that share one key: sources, and what was built from them.

The pickles in `fxgraph/` and `aotautograd/` are never opened. Inductor passes over a damaged one,
and holds in each the source from which it makes a missing file here again.
"""

import base64
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from abicheck.binary.model import BadBinary
from abicheck.binary.sections import compilers
from abicheck.binary.walk import Found
from abicheck.diagnose.building import tools
from abicheck.diagnose.caches import CacheEntry, CacheKind, Excuse
from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding
from abicheck.kinds.caches.shared import damage
from abicheck.kinds.caches.shared.entry import Damage, OwnedEntry, is_damaged
from abicheck.kinds.caches.shared.faults import unwritable
from abicheck.machine.runtime import Runtime
from abicheck.system.text import numbers

VARIABLE = "TORCHINDUCTOR_CACHE_DIR"
_TIMINGS = ".best_config"
_KEY_LENGTH = 52
_DIGITS = frozenset("abcdefghijklmnopqrstuvwxyz234567")
_LIBRARIES = (".main.so", ".so", ".main.pyd", ".pyd")
_LARGEST_FILE = 256 << 20
_PROBE_MARK = "__avx_chk_kernel"
# Inductor compiles with line tables, which name the folder of each header.
_TORCH_HEADERS = r"\0([^\0]{1,4096}?[/\\]torch)[/\\]include[/\\\0]"


class Inductor(CacheKind):
    title = "Inductor"

    def roots(self, runtime: Runtime) -> list[str]:
        name = "torchinductor_" + re.sub(r'[\\/:*?"<>|]', "_", runtime.account.name)
        usual = os.path.join(runtime.account.temporary, name)
        return [os.path.abspath(runtime.environment.get(VARIABLE) or usual)]

    def entries(self, roots: Iterable[str], found: Found, scene: Scene) -> Iterator[CacheEntry]:
        """Yield each key in the folders that are named after two of a key's base-32 digits."""
        for folder in dict.fromkeys([*found.folders, *found.binary_folders]):
            is_named_so = folder[-3:-2] == os.sep and _DIGITS.issuperset(folder[-2:])
            for key, endings in _keys_in(folder, scene).items() if is_named_so else ():
                yield Entry(folder, key, endings, scene)

    def findings(self, entries: Sequence[CacheEntry], scene: Scene) -> Iterator[Finding]:
        for root in dict.fromkeys(os.path.dirname(entry.folder) for entry in entries):
            if root in self.roots(scene.runtime):
                why = "Inductor writes to it even to load a kernel"
                yield from unwritable([root, os.path.join(root, "locks")], why, VARIABLE, scene)

    def is_tuned_to_a_cpu(self, binary: str, scene: Scene) -> bool:
        return True


def _keys_in(folder: str, scene: Scene) -> dict[str, list[str]]:
    """Return the endings of each key's files."""
    endings: dict[str, list[str]] = {}
    start = "c" + os.path.basename(folder)
    for name in scene.files.names_in(folder):
        key, dot, ending = name.partition(".")
        is_key = len(key) == _KEY_LENGTH and key.startswith(start)
        if dot and (is_key or (dot + ending == _TIMINGS and len(key) >= _KEY_LENGTH)):
            endings.setdefault(key, []).append(dot + ending)
    return endings


class Entry(OwnedEntry):
    kind, owner, variable = "inductor", "Inductor", VARIABLE
    is_whole_without_binaries = True

    def __init__(self, folder: str, key: str, endings: Sequence[str], scene: Scene) -> None:
        self.folder, self.name, self._endings = folder, key, endings
        self.lock = os.path.join(self.root, "locks", f"{key}.lock")
        self.binaries = tuple(self._path(ending) for ending in endings if ending in _LIBRARIES)
        if scene.runtime.torch is None:
            self.foreign = "an environment with torch"
        for ending in endings:
            self.note_damage(self._path(ending), self._damage_of(ending, scene))

    def holds(self, name: str) -> bool:
        return name.startswith(self.name)

    def _path(self, ending: str) -> str:
        return os.path.join(self.folder, self.name + ending)

    def _damage_of(self, ending: str, scene: Scene) -> str | None:
        """Return what is wrong with one of its files. Inductor never replaces a damaged one."""
        path = self._path(ending)
        if ending == _TIMINGS:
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
            if scene.files.is_empty(path):
                return damage.EMPTY
            return damage.CUT_SHORT if text and not text.rstrip(" ").endswith(("\n", "}")) else None
        return damage.of_elf(path, scene.files) if ending.endswith(".o") else None

    @property
    def source(self) -> str:
        return os.path.splitext(self.binaries[0])[0] + ".cpp"

    def is_probe(self, scene: Scene) -> bool:
        """Tell whether Inductor built it only to see if a set of vector instructions loads."""
        return _PROBE_MARK in scene.files.text(self.source)

    def findings(self, scene: Scene, binary: str | None = None) -> Iterator[Finding]:
        yield from super().findings(scene, binary)
        bad = scene.files.read(binary) if binary else None
        # From torch 2.14 a marker says that it once loaded, and it is not tried again.
        is_tried = not any(ending.endswith(".load_ok") for ending in self._endings)
        if binary and isinstance(bad, BadBinary) and is_tried and self.is_probe(scene):
            finding = self.damage_finding(Damage(binary, bad.detail), scene, is_listed=True)
            message = "Inductor's test of vector instructions is damaged, so it builds slower code"
            if not self.is_being_built():
                yield replace(finding, message=message, severity="warning")

    def excuse(self, binary: str, errors: Sequence[Finding], scene: Scene) -> Excuse | None:
        if self.is_probe(scene):
            return Excuse("unused", "Inductor loads it only in a child process, as a test")
        if other := _other_owner(binary, errors, scene):
            return Excuse("foreign", f"it was built for {other}")
        return super().excuse(binary, errors, scene)

    def damaged_inputs(self, scene: Scene) -> list[str]:
        return [self.name + e for e in self._endings if self._damage_of_input(e, scene)]

    def to_set_aside(self, scene: Scene) -> list[str]:
        damaged = super().to_set_aside(scene)
        if not self.binaries:
            return damaged
        objects = [self.name + e for e in self._endings if e.endswith(".o")]
        library = os.path.basename(self.binaries[0])
        return list(dict.fromkeys([library, *damaged, *self.damaged_inputs(scene), *objects]))


def _damage_of_module(path: str, key: str, scene: Scene) -> str | None:
    """Check that generated code ends with a line break, or else that it hashes to its key."""
    if scene.files.is_empty(path):
        return damage.EMPTY
    text = scene.files.text(path, _LARGEST_FILE)
    if not text or text.rstrip(" ").endswith("\n"):
        return None
    import hashlib  # It loads OpenSSL, which a healthy scan has no use for.

    data = text.strip().replace("\r\n", "\n").encode("utf-8", "surrogateescape")
    hashed = base64.b32encode(hashlib.sha256(data).digest()).decode().lower()
    return None if hashed.startswith(key[1:]) else damage.CUT_SHORT


def _ignores_garbled_timings(scene: Scene) -> bool:
    root = scene.runtime.torch.root if scene.runtime.torch else ""
    return "JSONDecodeError" in scene.files.text(os.path.join(root, "_inductor", "remote_cache.py"))


def _other_owner(library: str, errors: Sequence[Finding], scene: Scene) -> str | None:
    """Return which other environment built it. They share a cache, each with keys of its own."""
    torch, text = scene.runtime.torch, scene.files.text(library, _LARGEST_FILE)
    named = re.search(_TORCH_HEADERS, text) if "include" in text else None
    if named and torch and not scene.files.same_file(named[1], torch.root):
        return f"the torch in {named[1]}"
    if any(error.family == "cxx-runtime" for error in errors):
        if _has_moved_to_another_compiler(library, scene):
            return "another CXX"
    elif not (named or is_damaged(errors)) and torch and torch.installed_at:
        # What was built after this torch came, and lacks some of its symbols, was not built by it.
        families = {error.family for error in errors}
        is_newer = (scene.files.modified(library) or 0) > torch.installed_at
        if is_newer and families & {"torch-abi", "cxx11-abi", "python-abi"}:
            return "another environment"
    return None


def _has_moved_to_another_compiler(library: str, scene: Scene) -> bool:
    """Tell whether CXX names another compiler. An unset one says nothing of a job's script."""
    chosen = scene.runtime.environment.get("CXX") if scene.runner else None
    compiler = tools.describe_compiler([chosen], scene.runtime) if chosen else None
    stamped = compilers(library) if compiler else ()
    # The start-up files leave the name of an older compiler beside the real one's.
    stamps = (re.search(r"(?:\) |version )(\d[\d.]{0,20})", stamp) for stamp in stamped)
    built_by = max((numbers(stamp[1]) for stamp in stamps if stamp), default=None)
    return compiler is not None and built_by not in (None, numbers(compiler.version))
