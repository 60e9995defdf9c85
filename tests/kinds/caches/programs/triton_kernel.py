"""A job that compiles a kernel for a named GPU, and builds a launcher. It needs no GPU."""

import hashlib
import warnings

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

LAUNCHER = """
#include <Python.h>
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "__triton_launcher", 0, -1, 0};
PyMODINIT_FUNC PyInit___triton_launcher(void) {
  PyObject *module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "answer", 42);
  return module;
}
"""


@triton.jit
def k(x):
    tl.store(x, 1.0)


def launcher():
    try:
        from triton.runtime.build import compile_module_from_src
    except ImportError:  # Before 3.4 the backend has it, and links the driver.
        from triton.backends.nvidia import driver

        driver.library_dirs, driver.libraries = list, []
        compile_module_from_src = driver.compile_module_from_src
    return compile_module_from_src(LAUNCHER, "__triton_launcher")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    argument = 0 if triton.__version__.startswith(("3.0", "3.1.")) else "x"
    kernel = triton.compile(ASTSource(k, {argument: "*fp32"}), target=GPUTarget("cuda", 90, 32))
    print("result", hashlib.sha256(kernel.kernel).hexdigest(), launcher().answer)
