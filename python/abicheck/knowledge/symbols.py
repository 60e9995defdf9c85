"""Tells from its name which project a symbol or library belongs to (Itanium ABI 5.1 and MSVC)."""

import re
from functools import cache, lru_cache
from typing import Literal

Origin = Literal["torch", "python", "cxx-runtime", "glibc", "cuda"]

_TORCH_NAMESPACES = frozenset({"at", "c10", "c10d", "caffe2", "torch"})
_CXX_NAMESPACES = frozenset({"__cxxabiv1", "__gnu_cxx"})
_TORCH_LIBRARIES = (
    r"lib(?:c10|torch)(?:_cuda|_hip|_xpu)?|libtorch_cuda_(?:cpp|cu|linalg)"
    r"|libtorch_(?:cpu|python|global_deps)|libcaffe2_nvrtc|libshm"
)
# Every torch has this function, and its spelling shows whether torch has the C++11 string ABI.
CHECK_FAIL = {
    False: "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs",
    True: "_ZN3c106detail14torchCheckFailEPKcS2_jRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",  # noqa: E501
}
ACCELERATORS = {"cuda": "CUDA", "hip": "ROCm", "xpu": "XPU"}

# What follows "torch_" in torch's stable C API. Some extensions use that prefix too.
_C_API_WORDS = """
    c_dynamo c10 call cpublas create cuda decref delete dtype exception from generator get has
    incref is library list new parallel parse set stream string symint tag transpose
"""
_PLAIN_NAMES: tuple[tuple[Origin, str], ...] = (
    ("python", r"_?Py[A-Z_]"),
    ("torch", r"aoti_|THC?P|torch_\w+_pyobject$"),
    ("torch", rf"torch_(?:{'|'.join(_C_API_WORDS.split())})_"),
    ("cxx-runtime", r"__cxa_(?!atexit|finalize|thread_atexit_impl)|__gxx_|_Unwind_|__dynamic_cast"),
    ("cxx-runtime", r"_Z(?:n[wa]|d[la])"),  # operator new and delete
    ("glibc", r"__libc_single_threaded|__isoc\d\d_|__\w+_finite$"),
    ("cuda", r"_*(?:cuda|cu|cublas|cudnn|cufft|curand|cusolver|cusparse|cupti|nccl)[A-Z]"),
    ("cuda", r"_*(?:nvrtc|nvJitLink|nvml|nvjpeg|nvtx)[A-Z]|nvshmem"),
)
_ANY_PLAIN_NAME = "|".join(f"({start})" for _, start in _PLAIN_NAMES)  # a group for each row
_MANGLED = r"_Z(?:T[VISTHW]|GV|T[hv][n\d_]+)?Z?(N[rVKRO]*)?(?:(S[tabsiod])|(\d{1,4}))"


@lru_cache(maxsize=1 << 14)
def origin_of(symbol: str) -> Origin | None:
    if symbol.startswith("?"):  # MSVC writes the outermost namespace last, before "@@"
        namespaces = re.findall(r"@(\w+)(?=@@)", symbol)
        return "torch" if _TORCH_NAMESPACES.intersection(namespaces) else None
    mangled = re.match(_MANGLED, symbol)
    if mangled is None:
        plain = re.match(_ANY_PLAIN_NAME, symbol)
        return _PLAIN_NAMES[plain.lastindex - 1][0] if plain and plain.lastindex else None
    if mangled[2]:
        return "cxx-runtime"
    first = symbol[mangled.end() : mangled.end() + int(mangled[3])]
    if first in _TORCH_NAMESPACES or first.startswith(("THPVariable", "THPDtype", "THCP")):
        return "torch"
    if first == "pybind11" and re.search(r"2at|3c10|5torch", symbol):
        return "torch"  # torch's casters live in pybind11's namespace
    return "cxx-runtime" if first in _CXX_NAMESPACES else None


@cache
def library_stem(name: str) -> str:
    """Return "libcudart" for libcudart.so.12, and for a bundled libcudart-9335f6a2.so.12."""
    if is_dll(name):  # any letter case; delvewheel adds a hash, and libtool a version
        return re.sub(
            r"-(?:[0-9a-f]{32}|\d+)$", "", re.split(r"[\\/]", name.lower())[-1].partition(".")[0]
        )
    return re.sub(r"-[0-9a-f]{8}\b", "", name.rpartition("/")[2]).partition(".")[0]


@cache
def is_torch_library(name: str) -> bool:
    stem = ("lib" if is_dll(name) else "") + library_stem(name)
    return re.fullmatch(_TORCH_LIBRARIES, stem) is not None


def is_dll(name: str) -> bool:
    return name[-4:].lower() == ".dll"


def name_key(name: str) -> str:
    """Return a key that is equal for two file names if the loader treats them as the same."""
    return name.lower() if is_dll(name) else name


def is_bundled_name(name: str) -> bool:
    """Return whether a name has the hash that auditwheel, delvewheel or torch's scripts add."""
    return re.search(r"[-.](?:[0-9a-f]{8}|[0-9a-f]{32})\b", name) is not None


def accelerator_in(name: str) -> str | None:
    """Return the key of ACCELERATORS that a torch library or symbol belongs to."""
    pattern = r"(?:\d|_|::|@)(cuda|hip|xpu|CUDA|HIP|XPU)|(cuda|hip|xpu)@"
    found = re.search(pattern, name)
    return (found[1] or found[2]).lower() if found else None
