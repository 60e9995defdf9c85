"""CPU builds that are asked to use a GPU. Source: each package's code and installation guide."""

from abicheck.logs.rules.common import (
    CONDA,
    MATCHING_TOOLKIT,
    ON_JETSON,
    ON_MACOS,
    PIP,
    TORCH_INDEX,
    UNINSTALL,
)
from abicheck.logs.rules.model import Weight, fix, rule, when

_ON_A_MAC = when(ON_MACOS, "a Mac has no CUDA: use the device 'mps' or 'cpu' in place of 'cuda'")

# fmt: off
RULES = (
    rule("torch-abi/cpu-only-torch", Weight.CAUSE, "this torch is a CPU-only build", """
         Torch not compiled with CUDA enabled
         PyTorch is not linked with support for cuda devices
         module 'torch._C' has no attribute '_cuda_
         Cannot initialize CUDA without ATen_cuda library
         Could not run 'aten::empty{word}' with arguments from the 'CUDA' backend
         """, "with an NVIDIA GPU, install a CUDA build (cu126 for cards before the RTX 20s)",
         f"{PIP} --force-reinstall torch torchvision torchaudio --index-url {TORCH_INDEX}/cu128",
         otherwise=[fix("without one, use the device 'cpu', or 'mps' on a Mac")],
         cases=[_ON_A_MAC, when(ON_JETSON, "install NVIDIA's torch for this JetPack, as PyPI's has "
                                "no code for a Jetson's GPU")]),
    rule("torch-abi/other-variant", Weight.SYMPTOM,
         "torchvision is a CPU build, and is given CUDA tensors", """
         Could not run 'torchvision::{any} with arguments from the 'CUDA' backend
         """, "install torchvision from the index that torch came from", f"{UNINSTALL} torchvision",
         f'{PIP} torchvision "torch==${{TORCH}}" --index-url "{TORCH_INDEX}/${{BUILD}}"'),
    rule("torch-abi/other-variant", Weight.SYMPTOM, "mmcv was built without its CUDA ops", """
         implementation for device cuda:{any} not found
         """, "install the same mmcv release again (mmcv-full before 2), from OpenMMLab's page for "
         "this torch and CUDA",
         f"{PIP} --force-reinstall --no-deps --no-cache-dir mmcv -f "
         f'"https://download.openmmlab.com/mmcv/dist/${{BUILD}}/torch${{TORCH_MINOR}}.0/index.html"'),
    rule("torch-abi/other-variant", Weight.SYMPTOM,
         "a package was built without CUDA, because its build saw no GPU or toolkit", """
         Not compiled with CUDA support
         Not compiled with GPU support
         is not compiled with GPU support
         """, "with CUDA_HOME at a toolkit of torch's CUDA version, remove the package and its "
         "build folder, and install it again with --no-build-isolation --no-cache-dir and this set",
         "export FORCE_CUDA=1", otherwise=[MATCHING_TOOLKIT],
         cases=[when("torch_scatter\n torch_sparse\n torch_cluster", "install PyG's wheels for "
                     "this torch and CUDA", f"{PIP} --force-reinstall --no-deps --no-cache-dir "
                     "torch-scatter torch-sparse torch-cluster -f "
                     f'"https://data.pyg.org/whl/torch-${{TORCH_MINOR}}.0+${{BUILD}}.html"')]),
    rule("toolchain/built-without-gpu", Weight.REMARK,
         "the ONNX Runtime that loads is the CPU one; the two packages share one folder", """
         Specified provider 'CUDAExecutionProvider' is not in available provider names
         """, "remove both, and install only the GPU one",
         f"{UNINSTALL} onnxruntime onnxruntime-gpu", f"{PIP} onnxruntime-gpu", confidence="likely",
         cases=[when(ON_MACOS + "\n CoreMLExecutionProvider",
                     "a Mac has no CUDA: ask for CoreMLExecutionProvider")]),
    rule("toolchain/built-without-gpu", Weight.REMARK, "llama.cpp was built without a GPU back end",
         """
         not compiled with GPU offload support
         llama.cpp was compiled without support for GPU offload
         llama.cpp was compiled without CUDA
         """, "build it again with CUDA, which needs the toolkit (for llama.cpp itself, give cmake "
         "the same flag)", 'export CMAKE_ARGS="-DGGML_CUDA=on"',
         f"{PIP} --force-reinstall --no-deps --no-cache-dir llama-cpp-python", confidence="likely"),
    rule("toolchain/built-without-gpu", Weight.CAUSE, "this CTranslate2 has no CUDA", """
         This CTranslate2 package was not compiled with CUDA support
         """, "pass device='cpu'. Only its x86-64 wheels have CUDA, so on Arm build it from source "
         "with -DWITH_CUDA=ON -DWITH_CUDNN=ON"),
    rule("toolchain/built-without-gpu", Weight.REMARK, "this jaxlib has no CUDA", """
         but a CUDA-enabled jaxlib is not installed
         """, "install JAX's CUDA plug-in. Beside a torch for CUDA 13 write cuda13, or its cuDNN "
         "is overwritten", f'{PIP} --upgrade "jax[cuda12]"', confidence="likely"),
    rule("toolchain/built-without-gpu", Weight.CAUSE, "this Faiss is the CPU build", """
         module 'faiss' has no attribute 'StandardGpuResources'
         module 'faiss' has no attribute 'GpuIndex
         module 'faiss' has no attribute 'GpuMultipleClonerOptions'
         """, "replace it with the GPU build", f"{UNINSTALL} faiss-cpu", f"{CONDA} faiss-gpu"),
    rule("toolchain/built-without-gpu", Weight.CAUSE, "this DGL is the CPU build", """
         Device API cuda is not enabled
         Device API gpu is not enabled
         """, "install it from DGL's page for this torch and CUDA", f"{UNINSTALL} dgl",
         f'{PIP} dgl -f "https://data.dgl.ai/wheels/torch-${{TORCH_MINOR}}/${{BUILD}}/repo.html"'),
    rule("toolchain/built-without-gpu", Weight.CAUSE, "this spconv is the CPU build", """
         not implemented for CPU ONLY build
         """, "replace it with the one for your CUDA (spconv-cu118 for CUDA 11)",
         f"{UNINSTALL} spconv cumm", f"{PIP} spconv-cu126"),
    rule("toolchain/built-without-gpu", Weight.CAUSE, "PyPI's OpenCV has no CUDA", """
         The library is compiled without CUDA support
         """, "use its CPU functions, or build OpenCV from source with -DWITH_CUDA=ON"),
)
# fmt: on
