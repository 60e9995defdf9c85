"""wrong-platform: another architecture, system or C library; damaged, or not a binary."""

import os
from collections.abc import Iterator

from abicheck.binary.walk import is_binary_name
from abicheck.diagnose import remedies
from abicheck.diagnose.case import Case
from abicheck.findings import Finding
from abicheck.findings.actions import Remedy
from abicheck.loader.process import MissingLibrary, MissingSymbol, Rejected

_CODES = {
    "absent": "wrong-platform/broken-link",
    "empty": "wrong-platform/truncated",
    "truncated": "wrong-platform/truncated",
    "corrupt": "wrong-platform/corrupt",
    "too-large": "wrong-platform/corrupt",
    "special-file": "wrong-platform/not-a-binary",
    "linker-script": "wrong-platform/not-a-binary",
    "lfs-pointer": "wrong-platform/not-a-binary",
    "text": "wrong-platform/not-a-binary",
    "not-a-binary": "wrong-platform/not-a-binary",
    "not-a-library": "wrong-platform/not-a-library",
    "mach-o": "wrong-platform/other-system",
    "pe": "wrong-platform/other-system",
    "other-system": "wrong-platform/other-system",
    "other-machine": "wrong-platform/other-architecture",
    "page-size": "wrong-platform/page-size",
}
_NO_FILE = ("absent", "special-file")
_MUSL_NAMES = ("libc.musl-", "ld-musl-")


def diagnose(case: Case) -> Iterator[Finding]:
    for problem in case.claim(Rejected, lambda p: p.reason in _CODES):
        is_itself = problem.path == case.target.path
        subject = "the file" if is_itself else f"it needs {problem.path}, which"
        way = remedies.fresh_copy(case, problem.path)
        if problem.reason == "lfs-pointer":
            way = Remedy("fetch the real file with `git lfs pull` in its repository")
        elif problem.reason in _NO_FILE and is_itself and _is_loose(case):
            way = Remedy("remove it, or put the library in its place")
        yield Finding(
            _CODES[problem.reason],
            f"{subject} {problem.detail}",
            evidence=tuple(case.needed_by([problem])),
            library=None if is_itself else os.path.basename(problem.path),
            advice=(way,),
        )
    if musl := case.claim(MissingLibrary, lambda p: p.name.startswith(_MUSL_NAMES)):
        case.claim(MissingSymbol)
        message = "built for musl (Alpine Linux), but this Python uses glibc"
        advice = (remedies.fresh_copy(case),)
        yield Finding("wrong-platform/other-libc", message, library=musl[0].name, advice=advice)


def _is_loose(case: Case) -> bool:
    """Return whether it is a library that no installer or cache could bring back."""
    target = case.target
    return not (target.entry or target.distribution) and is_binary_name(target.path)


def unreadable(path: str, detail: str) -> Finding:
    message = f"not checked: it {detail}"
    return Finding("wrong-platform/unreadable", message, "warning", path=path)


def unsupported(why: str) -> Finding:
    return Finding("wrong-platform/not-modelled", f"cannot be judged: {why}", "note")
