"""Installed distributions: their records, and which of their binaries they load."""
