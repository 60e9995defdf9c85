"""Changing a user's files, undoably: build caches in one folder, packages in the other."""
