"""Modules that are imported when something in them is first used."""

from __future__ import annotations

from importlib import import_module
from typing import Any


class LazyModule:
    """Stands in for a module. Unlike importlib's `LazyLoader`, it is safe among threads."""

    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self.__name), attribute)


def on_first_use(package: str, *modules: str) -> None:
    """Make `from package import module` give a stand-in, for each of these modules."""
    for module in modules:
        setattr(import_module(package), module, LazyModule(f"{package}.{module}"))
