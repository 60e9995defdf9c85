"""Windows: its loader, and the failures that only it has."""
