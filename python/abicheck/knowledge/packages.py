"""What general rules cannot tell about a package, in one record for each.

How to get a working build of one is in `recipes/`. Source: each package's own code.
"""

from collections.abc import Mapping
from typing import NamedTuple


class Wrapper(NamedTuple):
    """An import that opens a system library by a computed name."""

    module: str  # Importing this opens the library.
    library: str  # The start of the library's file name, which all its versions and builds share.
    suppliers: tuple[str, ...] = ()  # These distributions bring a copy that the wrapper takes.


class Habits(NamedTuple):
    conda_name: str | None = None  # conda-forge's name for it, if that is not PyPI's.
    wraps: Wrapper | None = None
    variables: tuple[str, ...] = ()  # It picks its binary, or the library that it wraps, by these.
    prefers_cuda_variant: bool = False  # It loads its CUDA binary though a CPU one lies beside it.
    # Modules that are built for it take symbols that start so, without linking to it.
    global_symbols: tuple[str, ...] = ()
    # Its import needs these files of site-packages, unless the variable beside one is set. A file
    # counts only where the installer recorded it, since other builds go without.
    needed_on_import: Mapping[str, str | None] = {}
    acts_on_import: str | None = None  # What importing it does beyond loading code.
    compiles_on_first_use: bool = False  # It builds extensions of torch while it runs.
    # The compilers of jit_compilers.py that it runs in ordinary use. torch merely can.
    always_compiles: tuple[str, ...] = ()
    # `abicheck probe` checks it on each GPU, by the probe_child.py of its folder in kinds/.
    is_probed: bool = False
    not_built_by_pip: str | None = None  # What to do, as no sdist holds its native code.
    # Its newer releases have no native code, and require this package, which holds it. Only
    # PyTorch's index has that one, so a bound keeps out any placeholder on PyPI.
    native_code_moved_to: str | None = None


_OPENCV = Habits(conda_name="py-opencv")
_TRITON_KERNELS = Habits(always_compiles=("triton",))
_JULIA = Habits(acts_on_import="downloads and installs Julia")
HABITS = {
    "apache-tvm-ffi": Habits(global_symbols=("TVMFFI", "_ZN3tvm3ffi")),
    "bitsandbytes": Habits(
        variables=("BNB_CUDA_VERSION", "BNB_ROCM_VERSION"),
        is_probed=True,
        not_built_by_pip="use another release, or build its library with "
        "`abicheck repair --source`",
    ),
    "cairocffi": Habits(wraps=Wrapper("cairocffi", "libcairo")),
    "colossalai": Habits(compiles_on_first_use=True),
    "deepspeed": Habits(compiles_on_first_use=True),
    "fla-core": _TRITON_KERNELS,
    "flash-linear-attention": _TRITON_KERNELS,
    "flashinfer-python": Habits(always_compiles=("flashinfer",)),
    "hid": Habits(wraps=Wrapper("hid", "libhidapi")),
    "isaacsim": Habits(acts_on_import="asks for a licence agreement"),
    "juliacall": _JULIA,
    "kivy": Habits(acts_on_import="writes its configuration and logs into the home folder"),
    "libarchive-c": Habits(wraps=Wrapper("libarchive", "libarchive"), variables=("LIBARCHIVE",)),
    "libnacl": Habits(wraps=Wrapper("libnacl", "libsodium")),
    "liger-kernel": _TRITON_KERNELS,
    "liger-kernel-nightly": _TRITON_KERNELS,
    "msgpack": Habits(conda_name="msgpack-python"),
    "mujoco-py": Habits(acts_on_import="compiles itself into site-packages"),
    "nvdiffrast": Habits(compiles_on_first_use=True),
    "opencv-contrib-python": _OPENCV,
    "opencv-contrib-python-headless": _OPENCV,
    "opencv-python": _OPENCV,
    "opencv-python-headless": _OPENCV,
    "openslide-python": Habits(wraps=Wrapper("openslide", "libopenslide", ("openslide-bin",))),
    "opuslib": Habits(wraps=Wrapper("opuslib", "libopus")),
    "pyfluidsynth": Habits(wraps=Wrapper("fluidsynth", "libfluidsynth")),
    "pylibdmtx": Habits(wraps=Wrapper("pylibdmtx.pylibdmtx", "libdmtx")),
    "pysodium": Habits(wraps=Wrapper("pysodium", "libsodium")),
    "pysr": _JULIA,
    "python-magic": Habits(wraps=Wrapper("magic", "libmagic")),
    "python-mpv": Habits(wraps=Wrapper("mpv", "libmpv")),
    "pyvips": Habits(wraps=Wrapper("pyvips", "libvips", ("pyvips-binary",))),
    "pywhatkit": Habits(acts_on_import="contacts a web server"),
    "pyzbar": Habits(wraps=Wrapper("pyzbar.pyzbar", "libzbar")),
    "sageattention": _TRITON_KERNELS,
    "sglang": _TRITON_KERNELS,
    "sounddevice": Habits(wraps=Wrapper("sounddevice", "libportaudio")),
    "soundfile": Habits(wraps=Wrapper("soundfile", "libsndfile")),
    "tables": Habits(conda_name="pytables"),
    "torch": Habits(
        conda_name="pytorch",
        needed_on_import={
            "torch/bin/torch_shm_manager": None,
            "torch/lib/libtorch_global_deps.so": "TORCH_USE_RTLD_GLOBAL",
        },
    ),
    "torch-cluster": Habits(conda_name="pytorch_cluster", prefers_cuda_variant=True),
    "torch-geometric": Habits(conda_name="pytorch_geometric"),
    "torch-scatter": Habits(conda_name="pytorch_scatter", prefers_cuda_variant=True),
    "torch-sparse": Habits(conda_name="pytorch_sparse", prefers_cuda_variant=True),
    "torch-spline-conv": Habits(conda_name="pytorch_spline_conv", prefers_cuda_variant=True),
    "unsloth": Habits(always_compiles=("triton", "inductor")),
    "vllm": Habits(always_compiles=("triton", "inductor")),
    "wand": Habits(wraps=Wrapper("wand.image", "libMagickWand"), variables=("MAGICK_HOME",)),
    "weasyprint": Habits(wraps=Wrapper("weasyprint", "libpangoft2")),
    "xformers": Habits(native_code_moved_to="mslk>0"),
}

VARIABLES_OF_PACKAGES = tuple(name for habits in HABITS.values() for name in habits.variables)
SUPPLIED_GLOBALLY = {start: name for name, h in HABITS.items() for start in h.global_symbols}
COMPILE_ON_FIRST_USE = tuple(name for name, h in HABITS.items() if h.compiles_on_first_use)
PROBED = tuple(name for name, habits in HABITS.items() if habits.is_probed)

# `abicheck doctor` lists the installed versions of these.
LISTED_BY_DOCTOR = (
    "numpy", "deepspeed", "bitsandbytes", "flash-attn", "xformers", "triton", "torchvision"
)  # fmt: skip

# These names keep their spelling at the start of a sentence.
NEVER_CAPITALISED = ("torch", "ninja", "nvcc", "bitsandbytes")


def habits_of(distribution: str) -> Habits:
    """Return the record of a distribution, by its canonical name. Most have an empty one."""
    return HABITS.get(distribution) or Habits()


def conda_name(distribution: str) -> str:
    return habits_of(distribution).conda_name or distribution
