"""A symbol table for a library that is not there to be read."""

from collections.abc import Callable, Sequence
from functools import cached_property

from abicheck.binary.model import Import


class ListedSymbols:
    """The `SymbolTable` of a library that is taken to be sound, so it asks for nothing."""

    def __init__(self, exports: Callable[[], list[str]]) -> None:
        self.exports = exports

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(self.exports())

    def imports(self) -> Sequence[Import]:
        return ()

    def defines(self, name: str, version: str | None = None) -> bool:  # noqa: ARG002
        return name in self._names

    def names(self) -> bytes:
        return self._joined

    @cached_property
    def _joined(self) -> bytes:
        return "\0".join(sorted(self._names)).encode()

    def uses_static_tls(self) -> bool:
        return False

    def release(self) -> None:
        """Do nothing, because nothing is mapped."""
