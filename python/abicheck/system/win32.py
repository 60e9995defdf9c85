"""The few questions that only the Windows API answers. Imported only there."""

import ctypes
import os
import sys
from ctypes import wintypes

assert sys.platform == "win32"

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateToolhelp32Snapshot.restype = wintypes.HANDLE
_kernel.CreateFileW.restype = wintypes.HANDLE
_SNAPSHOT_OF_PROCESSES = 2
_LOCAL_DRIVES = (2, 3, 6)  # removable, fixed, RAM disk
_GENERIC_READ, _SHARE_DELETE, _OPEN_EXISTING, _SHARING_VIOLATION = 0x80000000, 4, 3, 32


class _Process(ctypes.Structure):
    """PROCESSENTRY32W."""

    _fields_ = (
        ("size", wintypes.DWORD),
        ("usage", wintypes.DWORD),
        ("id", wintypes.DWORD),
        ("heap", ctypes.c_size_t),
        ("module", wintypes.DWORD),
        ("threads", wintypes.DWORD),
        ("parent", wintypes.DWORD),
        ("priority", wintypes.LONG),
        ("flags", wintypes.DWORD),
        ("file", wintypes.WCHAR * wintypes.MAX_PATH),
    )


def ancestor_programs() -> list[str]:
    """Name our parent, its parent and so on, in lower case and without ".exe"."""
    snapshot = wintypes.HANDLE(_kernel.CreateToolhelp32Snapshot(_SNAPSHOT_OF_PROCESSES, 0))
    entry, processes = _Process(size=ctypes.sizeof(_Process)), {}
    more = _kernel.Process32FirstW(snapshot, ctypes.byref(entry))
    while more:
        processes[entry.id] = (entry.parent, entry.file.lower().removesuffix(".exe"))
        more = _kernel.Process32NextW(snapshot, ctypes.byref(entry))
    _kernel.CloseHandle(snapshot)
    names, current = [], os.getpid()
    while current in processes:  # popped, since a reused id can close a circle
        current, name = processes.pop(current)
        names.append(name)
    return names[1:]


def is_on_local_drive(path: str) -> bool:
    drive = os.path.splitdrive(os.path.realpath(path))[0]
    return _kernel.GetDriveTypeW(drive + "\\") in _LOCAL_DRIVES


def is_open(path: str) -> bool | None:
    """Return whether any process has it open, or None. Its owner may delete it while we look."""
    access = wintypes.DWORD(_GENERIC_READ)
    handle = _kernel.CreateFileW(path, access, _SHARE_DELETE, None, _OPEN_EXISTING, 0, None)
    if handle == wintypes.HANDLE(-1).value:
        return True if ctypes.get_last_error() == _SHARING_VIOLATION else None
    _kernel.CloseHandle(wintypes.HANDLE(handle))
    return False
