"""Binaries that a package keeps for particular GPUs, and leaves alone on the others."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from abicheck.packages import variants
from abicheck.packages.imports import imports_of
from abicheck.packages.installed import Package

if TYPE_CHECKING:
    from abicheck.diagnose.scene import Scene

_NAMES_A_CHIP = r"(?:^|[-_./])(sm_?\d{2,3}[af]?|\d{2,3}[af]|ampere|hopper|blackwell)(?=[-_./]|$)"


def why_unused(
    path: str, package: Package, scene: Scene, runs: Callable[[str], bool]
) -> str | None:
    """For a binary with no code for this GPU. `runs` says whether another has."""
    if not package.is_python or scene.loading.users_of(path, package):
        return None
    others = [p for p in package.binaries if p != path and scene.gpu_code(p).containers]
    if chip := re.search(_NAMES_A_CHIP, os.path.relpath(path, package.folder)):
        family = variants.families(package.binaries, package.folder, by_number=True).get(path, ())
        siblings = [other for other in others if other in family]
        if not siblings or any(map(runs, siblings)):
            return f"it is the module for another GPU ({chip[1]})"
        # Where none of them runs, one stands for them all.
        return None if path == max(family) else "it is one of several modules for other GPUs"
    code = scene.gpu_code(path)
    forms = [form for container in code.containers for form in container]
    is_narrow = len({form.number // 10 for form in forms if form.kind == "sm"}) == 1
    is_narrow |= all(form.suffix for form in forms)  # Such code runs on one chip or family only.
    # Built with one list of architectures, its siblings would all be as narrow.
    by_design = is_narrow and any(scene.gpu_code(other).names != code.names for other in others)
    if by_design and not imports_of(package).always_loads(path):
        return "it is an optional part for one family of GPUs"
    return None
