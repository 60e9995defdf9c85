"""Files of which a package picks one: per CUDA release, torch, Python, CPU or FFmpeg."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

from abicheck.packages.modules import dotted_variant
from abicheck.system.text import numbers

if TYPE_CHECKING:
    from abicheck.machine.runtime import Runtime

_MARKS = (
    r"(?:cuda|cu|rocm|hip|xpu|torch|pt|py|cp|cpython|sm)[-_]?\d+[a-z]?"
    r"|cuda|rocm|hip|xpu|hpu|npu|gpu|cpu|nocublaslt|musl|gnu|linux"
    r"|x86_64|x86|x64|amd64|i[36]86|aarch64|arm64|armv\d\w*|ppc64le|s390x|avx\d*|sse\d*"
)
_MARK = rf"(?:^|(?<=[-_./]))({_MARKS})(?=[-_./]|$)"


def marks_in(relative_path: str) -> list[str]:
    return re.findall(_MARK, relative_path.replace(os.sep, "/"))


def families(paths: Iterable[str], root: str, *, by_number: bool) -> dict[str, list[str]]:
    """For each path, those whose names differ from it only in marks, or only in numbers."""
    groups = defaultdict(list)
    for path in paths:
        folder, name = os.path.split(path)
        relative = _relative_prefix(folder, root) + name
        if not by_number and (variant := dotted_variant(path)):
            relative = relative.replace(f".{variant}.", ".")
        plain = re.sub(r"\d+" if by_number else _MARK, "", relative)
        groups[re.sub(r"[-_./]+", " ", plain).strip()].append(path)
    return {path: group for group in groups.values() if len(group) > 1 for path in group}


@lru_cache(maxsize=256)  # `relpath` is slow, and a package's binaries share a few folders.
def _relative_prefix(folder: str, root: str) -> str:
    return f"{os.path.relpath(folder, root).replace(os.sep, '/')}/".removeprefix("./")


def suits(mark: str, runtime: Runtime, has_driver: bool) -> bool | None:
    """Whether this runtime is the one that a mark stands for. None: it does not say."""
    torch = runtime.torch
    kind, digits = re.sub(r"[-_]?\d.*", "", mark), re.sub(r"\D", "", mark)
    if torch is None:
        return None
    if kind in ("torch", "pt"):
        return digits == "".join(map(str, numbers(torch.version)[:2]))
    if kind in ("cuda", "cu", "gpu"):
        cuda = numbers(torch.cuda or "")
        if not cuda or not has_driver:
            return False
        return digits in ("", str(cuda[0]), "".join(map(str, cuda[:2])))
    if kind in ("rocm", "hip"):
        return bool(torch.hip) and digits in ("", "".join(map(str, numbers(torch.hip or "")[:2])))
    if kind == "xpu":
        return None if torch.is_xpu else False
    if kind == "cpu":
        return None if torch.hip or (torch.cuda and has_driver) else True
    return None
