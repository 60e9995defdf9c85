"""What would stop the compilers and tools that build code on first use."""
