"""What every model of a dynamic loader shares, and how a package loads its own binaries."""
