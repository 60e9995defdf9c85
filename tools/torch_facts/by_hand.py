"""The facts about torch's releases that no metadata gives. Run the tool after editing them.

They were last checked for torch 2.16, which `KNOWN_UP_TO` in knowledge/torch_facts.py records.
"""

# The GPUs that builds have machine code for: the labels, the first release of torch that the row
# holds for, and the architectures. A later row overrides an earlier one. PTX is left out, because
# it is for sm_120, above which there is no GPU, or for sm_37 on Windows, which lacks newer kernels.
#
# Sources: manywheel/build_cuda.sh of pytorch/builder up to torch 2.5, and then
# .ci/manywheel/build_cuda.sh, .ci/aarch64_linux/aarch64_ci_build.sh and RELEASE.md of
# pytorch/pytorch. For CUDA 13, PYTORCH_RELEASES_CODE_CC in torch/cuda/__init__.py of torch 2.16.
_X86_64 = (
    ("cu92 cu101 cu102", "1.7", "37 50 60 70"),
    ("cu110", "1.7", "37 50 60 70 75 80"),
    ("cu111 cu113 cu115 cu116 cu117", "1.8", "37 50 60 70 75 80 86"),
    ("cu118", "2.0", "37 50 60 70 75 80 86 90"),
    ("cu121 cu124 cu126", "2.1", "50 60 70 75 80 86 90"),
    ("cu128", "2.7", "75 80 86 90 100 120"),
    ("cu128 cu129", "2.8", "70 75 80 86 90 100 120"),
    ("cu128 cu129", "2.11", "75 80 86 90 100 120"),
    ("cu130 cu132 cu134 cu135", "2.9", "75 80 86 90 100 120"),
)
GPUS = {
    "linux-x86_64": _X86_64,
    "win32-x86_64": _X86_64,  # RELEASE.md gives one list for both.
    "linux-aarch64": (
        ("cu126", "2.6", "90"),
        ("cu128 cu129", "2.7", "90 100 120"),
        ("cu126", "2.9", "80 90"),
        ("cu128 cu129", "2.9", "80 90 100 120"),
        ("cu130 cu132 cu134 cu135", "2.9", "80 90 100 110 120"),
    ),
}

# The metadata of these packages names the torch that each release was built for.
DECLARE_THEIR_TORCH = ("torchvision", "torchaudio", "torchtext", "xformers")

# The torch that a release goes with, where its metadata is silent or wrong. None means that the
# release must not be advised. Where several releases go with one torch, the first and the last
# suffice, and neither may have a "*".
TORCH_OF_RELEASES: dict[str, dict[str, str | None]] = {
    # 2.11.0 names no torch. 2.11.1 declares ">=2.11", but needs functions that 2.13 added to the
    # stable ABI. Source: their wheels.
    "torchaudio": {"2.11.0": ">=2.11", "2.11.1": ">=2.13"},
    # It declares ">=2.3.0", but needs symbols that torch 2.4 lacks. Source: its wheel.
    "torchtext": {"0.18.0": "==2.3.*"},
    # 0.0.13 names no upper limit, though it uses torch's C++. 0.0.35 is older than CUDA 13.2,
    # below which torch 2.15 has no build. The kernels of 0.0.36 are in mslk, of which PyPI has only
    # a placeholder. Source: their wheels.
    "xformers": {"0.0.13": None, "0.0.35": ">=2.10,<2.15", "0.0.36": None},
    # Source: the README of torchcodec 1.0.0.
    "torchcodec": {
        "0.0.3": "==2.4.*", "0.1.*": "==2.5.*", "0.2.*": "==2.6.*", "0.5.*": "==2.7.*",
        "0.7.*": "==2.8.*", "0.9.*": "==2.9.*", "0.10.*": "==2.10.*", "0.12": ">=2.11",
        "1.0.0": ">=2.11",
    },
    # Source: torchao/__init__.py from 0.13 on. Before that, the symbols that its wheels need: its
    # table of compatibility gives 0.12 to older torches, but for the Python code alone.
    "torchao": {
        "0.7.*": "==2.5.*", "0.9.*": "==2.6.*", "0.11.*": "==2.7.*", "0.13.*": "==2.8.*",
        "0.14.1": "==2.9.0", "0.15.*": "==2.9.1", "0.16.*": "==2.10.*", "0.17": ">=2.11",
        "0.18.0": ">=2.11",
    },
    # Source: docs.pytorch.org/FBGEMM/general/Releases. PyPI has none after 1.9.
    "fbgemm-gpu": {
        "0.4.*": "==2.0.*", "0.5.*": "==2.1.*", "0.6.*": "==2.2.*", "0.7.*": "==2.3.*",
        "0.8.*": "==2.4.*", "1.0.*": "==2.5.*", "1.1.*": "==2.6.*", "1.2.*": "==2.7.*",
        "1.3.*": "==2.8.*", "1.4.*": "==2.9.*", "1.5.*": "==2.10.*", "1.6.*": "==2.11.*",
        "1.7.*": "==2.12.*", "1.8.*": "==2.13.*", "1.9.*": "==2.14.*", "1.10.*": "==2.15.*",
        "1.11.*": "==2.16.*",
    },
}  # fmt: skip
