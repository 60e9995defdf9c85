"""Remembering which libraries were found sound, so that a healthy job starts no child process.

A note is a small file in abicheck's cache, named after a library's path and this runtime. It
holds the library's size and times. A note that is wrong can only put the check off until the
load has failed, and a note that is lost costs one more check.
"""

from __future__ import annotations

import contextlib
import functools
import glob
import hashlib
import os
import sys
import time

from .child import loaded_cxx_runtime
from .errors import mode
from .variables import JOB, cache_folder

_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD")
_KEEP_SECONDS = 30 * 86400

# This process's own notes, which are all it has where it may not, or cannot, write any.
_in_memory: dict[str, str] = {}


def file_identity(path: str) -> str | None:
    """Return a text that changes whenever the file does, or None if there is no such file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def is_known_sound(path: str, *, as_installed: bool = False) -> bool:
    """Return whether a note clears this file, or with `as_installed`, lets its package lose it."""
    now, subject = file_identity(path), path + "\0" * as_installed
    return now is not None and now in (_in_memory.get(subject), _read(_note_of(subject)))


def is_first_in_job(message: str, *, among_ranks: bool = False) -> bool:
    """Return whether no other process of this job, or no other rank of one launch, has said this.

    Where no note can be written, each one is the first.
    """
    job = _launcher() if among_ranks else os.environ.get(JOB) or _launcher()
    if job is None or mode() != "repair":
        return True
    note = _note_of(f"{job}\0{message}")
    try:
        os.makedirs(os.path.dirname(note), mode=0o700, exist_ok=True)
        os.close(os.open(note, os.O_CREAT | os.O_EXCL))
    except OSError as error:
        return not isinstance(error, FileExistsError)
    return True


def _launcher() -> str | None:
    """Name the process that started this machine's ranks, by its number and when it began."""
    status = _read(f"/proc/{os.getppid()}/stat").rpartition(") ")[2].split()
    if "LOCAL_RANK" not in os.environ or not status:
        return None
    return f"{_read('/proc/sys/kernel/random/boot_id')} {os.getppid()} {status[19]}"


def remember_as_sound(path: str, checked_identity: str, *, as_installed: bool = False) -> None:
    subject = path + "\0" * as_installed
    _in_memory[subject] = checked_identity
    if mode() != "repair":
        return
    note = _note_of(subject)
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(note), mode=0o700, exist_ok=True)
        with open(note, "w", encoding="ascii") as file:
            file.write(checked_identity)
        if note.endswith("00"):  # One write in 256 clears out the old notes.
            _remove_old_notes(os.path.dirname(note))


def _remove_old_notes(folder: str) -> None:
    with os.scandir(folder) as notes:
        for note in notes:
            if time.time() - note.stat().st_mtime > _KEEP_SECONDS:
                os.unlink(note.path)


def _note_of(path: str) -> str:
    name = hashlib.sha256(ascii([path, _runtime()]).encode()).hexdigest()[:32]
    return cache_folder("sound", name)


@functools.lru_cache(maxsize=None)
def _runtime() -> list[object]:
    """Return what a verdict depends on. Machines that are alike give the same, and share notes."""
    torch_core = getattr(sys.modules.get("torch._C"), "__file__", "")
    files = [__file__, sys.executable, torch_core, *loaded_cxx_runtime()]
    return [
        [(path, (file_identity(path) or "").split()[:2]) for path in files],
        [os.environ.get(name) for name in _VARIABLES],
        _hardware(),
    ]


def _hardware() -> list[object]:
    if sys.platform != "linux":
        return [os.environ.get("COMPUTERNAME")]
    cpu = _read("/proc/cpuinfo").splitlines()
    gpus = sorted(set(map(_read, glob.glob("/sys/bus/pci/drivers/nvidia/*/device"))))
    return [
        [line for line in cpu if line.startswith(("flags", "Features"))][:1],
        gpus,
        os.environ.get("CUDA_VISIBLE_DEVICES") if len(gpus) != 1 else None,
        _read("/proc/driver/nvidia/version"),
    ]


def _read(path: str) -> str:
    """Return the start of a file, which is enough for /proc/cpuinfo's first processor."""
    try:
        with open(path, encoding="ascii", errors="replace") as file:
            return file.read(4096)
    except OSError:
        return ""
