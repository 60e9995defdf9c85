"""What a Linux wheel may expect of the system.

Source: manylinux-policy.json of auditwheel 6.8. Where x86-64 and AArch64 differ, the more lenient
rule is used.
"""

import re

from abicheck.system.text import numbers

Glibc = tuple[int, ...]

_ALIASES = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
_PREFIXES = ("GLIBCXX", "CXXABI", "GCC")
_NEWEST_ALLOWED = {  # by the last glibc that each row holds for
    (2, 5): ("3.4.8", "1.3.1", "4.2.0"),
    (2, 12): ("3.4.13", "1.3.3", "4.3.0"),
    (2, 17): ("3.4.19", "1.3.7", "4.8.0"),
    (2, 24): ("3.4.22", "1.3.10", "4.8.0"),
    (2, 28): ("3.4.24", "1.3.11", "7.0.0"),
    (2, 31): ("3.4.28", "1.3.12", "7.0.0"),
    (2, 34): ("3.4.29", "1.3.13", "11.0.0"),
    (2, 38): ("3.4.30", "1.3.13", "12.0.0"),
    (2, 41): ("3.4.33", "1.3.15", "14.0.0"),
}
_SAME_AS = {"GLIBC_ABI_DT_RELR": "GLIBC_2.36"}
_ALSO_ALLOWED: dict[tuple[str, Glibc], str] = {("aarch64", (2, 17)): "GLIBC_2.18"}
_LIBRARIES = """
    libGL.so.1 libICE.so.6 libSM.so.6 libX11.so.6 libXext.so.6 libXrender.so.1 libanl.so.1
    libatomic.so.1 libc.so.6 libdl.so.2 libexpat.so.1 libgcc_s.so.1 libglib-2.0.so.0
    libgobject-2.0.so.0 libgthread-2.0.so.0 libm.so.6 libmvec.so.1 libnsl.so.1 libpthread.so.0
    libresolv.so.2 librt.so.1 libstdc++.so.6 libutil.so.1 libz.so.1
"""
LIBRARIES = frozenset(_LIBRARIES.split())
# The policy does not promise these, but the package managers of current distributions link them.
ON_NEARLY_EVERY_SYSTEM = frozenset({"liblzma.so.5", "libzstd.so.1"})


def is_allowed(library: str) -> bool:
    return library in LIBRARIES or bool(
        re.match(r"ld-(linux|musl)|ld64\.|libc\.(musl|so$)", library)
    )


def glibc_of(platform: str) -> Glibc | None:
    """Return the glibc version of a platform tag, or None if it is not a manylinux tag."""
    found = re.match(r"manylinux_(\d{1,3})_(\d{1,3})_", platform)
    return (int(found[1]), int(found[2])) if found else _ALIASES.get(platform.partition("_")[0])


def tags_for(minor: int, machine: str) -> list[str]:
    """Return the manylinux tags that glibc 2.`minor` satisfies, newest first."""
    tags = []
    for each in range(minor, (5 if machine in ("x86_64", "i686") else 17) - 1, -1):
        tags += [f"manylinux_2_{each}", *(n for n, glibc in _ALIASES.items() if glibc[1] == each)]
    return tags


def exceeds(version: str, glibc: Glibc, machine: str) -> bool:
    """Return whether a symbol version, such as GLIBCXX_3.4.21, is too new for that manylinux."""
    prefix, _, number = _SAME_AS.get(version, version).partition("_")
    if prefix == "GLIBC":
        return numbers(number)[:2] > glibc and version != _ALSO_ALLOWED.get((machine, glibc))
    row = next((row for last, row in _NEWEST_ALLOWED.items() if glibc <= last), ())
    limit = dict(zip(_PREFIXES, row, strict=False)).get(prefix)
    return limit is not None and numbers(number) > numbers(limit)


def oldest_for(versions: list[str], machine: str) -> str | None:
    """Return the oldest of auditwheel's policies that allows all of these symbol versions."""
    for minor in (5, 12, 17, 24, 27, 28, 31, *range(34, 60)):
        if not any(exceeds(version, (2, minor), machine) for version in versions):
            return f"manylinux_2_{minor}"
    return None
