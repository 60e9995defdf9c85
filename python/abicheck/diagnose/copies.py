"""Where on this machine a library lies that the loader does not look at."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import chain

from abicheck.binary.model import Binary
from abicheck.diagnose.case import Case
from abicheck.diagnose.platform_diagnosis import diagnosis_of


def copies_of(name: str, case: Case) -> Iterator[str]:
    """Yield loadable files of this name, nearest first. A disk is too large to search whole."""
    seen = set()
    beside = os.path.join(os.path.dirname(case.target.path), name)
    for path in chain(
        [beside], diagnosis_of(case.scene).likely_copies(name, case, _packaged(name, case))
    ):
        if is_loadable(path, case) and (binary := case.scene.files.read(path)) not in seen:
            seen.add(binary)
            yield os.path.normpath(path)


def is_loadable(path: str, case: Case) -> bool:
    binary = case.scene.files.read(path)
    wanted = (case.scene.platform.binary_format, case.runtime.platform.machine)
    return isinstance(binary, Binary) and (binary.format, binary.machine) == wanted


def _packaged(name: str, case: Case) -> Iterator[str]:
    yield from case.target.package.named(name) if case.target.package else ()
    yield from case.scene.installed.named(name)
