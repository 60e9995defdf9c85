"""Checking libraries in a child process, unless they are known to be sound."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from .child import ask
from .sound import file_identity, is_known_sound, remember_as_sound

_MOST_NEIGHBOURS = 64

_caches_asked_about: set[str] = set()


class Fault(NamedTuple):
    """What the scan predicts of a library."""

    diagnosis: str
    is_error: bool  # Otherwise it is only stale.
    # The job may have loaded the library or symbol that a fresh interpreter would lack.
    job_may_supply: bool


def faults_in(paths: Sequence[str]) -> dict[str, Fault]:
    """Check these libraries now, and remember those that need nothing done before they load."""
    before = {path: file_identity(path) for path in paths}
    answer = ask("check", paths=[path for path in paths if before[path]])
    faults = {path: Fault(**fields) for path, fields in answer["faults"].items()}
    for path, identity in before.items():
        if identity and (path not in faults or faults[path].job_may_supply):
            remember_as_sound(path, identity)
    return faults


def fault_before_loading(path: str) -> Fault | None:
    """Return a fault that is worth acting on before the real loader has had its say."""
    if not os.path.exists(path) or is_known_sound(path):
        return None
    fault = faults_in([path, *_unchecked_neighbours(path)]).get(path)
    return None if fault is None or fault.job_may_supply else fault


def _unchecked_neighbours(path: str) -> list[str]:
    """Return the cache's other libraries from its second load on, since one child can check all."""
    cache, suffix = os.path.dirname(os.path.dirname(path)), os.path.splitext(path)[1]
    if cache not in _caches_asked_about:
        _caches_asked_about.add(cache)
        return []
    try:
        libraries = [os.path.join(cache, name, name + suffix) for name in os.listdir(cache)]
    except OSError:
        return []
    found = (p for p in libraries if p != path and os.path.isfile(p) and not is_known_sound(p))
    return [library for library, _ in zip(found, range(_MOST_NEIGHBOURS))]
