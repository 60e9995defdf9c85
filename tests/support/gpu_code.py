"""Binaries with GPU code: compiled by nvcc, or headers alone; and a stand-in for NVML."""

import re
import shutil
import struct
import subprocess

import pytest

from support.compiler import library

KERNEL = "__global__ void twice(float *x) { x[threadIdx.x] *= 2; }\n"
_FLAGS = {"": 0, "a": 0x100000, "f": 0x200000}

_NVML = """
#include <signal.h>
#include <string.h>
static const struct { int number; const char *name, *uuid; } gpus[] = {%(gpus)s {0}};
int nvmlInitWithFlags(unsigned flags) { return %(start)s; }
int nvmlSystemGetDriverVersion(char *out, unsigned n) { strcpy(out, "%(driver)s"); return 0; }
int nvmlDeviceGetCount_v2(unsigned *n) { *n = sizeof gpus / sizeof *gpus - 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *gpu) { *gpu = index + 1; return 0; }
int nvmlDeviceGetName(long gpu, char *out, unsigned n) { strcpy(out, gpus[gpu-1].name); return 0; }
int nvmlDeviceGetUUID(long gpu, char *out, unsigned n) { strcpy(out, gpus[gpu-1].uuid); return 0; }
int nvmlDeviceGetCudaComputeCapability(long gpu, int *major, int *minor) {
  *major = gpus[gpu - 1].number / 10, *minor = gpus[gpu - 1].number %% 10;
  return gpus[gpu - 1].number ? 0 : 15; /* Number 0 is a GPU that has fallen off the bus. */
}
"""


def require_nvcc():
    return shutil.which("nvcc") or pytest.skip("needs nvcc on PATH")


def compile_kernel(path, *flags):
    source = path.with_suffix(".cu")
    source.write_text(KERNEL)
    command = [require_nvcc(), "-shared", "-Xcompiler", "-fPIC", "-cudart", "none", *flags]
    subprocess.run([*command, source, "-o", path], check=True)
    return path


def container(forms, isa=(9, 0)):
    """One source file's worth, from names such as "sm_80 compute_90a"."""
    entries = b""
    for kind, number, suffix in re.findall(r"(sm|compute)_(\d+)([af]?)", forms):
        fields = (2 if kind == "sm" else 1, 64, 8, isa[1], isa[0], int(number), _FLAGS[suffix])
        entries += struct.pack("<H2xIQ8xHHI8xQ16x", *fields) + b"payload\0"
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def holding(*containers):
    """C source that puts these containers, or raw bytes, where nvcc would."""
    data = b"".join(container(c) if isinstance(c, str) else c for c in containers)
    where = '__attribute__((section(".nv_fatbin"), used, aligned(8)))'
    return f"{where} static const unsigned char code[] = {{{','.join(map(str, data))}}};\n"


def machine(folder, *gpus, driver="580.65.06", start="0"):
    """Variables under which NVML reports these (number, name) GPUs. nvmlInit returns `start`."""
    rows = "".join(f'{{{n}, "{name}", "GPU-{n}00"}}, ' for n, name in gpus)
    library(folder / "libnvidia-ml.so.1", _NVML % {"gpus": rows, "driver": driver, "start": start})
    return {"LD_LIBRARY_PATH": str(folder)}
