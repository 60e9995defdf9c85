"""The findings about glibc and GCC's libraries, which a scan and a log both come to."""

import os
import re
from collections.abc import Sequence

from abicheck.binary.model import Import
from abicheck.findings import Evidence, Finding
from abicheck.findings.actions import Install, Remedy, Way
from abicheck.knowledge import gcc
from abicheck.knowledge.symbols import library_stem, origin_of
from abicheck.system.paths import is_within
from abicheck.system.text import listed, numbers

GLIBC = "GLIBC_"
RELINK = "relink it for this runtime (deleting the cache would rebuild the same file)"
WITH_THE_DRIVER = "run it on a machine with the driver; give a container `--gpus all`"
_CONDA_PACKAGES = {
    "libstdc++": "libstdcxx-ng",
    "libgcc_s": "libgcc-ng",
    "libgfortran": "libgfortran5",
}


def is_glibcs(symbol: Import) -> bool:
    name, version, _ = symbol
    return version.startswith(GLIBC) if version else origin_of(name) == "glibc"


def glibc_too_old(
    versions: list[str], symbols: tuple[str, ...], ours: str | None, way: Way
) -> Finding:
    needed = gcc.newest(versions, GLIBC) or next(iter(versions), "another glibc")
    return Finding(
        "glibc/version-too-old" if versions else "glibc/missing-symbol",
        f"needs {needed}, but this system has {f'glibc {ours}' if ours else 'an older one'}",
        evidence=(Evidence("note", "glibc cannot safely be upgraded by itself"),),
        library="libc.so.6",
        symbols=symbols,
        advice=(way,),
    )


def cxx_too_old(
    library: str, versions: Sequence[str], symbols: tuple[str, ...], has: Sequence[int], *ways: Way
) -> Finding:
    """Report a library of GCC's as too old. `has` are the releases that it may be from."""
    stem, release = library_stem(library), _first_release_with_all((*versions, *symbols))
    needed = listed(versions) if versions else f"a newer {stem}"
    needed += f" (GCC {release})" if release else ""
    return Finding(
        "cxx-runtime/version-too-old" if versions else "cxx-runtime/missing-symbol",
        f"needs {needed}, but the {stem} that loads here is {gcc_of(has)}",
        library=library,
        symbols=symbols,
        advice=ways,
    )


def gcc_of(releases: Sequence[int]) -> str:
    return f"GCC {' or '.join(map(str, releases))}'s" if releases else "older"


def _first_release_with_all(names: Sequence[str]) -> str | None:
    return max(filter(None, map(gcc.first_release_with, names)), key=numbers, default=None)


def conda_update(
    prefix: str | None,
    loaded: str,
    stem: str,
    needed: Sequence[str],
    has: Sequence[int],
    records: Sequence[str] = (),
) -> Remedy | None:
    """Return the way to update the library at the path `loaded`, if it is conda's own in `prefix`.

    `records` are the names of the files in that environment's conda-meta folder.
    """
    if not prefix or not is_within(os.path.normpath(loaded), prefix):
        return None
    name, release = _CONDA_PACKAGES.get(stem, stem), _first_release_with_all(needed)
    floor = f">={release}" if release else f">{max(has)}.99" if has else ""
    steps = [Install((name + floor,), "conda", "conda-forge", prefix=prefix)]
    # The library has moved to a package without "-ng". Where both are installed, updating the
    # old one removes the link that they share, and only a reinstall brings it back.
    successor = name.removesuffix("-ng")
    if successor != name and any(re.match(rf"{successor}-\d", record) for record in records):
        steps.append(steps[0]._replace(requirements=(successor,), again=True, restores=True))
    return Remedy(f"update this environment's {stem}", tuple(steps))
