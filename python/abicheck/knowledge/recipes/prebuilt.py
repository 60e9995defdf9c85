"""Packages that users take as wheels, where the cure is to choose the right one."""

from abicheck.knowledge.recipes.model import Recipe


def _as_flashinfer_spells(gpus: list[int]) -> str:
    return " ".join(f"{gpu // 10}.{gpu % 10}{'a' if gpu >= 90 else ''}" for gpu in gpus)


def _wheels(name: str, source: str, *modules: str) -> Recipe:
    return Recipe(name, modules or (name,), source, has_sdist=False)


def _beside_torch(name: str, first_torch: str, *modules: str) -> Recipe:
    """Return the recipe of a package that PyTorch's index has for each build of torch."""
    return _wheels(name, _METADATA, *modules)._replace(on_torchs_index_from=first_torch)


def _by_cuda(name: str, source: str, builds: dict[int, str], *modules: str) -> Recipe:
    return _wheels(name, source, *modules)._replace(for_cuda=builds, links_torch=False)


_METADATA = "the metadata of its wheels"
_SGL_KERNEL = _wheels("sgl-kernel", "SGLang's installation guide", "sgl_kernel")._replace(
    page="https://docs.sglang.io/whl/{cuda}/sgl-kernel/", pinned_by="sglang"
)
RECIPES = (
    # tools/torch_facts pairs the releases of these seven with torch's.
    _beside_torch("torchvision", "1.7"),
    _beside_torch("torchaudio", "1.10", "torchaudio", "libtorchaudio", "_torchaudio", "torio"),
    _wheels("torchtext", _METADATA, "torchtext", "libtorchtext"),
    _beside_torch("xformers", "2.1", "xformers", "xFormers", "_C_flashattention")._replace(
        without="most programs then use torch's own attention"
    ),
    _wheels("torchcodec", "its README", "torchcodec", "libtorchcodec", "TorchCodec")._replace(
        on_torchs_index_from="2.11"  # PyPI's wheels for these need CUDA, unlike the earlier ones.
    ),
    _wheels("torchao", "its table of compatibility, and torchao/__init__.py")._replace(
        without="only quantisation with torchao needs it"
    ),
    _wheels("fbgemm-gpu", "its table of releases", "fbgemm_gpu")._replace(
        on_torchs_index_from="2.0"
    ),
    Recipe(
        "flashinfer-jit-cache",
        ("flashinfer_jit_cache",),
        "docs.flashinfer.ai/installation.html",
        page="https://flashinfer.ai/whl/{cuda}/flashinfer-jit-cache/",
        architecture_variable="FLASHINFER_CUDA_ARCH_LIST",
        spell_architectures=_as_flashinfer_spells,
        has_sdist=False,
    ),
    _wheels("nunchaku", "its installation guide")._replace(
        downloads="https://github.com/nunchaku-tech/nunchaku/releases"
    ),
    _wheels("flashinfer-python", "its README", "flashinfer"),
    Recipe(
        "vllm",
        ("vllm",),
        "docs/getting_started/installation of github.com/vllm-project/vllm",
        page="https://wheels.vllm.ai/{version}/{cuda}/vllm/",
        downloads="https://github.com/vllm-project/vllm/releases",
        variables={"VLLM_USE_PRECOMPILED": ""},  # Some releases take any value, even 0, for yes.
        has_sdist=False,
        pinned_by="vllm",
        on_windows="run it in WSL 2 or on Linux",
    ),
    _SGL_KERNEL,
    _SGL_KERNEL._replace(  # Its name from release 0.4.
        name="sglang-kernel", modules=(), page="https://docs.sglang.io/whl/{cuda}/sglang-kernel/"
    ),
    _wheels("bitsandbytes", "knowledge/bitsandbytes.py")._replace(links_torch=False),
    _by_cuda(
        "ctranslate2",
        "faster-whisper's README",
        {11: "ctranslate2==3.24.0", 12: "ctranslate2>=4.5"},
        *("ctranslate2", "faster_whisper", "whisperx"),
    ),
    _by_cuda(
        "onnxruntime-gpu",
        "the requirements of its CUDA execution provider, and " + _METADATA,
        {
            11: "onnxruntime-gpu==1.18.0",
            12: "onnxruntime-gpu>=1.19,<1.27",
            13: "onnxruntime-gpu>=1.27",
        },
        *("onnxruntime", "onnxruntime_pybind11_state", "libonnxruntime_providers_cuda"),
    ),
    _by_cuda(
        "cupy",
        "CuPy's installation guide",
        {major: f"cupy-cuda{major}x" for major in (11, 12, 13)},
        *("cupy", "cupy_backends"),
    ),
    _by_cuda(
        "tensorrt",
        "TensorRT's installation guide",
        {major: f"tensorrt-cu{major}" for major in (11, 12, 13)},
        *("tensorrt", "tensorrt_bindings", "tensorrt_libs"),
    ),
    _by_cuda(
        "spconv", "its README", {11: "spconv-cu118", 12: "spconv-cu126"}, *("spconv", "cumm")
    ),
)  # fmt: skip
