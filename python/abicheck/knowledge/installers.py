"""What installers and packagers do to files. Source: their installations, and wheels on PyPI."""

import re

# These strip, patch or rename binaries after the wheel's RECORD was written.
PATCHING_INSTALLERS = frozenset({"conda", "debian", "dpkg", "rpm"})
STORES = ("/nix/store", "/gnu/store")
PATCHED_FOLDERS = (*STORES, "/usr/lib/python3/dist-packages")

# The folder of each of these conda packages in site-packages holds links to the files of others.
LINKED_INTO = {"pytorch": ("libtorch",)}

# Slim images delete folders of these names.
PRUNED_FOLDERS = frozenset({"test", "tests", "example", "examples", "doc", "docs", "benchmarks"})

# torch refuses an older minor release of these than it was built for, or another major one
# (torch/backends/cudnn/__init__.py). Their builds for each CUDA share their file names.
CHECKED_BY_TORCH = {"nvidia-cudnn": "cuDNN"}


def without_cuda(name: str) -> tuple[str, str | None]:
    """Split "nvidia-cudnn-cu12" into "nvidia-cudnn" and "12"."""
    found = re.fullmatch(r"(.+)-cu(\d+)", name)
    return (found[1], found[2]) if found else (name, None)


def is_gpu_build_of(name: str, other: str) -> bool:
    """Return whether the names pair a GPU build with a CPU one.

    Examples are onnxruntime-gpu with onnxruntime, faiss-gpu-cu12 with faiss-cpu, and xgboost
    with xgboost-cpu.
    """
    name, project = without_cuda(name)[0], other.removesuffix("-cpu")
    return name != other and name in (project, f"{project}-gpu")
