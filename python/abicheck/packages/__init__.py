"""Installed distributions: their records, and which of their binaries they load."""

from abicheck.system.lazy import on_first_use

# Only a binary that fails needs these.
on_first_use(__name__, "source_hints")
