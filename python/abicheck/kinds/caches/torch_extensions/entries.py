"""The entries of torch's cache, and what state each is in."""

from __future__ import annotations

import os
import re
import stat
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from abicheck.binary.walk import is_binary_name
from abicheck.diagnose import remedies
from abicheck.diagnose.caches import BuildFacts, CacheEntry, Excuse
from abicheck.diagnose.scene import Scene
from abicheck.findings import Finding, Fix, Report
from abicheck.findings.actions import Rebuild, SetAside, step
from abicheck.kinds.caches.shared.build_file import FILE_NAME, BuildFile, read_build_file
from abicheck.kinds.caches.torch_extensions import faults
from abicheck.kinds.caches.torch_extensions.kind import TAG, holds_entries, is_chosen_root
from abicheck.knowledge.cpu import NATIVE
from abicheck.knowledge.cuda_libraries import build_label
from abicheck.machine.runtime import Runtime
from abicheck.system import shell
from abicheck.system.folders import is_own
from abicheck.system.holders import Holder, holder_of
from abicheck.system.text import minor_release, numbers

if TYPE_CHECKING:
    from abicheck.repair.caches.options import Options, Outcome

LOCK_NAME = "lock"
_VERSION = r"(_v\d+)+(?=\.\w+$)"
_LONGEST_NAME = 255
# What an entry holds, besides libraries, before its build.ninja is whole or once that is gone.
_TORCHS_FILES = (LOCK_NAME, FILE_NAME, "main.cpp", "cuda.cu", "hip.hip", "sycl.sycl")
# From this release torch takes an advisory lock, which a leftover file does not block.
_ADVISORY_LOCKS_FROM = (2, 14)


class Lock(NamedTuple):
    path: str
    age: float  # seconds
    holder: Holder
    blocks: bool  # this runtime's torch waits for as long as the file exists
    is_advisory: bool  # made by torch 2.14 or later
    is_torchs: bool = True  # False if it only looks like torch's, and may be another program's


class Entry(CacheEntry):
    def __init__(
        self,
        folder: str,
        build: BuildFile | None,
        binaries: tuple[str, ...],
        lock: Lock | None,
        scene: Scene,
    ) -> None:
        self.folder, self.name = folder, os.path.basename(folder)
        self.build, self.binaries, self.lock = build, binaries, lock
        self.foreign = other_owner(folder, build, scene)
        self.writable = os.access(folder, os.W_OK | os.X_OK)
        link = build.link if build else None
        # This is the file that its build.ninja makes.
        self.output = os.path.join(folder, os.path.basename(link.output)) if link else None
        self.half_built = not scene.files.exists(self.output) if self.output else not binaries
        if build:
            self.facts = BuildFacts(
                self.output,
                build.python_version,
                build.words("cxx"),
                build.words("cflags", "post_cflags"),
                build.words("ldflags"),
                build.words("cuda_cflags") if "nvcc" in build.variables else None,
            )
        self.is_tuned_to_its_builder = NATIVE in self.facts.compile_flags

    def findings(self, scene: Scene, binary: str | None = None) -> Iterator[Finding]:
        yield from faults.stale(binary, self, scene) if binary else ()
        yield from faults.diagnose_entry(self, scene)

    def excuse(self, binary: str, errors: Sequence[Finding], scene: Scene) -> Excuse | None:
        codes = (finding.code for finding in faults.stale(binary, self, scene))
        if "jit-cache/compiled-again" in codes:
            return Excuse("unused", "torch builds it again before it loads it")
        return None

    def foreign_note(self, scene: Scene) -> Finding:
        note = super().foreign_note(scene)
        return replace(note, fix=faults.scan_with_its_owner(self, scene) or note.fix)

    def rebuild_fix(self, scene: Scene, summary: str) -> Fix:
        """`abicheck repair` can build only what a build.ninja describes."""
        if self.output:
            return remedies.repair(scene.runtime, Rebuild(self.folder), summary)
        if not self.binaries:
            return Fix("run the job again: torch writes a new build.ninja, and builds it")
        aside = (step(shell.command("mv", p, f"{p}.old"), SetAside(p)) for p in self.binaries)
        summary = "nothing says how it was built: move it aside, and torch builds it on next use"
        return Fix(summary, () if scene.runtime.is_windows else tuple(aside))

    def needs_repair(self, report: Report, scene: Scene, options: Options) -> bool:
        from abicheck.kinds.caches.torch_extensions import plan, torch_lock

        is_locked = torch_lock.may_free(self.lock, options.break_locks)
        return (
            is_locked or self.is_tuned_to_its_builder or bool(plan.plans_for(self, report, scene))
        )

    def repair(self, scene: Scene, options: Options) -> Outcome:
        from abicheck.kinds.caches.torch_extensions.entry_repair import EntryRepair

        return EntryRepair(self.folder, scene, options).run()


def read_entry(folder: str, scene: Scene) -> Entry | None:
    """Return the entry in `folder`, or None if it is an ordinary folder."""
    build = read_build_file(folder)
    if build and build.steps and not (build.is_torchs or build.torch_root):
        return None
    jit_built = build is not None and build.is_torchs and build.link is not None
    if not jit_built and not holds_entries(os.path.dirname(folder), scene):
        return None
    names = scene.files.names_in(folder)
    made = (name for name in names if is_binary_name(name) and _is_made_by(build, name))
    binaries = tuple(os.path.join(folder, name) for name in made)
    lock = read_lock(folder, scene.runtime)
    if lock and not (build and (build.is_torchs or build.torch_root)):
        lock = _lock_without_build(lock, names, scene)
    if build is None and not binaries and lock is None:
        return None
    return Entry(folder, build, binaries, lock, scene)


def _lock_without_build(lock: Lock, names: list[str], scene: Scene) -> Lock | None:
    """`lock` is a common name, and TORCH_EXTENSIONS_DIR may hold other programs' folders too."""
    parent = os.path.dirname(os.path.dirname(lock.path))
    if re.fullmatch(TAG, os.path.basename(parent)) and not is_chosen_root(parent, scene):
        return lock  # torch made that folder, for its entries alone
    has_torchs_mode = not lock.is_advisory or sys.platform == "win32"
    has_only_torchs_files = all(
        name in _TORCHS_FILES
        or name.startswith(".ninja_")
        or name.endswith((".o", ".obj"))
        or is_binary_name(name)
        or is_own(name)
        for name in names
    )
    return lock._replace(is_torchs=False) if has_torchs_mode and has_only_torchs_files else None


def _is_made_by(build: BuildFile | None, name: str) -> bool:
    """A `build_directory` may hold the user's own libraries beside NAME.so and NAME_v1.so."""
    if build is None or build.link is None:
        return True
    output = os.path.basename(build.link.output)
    if len(output) > _LONGEST_NAME:
        return False
    return re.sub(_VERSION, "", name) == re.sub(_VERSION, "", output)


def read_lock(folder: str, runtime: Runtime) -> Lock | None:
    """Read the lock of a folder that torch is known to build in. Otherwise use `read_entry`."""
    path = os.path.join(folder, LOCK_NAME)
    try:
        status = os.lstat(path)
    except OSError:
        return None
    if status.st_size or not stat.S_ISREG(status.st_mode):
        # torch's is an empty file, and TORCH_EXTENSIONS_DIR may be as public a place as /tmp.
        build = read_build_file(folder)
        if build is None or not build.is_torchs:
            return None
    blocks = runtime.torch is None or numbers(runtime.torch.version) < _ADVISORY_LOCKS_FROM
    is_advisory = not status.st_mode & stat.S_IXUSR
    return Lock(path, time.time() - status.st_mtime, holder_of(path), blocks, is_advisory)


def other_owner(folder: str, build: BuildFile | None, scene: Scene) -> str | None:
    """Return whose entry this is, if it is not this runtime's."""
    runtime = scene.runtime
    torch, python = runtime.torch, minor_release(runtime.python.version)
    parent = os.path.dirname(folder)
    tag = re.fullmatch(TAG, os.path.basename(parent))
    if tag and not is_chosen_root(parent, scene):
        if f"{tag[1]}.{tag[2]}" != python:
            return f"Python {tag[1]}.{tag[2]}"
        if torch and "torch" not in runtime.assumed and tag[3] not in _accelerator_tags(runtime):
            return f"a {tag[3]} build of torch"
    root = build.torch_root if build else None
    if root and not (torch and scene.files.same_file(root, torch.root)):
        return f"the torch in {root}"
    return None


def _accelerator_tags(runtime: Runtime) -> set[str]:
    torch = runtime.torch
    if torch and torch.hip:  # older releases tag ROCm builds as "cpu"
        return {"rocm" + torch.hip.replace(".", ""), "cpu"}
    return {build_label(torch.cuda if torch else None)}
