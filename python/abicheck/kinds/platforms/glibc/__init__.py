"""Linux with the GNU C library: its loader, and the failures that only it has."""
