"""How bitsandbytes reports that it has no working library. Source: its code, from 0.35 on.

The cure depends on the machine, and not on the message, so `needs/bitsandbytes.py` chooses it.
"""

from abicheck.logs.rules.fixes import SETTLE
from abicheck.logs.rules.model import SCAN, Weight, rule

# fmt: off
RULES = (
    rule("bitsandbytes-setup/no-library", Weight.CAUSE,
         "bitsandbytes has no library for this CUDA version", """
         Could not find the bitsandbytes CUDA binary
         Required library version not found: libbitsandbytes
         Configured {CUDA|ROCm} binary not found at
         libbitsandbytes_{word} not found at
         """, SETTLE, SCAN, is_warning=True),
    rule("bitsandbytes-setup/no-dll", Weight.ROOT,
         "this bitsandbytes is for Linux only, and runs on Windows", """
         argument of type 'WindowsPath' is not iterable
         """, SETTLE, SCAN, is_warning=True),
    rule("bitsandbytes-setup/cpu-library", Weight.ROOT,
         "bitsandbytes fell back to its CPU library, which lacks the GPU functions", """
         libbitsandbytes_cpu.so: undefined symbol: c
         not available in CPU-only version of bitsandbytes
         """, SETTLE, SCAN),
    rule("bitsandbytes-setup/missing-export", Weight.SYMPTOM,
         "bitsandbytes has no working library behind its Python", """
         CUDA Setup failed despite {GPU|CUDA} being available
         CUDA SETUP: Setup Failed
         Could not load bitsandbytes native library
         bitsandbytes library load error
         Native code method attempted to call: lib.
         'NoneType' object has no attribute '{cquantize|cdequantize|cget_|cadam|cint8|cigemm}
         'NoneType' object has no attribute '{cgemm_4bit|get_context'}
         function 'cget_col_row_stats' not found
         function 'cquantize_blockwise{any} not found
         name 'str2optimizer{any} is not defined
         function 'c{any}' not found {any} bitsandbytes
         bitsandbytes/cextension.py {any} in <module>
         cuda_setup/main.py", line {any} in
         CUDA is required but not available for bitsandbytes
         CUDA SETUP: Something unexpected happened
         CUDA SETUP: Problem: The main issue seems to be
         CUDA VERSION MISMATCH {any} bitsandbytes
         """, SETTLE, SCAN, is_warning=True),
    rule("bitsandbytes-setup/cpu-library", Weight.REMARK,
         "bitsandbytes runs on its CPU library, so 8-bit and 4-bit GPU work will fail", """
         version of bitsandbytes was compiled without GPU support
         CUDA SETUP: Loading binary {any} libbitsandbytes_cpu
         CUDA SETUP: CUDA detection failed
         CUDA SETUP: WARNING! libcuda.so not found
         """, SETTLE, SCAN, confidence="likely"),
)
# fmt: on
