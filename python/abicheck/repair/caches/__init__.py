"""Findings to a plan, a verified rebuild, a journal and its undo."""
