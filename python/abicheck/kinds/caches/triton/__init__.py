"""Triton's cache of kernels and of their launchers."""
