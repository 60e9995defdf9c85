"""Importing the standard library in a job whose own files have the names of standard modules."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

_HOME = os.path.dirname(getattr(os, "__file__", ""))


class standard_library:  # noqa: N801 - used like contextlib.suppress
    """A context in which `import select` gives the standard module, and not the job's select.py.

    Afterwards the job gets its own again. Where no name is taken, this changes nothing at all.
    """

    def __enter__(self) -> None:
        self._ahead = sys.path[: sys.path.index(_HOME)] if _HOME in sys.path else []
        self._taken = _names_taken_in(self._ahead)
        if self._taken:
            self._before = self._modules()
            for name, module in self._before.items():
                if not (getattr(module, "__file__", None) or _HOME).startswith(_HOME):
                    del sys.modules[name]
            self._path = sys.path
            sys.path = self._path[len(self._ahead) :] + self._ahead

    def __exit__(self, *_: object) -> None:
        if self._taken:
            sys.path = self._path
            for name in self._modules().keys() - self._before.keys():
                del sys.modules[name]
            sys.modules.update(self._before)

    def _modules(self) -> dict[str, ModuleType]:
        loaded = sys.modules.copy().items()
        return {name: module for name, module in loaded if name.partition(".")[0] in self._taken}


def _names_taken_in(folders: list[str]) -> set[str]:
    """Return the standard modules that a module or a package in these folders would hide."""
    homes = [entry for entry in sys.path if str(entry).endswith(("lib-dynload", "DLLs"))]
    standard = {name.partition(".")[0] for home in (_HOME, *homes) for name in _names_in(home)}
    return {
        name.partition(".")[0]
        for folder in folders
        for name in _names_in(folder)
        if name.partition(".")[0] in standard
        and (name.endswith(".py") or os.path.isfile(os.path.join(folder, name, "__init__.py")))
    } - {"__main__", "sitecustomize"}


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder or os.curdir)
    except OSError:
        return []
