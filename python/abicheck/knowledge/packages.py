"""What general rules cannot tell about particular packages. Source: each one's own code."""

from __future__ import annotations

from abicheck.knowledge.symbols import library_stem
from abicheck.system.text import numbers

# These load their CUDA binary wherever it is installed, though a CPU one lies beside it.
PREFER_CUDA_VARIANT = frozenset(
    {"torch-cluster", "torch-scatter", "torch-sparse", "torch-spline-conv"}
)

# No source distribution holds their native code, so pip cannot build it. What to do instead:
NOT_BUILT_BY_PIP = {
    "bitsandbytes": "use another release, or build its library with `abicheck repair --source`"
}

# Variables by which a package picks its binary.
VARIABLES_OF_PACKAGES = ("BNB_CUDA_VERSION", "BNB_ROCM_VERSION")

# Modules that are built for these packages take symbols that start so, without linking to them.
SUPPLIED_GLOBALLY = {"TVMFFI": "apache-tvm-ffi", "_ZN3tvm3ffi": "apache-tvm-ffi"}

COMPILE_ON_FIRST_USE = ("deepspeed", "colossalai", "nvdiffrast")

# `abicheck probe` runs a check of these on each GPU. Each has a folder in packages/ that holds
# probe_child.py, which is the check, and probe_verdict.py, which is the finding if it fails.
PROBED = ("bitsandbytes",)

# `abicheck doctor` lists the installed versions of these.
LISTED_BY_DOCTOR = (
    "numpy", "deepspeed", "bitsandbytes", "flash-attn", "xformers", "triton", "torchvision"
)  # fmt: skip

# These names keep their spelling at the start of a sentence.
NEVER_CAPITALISED = ("torch", "ninja", "nvcc", "bitsandbytes")

# The release to install for torch 2.0, 2.1 and so on. One with ">=" serves every later torch too.
PAIRED_WITH_TORCH = {
    "torchvision": (*(f"==0.{minor}.*" for minor in range(15, 29)), ">=0.29.1"),
    "torchaudio": (*(f"==2.{minor}.*" for minor in range(11)), ">=2.11"),
    "torchtext": ("==0.15.*", "==0.16.*", "==0.17.*", "==0.18.*"),
    "xformers": (
        "==0.0.22",
        "==0.0.23.post1",
        "==0.0.25.post1",
        "==0.0.27",
        "==0.0.28.post1",
        "==0.0.29.post1",
        "==0.0.29.post3",
        "==0.0.31.post1",
        "==0.0.32.post2",
        "==0.0.33.post2",
        ">=0.0.35",
    ),
}

# System packages for libraries that wheels often count on: Debian's name, then conda-forge's.
SYSTEM_PACKAGES = {
    "libEGL": ("libegl1", "libegl"),
    "libGL": ("libgl1", "libgl"),
    "libGLU": ("libglu1-mesa", "libglu"),
    "libOpenGL": ("libopengl0", "libopengl"),
    "libSM": ("libsm6", "xorg-libsm"),
    "libX11": ("libx11-6", "xorg-libx11"),
    "libXext": ("libxext6", "xorg-libxext"),
    "libXrender": ("libxrender1", "xorg-libxrender"),
    "libOSMesa": ("libosmesa6", "mesalib"),
    "libaio": ("libaio-dev", "libaio"),
    "libavcodec": ("ffmpeg", "ffmpeg"),
    "libavdevice": ("ffmpeg", "ffmpeg"),
    "libavfilter": ("ffmpeg", "ffmpeg"),
    "libavformat": ("ffmpeg", "ffmpeg"),
    "libavutil": ("ffmpeg", "ffmpeg"),
    "libcairo": ("libcairo2", "cairo"),
    "libgfortran": ("libgfortran5", "libgfortran5"),
    "libglib-2": ("libglib2.0-0", "libglib"),
    "libgomp": ("libgomp1", "libgomp"),
    "libgthread-2": ("libglib2.0-0", "libglib"),
    "libibverbs": ("libibverbs1", "rdma-core"),
    "libmagic": ("libmagic1", "libmagic"),
    "libmpi": ("libopenmpi-dev", "openmpi"),
    "libmpi_cxx": ("libopenmpi-dev", "openmpi"),
    "libnuma": ("libnuma1", "libnuma"),
    "libodbc": ("libodbc2", "unixodbc"),
    "libopenblas": ("libopenblas-dev", "libopenblas"),
    "libomp": ("libomp-dev", "llvm-openmp"),
    "libportaudio": ("libportaudio2", "portaudio"),
    "libpulse-mainloop-glib": ("libpulse-mainloop-glib0", "pulseaudio-client"),
    "librdmacm": ("librdmacm1", "rdma-core"),
    "libsndfile": ("libsndfile1", "libsndfile"),
    "libsox": ("libsox-dev", "sox"),
    "libswresample": ("ffmpeg", "ffmpeg"),
    "libswscale": ("ffmpeg", "ffmpeg"),
    "libtbb": ("libtbb12", "tbb"),
    "libusb-1": ("libusb-1.0-0", "libusb"),
    "libvulkan": ("libvulkan1", "libvulkan-loader"),
    "libxcb": ("libxcb1", "libxcb"),
}

# The packages above lack these files. None means that no package of that distribution has the file.
# Source: the contents of the packages of Debian 12 and conda-forge.
_OF_OTHER_PACKAGES: dict[str, tuple[str | None, str | None]] = {
    "libgfortran.so.4": (None, "libgfortran4"),
    "libmpi.so.12": (None, "mpich"),  # Intel's MPI has it too. Debian renames MPICH's.
    "libmpi_cxx.so.40": ("libopenmpi-dev", None),
    "libmpich.so.12": ("libmpich12", None),
    "libmpichcxx.so.12": ("libmpich12", None),
    "libmpicxx.so.12": (None, "mpich"),
    "libtbb.so.2": (None, "tbb<2021"),
}

# MKL 2024.1 stopped exporting these, and conda's torch up to 2.5 needs them.
DROPPED_BY_MKL = frozenset({"iJIT_NotifyEvent", "iJIT_IsProfilingActive", "iJIT_GetNewMethodID"})


def system_package(library: str) -> tuple[str | None, str | None] | None:
    """Return the packages of Debian and of conda-forge that hold a library, by its file name."""
    return _OF_OTHER_PACKAGES.get(library.rpartition("/")[2]) or SYSTEM_PACKAGES.get(
        library_stem(library)
    )


def paired_release(package: str, torch: str) -> str | None:
    """Return a specifier for the releases of `package` that were built for this torch."""
    release, wanted = numbers(torch), PAIRED_WITH_TORCH.get(package, ())
    if not wanted or len(release) < 2 or release[0] != 2:
        return None
    if release[1] < len(wanted):
        return wanted[release[1]]
    return wanted[-1] if wanted[-1].startswith(">=") else None
