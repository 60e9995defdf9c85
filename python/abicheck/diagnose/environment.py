"""Findings about what could not be looked at, and about copies that hide each other."""

from __future__ import annotations

import os

from abicheck.findings import Evidence, Finding
from abicheck.findings.actions import SetVariable, one_way
from abicheck.machine.runtime import Runtime
from abicheck.packages.installed import Copies


def two_copies(copies: Copies, runtime: Runtime) -> Finding:
    name = os.path.basename(copies.winner)
    from_user_site = os.path.dirname(copies.winner) == runtime.python.user_site
    ignoring = one_way("make Python ignore ~/.local", SetVariable("PYTHONNOUSERSITE", "1"))
    return Finding(
        "packaging/shadowed-copy",
        f"there are two copies of {name}; the one in {os.path.dirname(copies.winner)} wins",
        "warning" if from_user_site else "note",
        (Evidence("imported", copies.winner), Evidence("hidden", copies.loser)),
        advice=ignoring if from_user_site else (),
        path=copies.winner,
    )


def unreadable(path: str, detail: str) -> Finding:
    message = f"not checked: it {detail}"
    return Finding("wrong-platform/unreadable", message, "warning", path=path)


def unsupported(why: str) -> Finding:
    return Finding("wrong-platform/not-modelled", f"cannot be judged: {why}", "note")
