"""Caches that would keep a whole scan alive, because their keys are its packages and files."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., object])
_clearings: list[Callable[[], None]] = []


def scan_cache(size: int) -> Callable[[_Function], _Function]:
    """Like `lru_cache`, but `forget_scans` empties it."""

    def decorate(function: _Function) -> _Function:
        cached = functools.lru_cache(size)(function)
        _clearings.append(cached.cache_clear)
        return cast("_Function", cached)

    return decorate


def forget_scans() -> None:
    """Call it in a program that lives on. A scan on another thread only has to repeat some work."""
    for clear in _clearings:
        clear()
