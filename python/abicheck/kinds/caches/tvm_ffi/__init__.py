"""The modules that tvm-ffi builds on first use."""
