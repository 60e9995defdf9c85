"""How bitsandbytes reports that it has no working library. Source: its code, from 0.35 on."""

from abicheck.findings.shorthand import pip
from abicheck.logs.rules.model import SCAN, Weight, fix, rule

_UPGRADE = fix(
    "upgrade bitsandbytes. Current releases ship libraries for more CUDA versions, and use torch's "
    "own CUDA instead of searching for one. This needs a CUDA build of torch 2.4 or later",
    pip("bitsandbytes", upgrade=True, with_dependencies=False),
)
_WHY = fix("if it still fails, this says which library it picks, and why that does not load", SCAN)

# fmt: off
RULES = (
    rule("bitsandbytes-setup/no-library", Weight.CAUSE,
         "bitsandbytes has no library for this CUDA version", """
         Could not find the bitsandbytes CUDA binary
         Required library version not found: libbitsandbytes
         Configured CUDA binary not found at
         Configured ROCm binary not found at
         libbitsandbytes_{word} not found at
         """, _UPGRADE, is_warning=True,
         otherwise=[fix("name a library that it has, of the same CUDA major, in "
                        "BNB_CUDA_VERSION; this says which", SCAN)]),
    rule("bitsandbytes-setup/no-dll", Weight.ROOT,
         "this bitsandbytes is for Linux only, and runs on Windows", """
         argument of type 'WindowsPath' is not iterable
         """, "install a release with Windows DLLs", pip("bitsandbytes>=0.43"),
         is_warning=True),
    rule("bitsandbytes-setup/cpu-library", Weight.ROOT,
         "bitsandbytes fell back to its CPU library, which lacks the GPU functions", """
         libbitsandbytes_cpu.so: undefined symbol: c
         not available in CPU-only version of bitsandbytes
         """, _UPGRADE, otherwise=[_WHY]),
    rule("bitsandbytes-setup/missing-export", Weight.SYMPTOM,
         "bitsandbytes has no working library behind its Python", """
         CUDA Setup failed despite GPU being available
         CUDA Setup failed despite CUDA being available
         CUDA SETUP: Setup Failed
         Could not load bitsandbytes native library
         bitsandbytes library load error
         Native code method attempted to call: lib.
         'NoneType' object has no attribute 'cquantize
         'NoneType' object has no attribute 'cdequantize
         'NoneType' object has no attribute 'cget_
         'NoneType' object has no attribute 'cadam
         function 'cget_col_row_stats' not found
         function 'cquantize_blockwise{any} not found
         name 'str2optimizer{any} is not defined
         'NoneType' object has no attribute 'cint8
         'NoneType' object has no attribute 'cigemm
         'NoneType' object has no attribute 'cgemm_4bit
         'NoneType' object has no attribute 'get_context'
         function 'c{any}' not found {any} bitsandbytes
         bitsandbytes/cextension.py {any} in <module>
         cuda_setup/main.py", line {any} in
         CUDA is required but not available for bitsandbytes
         CUDA SETUP: Something unexpected happened
         CUDA SETUP: Problem: The main issue seems to be
         CUDA VERSION MISMATCH {any} bitsandbytes
         """, _UPGRADE, otherwise=[_WHY], is_warning=True),
    rule("bitsandbytes-setup/cpu-library", Weight.REMARK,
         "bitsandbytes runs on its CPU library, so 8-bit and 4-bit GPU work will fail", """
         version of bitsandbytes was compiled without GPU support
         CUDA SETUP: Loading binary {any} libbitsandbytes_cpu
         CUDA SETUP: CUDA detection failed
         CUDA SETUP: WARNING! libcuda.so not found
         """, _UPGRADE, otherwise=[_WHY], confidence="likely"),
)
# fmt: on
