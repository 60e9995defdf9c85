"""A job that builds a module with tvm-ffi, calls it, and catches its C++ exception."""

import sys

sys.modules["torch"] = None  # tvm-ffi would import it, and has no need of it here.

import tvm_ffi.cpp  # noqa: E402

SOURCE = """
// With GCC 14, a noexcept function that catches needs a symbol that older libraries lack.
void (*volatile callback)();
void call_back() noexcept { try { callback(); } catch (int) {} }
int half(int n) { if (n % 2) throw std::runtime_error("odd number"); return n / 2; }
"""
module = tvm_ffi.cpp.load_inline("half", cpp_sources=SOURCE, functions=["half"])
try:
    module.half(3)
except Exception as error:  # noqa: BLE001 - releases differ in its class
    print("result", module.half(42), "odd number" in str(error))
