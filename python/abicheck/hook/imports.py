"""Running a callback once a module is imported, without importing it ourselves."""

from __future__ import annotations

import sys

from .errors import contained

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def after_import(names: Collection[str], callback: Callable[[ModuleType], None]) -> None:
    for name in filter(sys.modules.get, names):
        with contained():
            callback(sys.modules[name])
    sys.meta_path.insert(0, _Finder(names, callback))


class _Finder:
    def __init__(self, names: Collection[str], callback: Callable[[ModuleType], None]) -> None:
        self._names = names
        self._callback = callback

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._names:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader, self._callback)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, real: Any, callback: Callable[[ModuleType], None]) -> None:
        self._real = real
        self._callback = callback

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._real
        self._real.exec_module(module)
        with contained():
            self._callback(module)
