"""Binds the imports of binaries against a scope of libraries."""

from collections.abc import Sequence

from abicheck.binary import native
from abicheck.binary.model import BadBinary, Binary, Import, SymbolTable
from abicheck.binary.native import NativeSymbols

# For each symbol, a table that defines it. That settles it in any scope that holds the table.
Definers = dict[Import, SymbolTable]


def unresolved(
    users: Sequence[Binary], scope: Sequence[Binary], definers: Definers | None = None
) -> dict[Binary, list[Import] | BadBinary]:
    """Return the imports of each user that nothing in `scope` defines, or the user's damage.

    A user that lacks nothing is left out. A damaged library in `scope` defines nothing.
    `definers` is added to, so that a later call need not look the same symbols up again.
    """
    definers = {} if definers is None else definers
    tables = [provider.symbols for provider in scope]
    # `_core` binds all that it has read in one call, and the rest is finished here.
    left = native.unresolved(users, tables)
    slow_tables = [table for table in tables if not isinstance(table, NativeSymbols)]
    found: dict[Binary, list[Import] | BadBinary] = {}
    for user, wanted in left.items():
        try:
            if wanted is None:
                missing = _not_in(tables, user.symbols.imports(), definers)
            else:
                missing = _not_in(slow_tables, wanted, definers) if slow_tables else wanted
        except BadBinary as bad:
            found[user] = bad
        else:
            if missing:
                found[user] = missing
    return found


def _not_in(
    tables: Sequence[SymbolTable], wanted: Sequence[Import], definers: Definers
) -> list[Import]:
    present = set(tables)
    missing = []
    for symbol in wanted:
        if definers.get(symbol) not in present:
            if table := next((table for table in tables if _provides(table, symbol)), None):
                definers[symbol] = table
            else:
                missing.append(symbol)
    return missing


def _provides(table: SymbolTable, symbol: Import) -> bool:
    try:
        return table.defines(symbol.name, symbol.version)
    except BadBinary:
        return False
