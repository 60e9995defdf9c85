"""What installing torch brings, and on which Pythons. Source: torch's wheels and their metadata."""

import re

from abicheck.knowledge import torch_facts
from abicheck.knowledge.cuda_libraries import cuda_library
from abicheck.knowledge.symbols import is_dll, is_torch_library, library_stem
from abicheck.system.text import numbers

TORCH_INDEX = "https://download.pytorch.org/whl/"
_MOST_PATCHES = 4
_INSTALLED_WITH_TORCH = (
    r"gomp|iomp5md|uv",
    r"amdhip64.*|hip(?:blas|blaslt|fft|rand|rtc|solver|sparse|sparselt)|miopen|rccl|hsa-runtime64",
    r"roc(?:blas|fft|rand|solver|sparse|tracer64|tx64)",
    r"sycl\d*|svml.*|irng|imf|intlc|mmd|ur_loader|mkl_.*",  # from the XPU build's dependencies
)


def has_wheels(torch: str, python_minor: int) -> bool:
    """Return whether PyPI has this torch for this Python 3, or may have if the torch is newer."""
    is_newer = numbers(torch)[:2] > numbers(torch_facts.KNOWN_UP_TO)
    listed = torch_facts.listed_version(torch_facts.KNOWN_UP_TO if is_newer else torch)
    rows = torch_facts.tables()["pypi"]["linux-x86_64"].items()
    pythons = [p for name, row in rows if name.startswith(f"{listed}+") for p in row.split()]
    return f"3.{python_minor}" in pythons or (is_newer and (3, python_minor) > numbers(pythons[0]))


def comes_with_torch(library: str, torch_version: str | None = None) -> bool:
    """Return whether installing torch, in its build for the right accelerator, installs this.

    Without a version, return whether any release does. One that is too new counts as the last.
    The version is ignored for a DLL, since torch's wheels for Windows declare none of theirs.
    """
    if nvidia := cuda_library(library):
        return nvidia.stem in _nvidia_libraries_of(None if is_dll(library) else torch_version)
    stem = library_stem(library).lower().removeprefix("lib")
    return is_torch_library(library) or bool(re.fullmatch("|".join(_INSTALLED_WITH_TORCH), stem))


def _nvidia_libraries_of(torch_version: str | None) -> list[str]:
    brings = torch_facts.tables()["brings"]
    if torch_version and numbers(torch_version) >= (2,):  # torch 1 bundles them, and names none.
        listed = torch_facts.listed_version(torch_version) or torch_facts.versions()[-1]
        return brings[listed]["nvidia"].split()
    return [stem for row in brings.values() for stem in row["nvidia"].split()]


def is_stable_symbol(symbol: str) -> bool:
    """Return whether a symbol is of torch's stable ABI, its C shim. Its C++ may change freely."""
    return symbol.startswith(("aoti_torch_", "torch_"))


def patches_of(minor: str) -> list[str]:
    """Return the patch releases that a minor release may have."""
    return [f"{minor}.{patch}" for patch in range(_MOST_PATCHES)]


def releases_in_label(label: str) -> list[str]:
    """Return the releases that a version's local label can mean. "torch210" is 2.10 or 2.1.0."""
    found = re.search(r"(?:torch|(?<![a-z])pt)[._]?(\d)([._]?)(\d{1,3})", label.lower())
    if not found:
        return []
    major, dotted, rest = found.groups()
    return [f"{major}.{minor}" for minor in ([rest] if dotted else [rest, rest[:-1]]) if minor]


def release_in_path(path: str) -> str | None:
    """Return the release that a file or its folder is named for, as in `torch-2.9/ops.so`."""
    found = re.findall(r"(?<![a-z\d])(?:torch|pt)[-_]?(\d)[._]?(\d{1,2})(?!\d)", path)
    return ".".join(found[-1]) if found else None


def index_for(version: str) -> str | None:
    """Return the URL of PyTorch's index for a version with a label such as +cpu or +cu121."""
    label = version.partition("+")[2]
    return TORCH_INDEX + label if re.fullmatch(r"cpu|cu\d+|rocm[\d.]+|xpu", label) else None


def is_vendor_build(torch_version: str) -> bool:
    """Return whether this is a container's, a nightly or a source build, which no index holds."""
    public, _, label = torch_version.partition("+")
    return not public.replace(".", "").isdigit() or bool(label and not index_for(torch_version))
