"""Binds the imports of binaries against a scope of libraries."""

from __future__ import annotations

from collections.abc import Sequence

from abicheck.binary import native
from abicheck.binary.model import BadBinary, Binary, Import, SymbolTable
from abicheck.binary.native import NativeSymbols


def unresolved(
    users: Sequence[Binary], scope: Sequence[Binary]
) -> dict[Binary, list[Import] | BadBinary]:
    """Return the imports of each user that nothing in `scope` defines, or the user's damage.

    A user that lacks nothing is left out. A damaged library in `scope` defines nothing.
    """
    tables = [provider.symbols for provider in scope]
    # `_core` binds all that it has read in one call, and the rest is finished here.
    left = native.unresolved(users, tables)
    slow_tables = [table for table in tables if not isinstance(table, NativeSymbols)]
    found: dict[Binary, list[Import] | BadBinary] = {}
    for user, wanted in left.items():
        try:
            if wanted is None:
                missing = _not_in(tables, list(user.symbols.imports()))
            else:
                missing = _not_in(slow_tables, wanted)
        except BadBinary as bad:
            found[user] = bad
        else:
            if missing:
                found[user] = missing
    return found


def _not_in(tables: Sequence[SymbolTable], wanted: list[Import]) -> list[Import]:
    for table in tables:
        wanted = [symbol for symbol in wanted if not _provides(table, symbol)]
    return wanted


def _provides(table: SymbolTable, symbol: Import) -> bool:
    try:
        return table.defines(symbol.name, symbol.version)
    except BadBinary:
        return False
