"""The compilers Inductor, Triton, FlashInfer and tvm-ffi. Source: each one's own code.

The compilers go by the names of their cache kinds.
"""

# The distributions that provide each compiler.
PROVIDERS = {
    "triton": ("triton", "triton-windows", "triton-rocm", "pytorch-triton", "pytorch-triton-rocm"),
    "inductor": ("torch",),
    "flashinfer": ("flashinfer-python",),
    "tvm_ffi": ("apache-tvm-ffi",),
}


# With this installed, FlashInfer loads prebuilt modules in place of building them.
FLASHINFER_PREBUILT = "flashinfer-jit-cache"
FLASHINFER_OLDEST_CUDA = (12, 0)

# Variables by which these compilers pick their tools. A trailing * stands for any ending.
VARIABLES_OF_COMPILERS = (
    "FLASHINFER_DISABLE_JIT",
    "FLASHINFER_EXTRA_LDFLAGS",
    "FLASHINFER_NVCC",
    "TRITON_CACHE_MANAGER",
    "TRITON_LIBCUDA_PATH",
    "TRITON_PTXAS*",
)
