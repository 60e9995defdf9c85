"""Recognises a folder that is another system's root, such as an unpacked image or a chroot."""

import glob
import os

from abicheck.system.paths import ancestors

TOP_FOLDERS = ("etc", "usr", "opt")  # A root has one of these, which is quick to rule out.
_MARKS = (
    "etc/os-release",
    "etc/ld.so.cache",
    "usr/lib/os-release",
    ".singularity.d",
    *(
        f"{folder}/{name}"
        for folder in ("lib", "lib64", "usr/lib", "usr/lib64")
        for name in ("ld-linux*", "ld-musl-*", "libc.so.6", "*-linux-gnu*/libc.so.6")
    ),
)


def is_in_a_package(folder: str) -> bool:
    return f"{os.sep}site-packages" in folder


def is_other_system(folder: str) -> bool:
    if is_in_a_package(folder):  # A package may bring a C library of its own.
        return False
    if not any(os.path.isdir(os.path.join(folder, name)) for name in TOP_FOLDERS):
        return False
    if os.path.dirname(real := os.path.realpath(folder)) == real or real == "/usr":
        return False
    return any(glob.glob(mark, root_dir=folder) for mark in _MARKS)


def other_system_around(path: str) -> str | None:
    """Return the root that an absolute path lies in, or leads into through links."""
    forms = dict.fromkeys([path, os.path.realpath(path)])
    folders = dict.fromkeys(folder for form in forms for folder in (form, *ancestors(form)))
    return next(filter(is_other_system, folders), None)
