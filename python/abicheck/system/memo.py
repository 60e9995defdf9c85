"""Memos that live as long as the object that they are about, and so no longer than a scan."""

from collections.abc import Callable
from typing import TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., object])


def memo_on_first(function: _Function) -> _Function:
    """Cache a function's results on its first argument, as `cached_property` does on `self`."""
    name = f"{function.__module__}.{function.__name__}"

    def remembering(owner: object, *key: object) -> object:
        memo = vars(owner).setdefault(name, {})
        if key not in memo:
            memo[key] = function(owner, *key)
        return memo[key]

    return cast("_Function", remembering)
