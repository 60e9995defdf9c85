"""Packages that users compile against their own torch, where no wheel fits it."""

from abicheck.knowledge.recipes.model import Recipe


def _as_flash_attn_spells(gpus: list[int]) -> str:
    """Name the first chip of each GPU's generation, since its setup.py knows no others."""
    return ";".join(dict.fromkeys(str(gpu // 10 * 10) for gpu in gpus))


def _on_github(name: str, repository: str, module: str, *switches: str) -> Recipe:
    """Return the recipe of a package that downloads its wheel, unless `switches` are set."""
    releases = f"https://github.com/{repository}/releases"
    return Recipe(
        name,
        (name.replace("-", "_"), module),
        f"setup.py of github.com/{repository}",
        page=releases + "/expanded_assets/v{version}",
        downloads=releases,
        variables=dict.fromkeys(switches, "TRUE"),
        architecture_variable=None,
        build_requirements=("ninja", "packaging", "wheel"),
    )


def _of_pyg(name: str, *build_requirements: str) -> Recipe:
    return Recipe(
        name,
        (name.replace("-", "_"),),
        "PyG's installation guide, and setup.py of pytorch_scatter and pyg-lib",
        page="https://data.pyg.org/whl/torch-{torch}.0+{cuda}.html",
        downloads="https://data.pyg.org/whl",
        cuda_variables={"FORCE_CUDA": "1"},
        build_requirements=build_requirements,
    )


def _from_git(name: str, repository: str, *modules: str, folder: str = "") -> Recipe:
    """Return the recipe of a package whose source is not on PyPI, though its name may be."""
    return Recipe(
        name,
        modules or (name.replace("-", "_"),),
        f"the README and setup.py of github.com/{repository}",
        build_requirements=("ninja", "wheel"),
        has_sdist=False,
        repository=f"git+https://github.com/{repository}.git"
        + (f"#subdirectory={folder}" if folder else ""),
    )


# Later headers need C++20. The sdists of flash-attn 2.8.3.post2, mamba-ssm 2.3.2.post1, mmcv 2.2.0,
# natten 0.21.7 and gsplat 1.5.3 ask for C++17. That of causal-conv1d does so only for ROCm.
_LAST_TORCH_FOR_CXX17 = "2.13"
_FORCE_CUDA = {"FORCE_CUDA": "1"}
_OWN_ATTENTION = "most programs then use torch's own attention"
_LARGE_MODEL_TRAINERS = ("megatron", "nemo", "verl", "cosmos", "colossalai", "opensora")
_MMCV = Recipe(
    "mmcv",
    ("mmcv",),
    "mmcv's installation guide and setup.py",
    page="https://download.openmmlab.com/mmcv/dist/{cuda}/torch{torch}.0/index.html",
    variables={"MMCV_WITH_OPS": "1"},
    cuda_variables=_FORCE_CUDA,
    build_requirements=("packaging", "psutil", "setuptools<81"),  # It imports pkg_resources.
    sdist_up_to=_LAST_TORCH_FOR_CXX17,
)
RECIPES = (
    _on_github(
        "flash-attn",
        "Dao-AILab/flash-attention",
        "flash_attn_2_cuda",
        "FLASH_ATTENTION_FORCE_BUILD",
    )._replace(
        modules=("flash_attn", "flash_attn_2_cuda", "flash_attn_cuda"),
        architecture_variable="FLASH_ATTN_CUDA_ARCHS",
        spell_architectures=_as_flash_attn_spells,
        build_requirements=("ninja", "packaging", "psutil", "wheel"),
        is_heavy=True,
        sdist_up_to=_LAST_TORCH_FOR_CXX17,
        newer_source="git+https://github.com/Dao-AILab/flash-attention.git",
        conservative_release="2.7.4.post1",
        without=_OWN_ATTENTION,
        on_windows="take a community's wheel, as from "
        "https://github.com/mjun0812/flash-attention-prebuild-wheels/releases",
    ),
    _on_github(
        "mamba-ssm",
        "state-spaces/mamba",
        "selective_scan_cuda",
        "MAMBA_FORCE_BUILD",
        "MAMBA_KEEP_CUDA_BUILD",  # Without this, its later releases leave the kernels out.
    )._replace(sdist_up_to=_LAST_TORCH_FOR_CXX17),
    _on_github(
        "causal-conv1d",
        "Dao-AILab/causal-conv1d",
        "causal_conv1d_cuda",
        "CAUSAL_CONV1D_FORCE_BUILD",
    ),
    _of_pyg("pyg-lib", "cmake", "ninja")._replace(has_sdist=False, modules=("pyg_lib", "libpyg")),
    _of_pyg("torch-cluster"),
    _of_pyg("torch-scatter"),
    _of_pyg("torch-sparse"),
    _of_pyg("torch-spline-conv"),
    _MMCV,
    _MMCV._replace(name="mmcv-full", modules=()),  # Its name before release 2.
    Recipe(
        "transformer-engine-torch",
        ("transformer_engine", "transformer_engine_torch", "transformer_engine_extensions"),
        "Transformer Engine's installation guide",
        variables={"NVTE_PYTORCH_FORCE_BUILD": "TRUE"},
        architecture_variable=None,
        build_requirements=("ninja", "pybind11", "wheel"),
        needed_by=_LARGE_MODEL_TRAINERS,
        without="accelerate, peft and transformers import it only because it is there",
    ),
    Recipe(
        "deepspeed",
        ("deepspeed",),
        "DeepSpeed's guide to advanced installation",
        variables={"DS_BUILD_OPS": "0"},  # It then compiles each op on first use.
        build_requirements=("ninja", "wheel"),
        without="transformers and accelerate import it only because it is there",
    ),
    Recipe(
        "natten",
        ("natten", "libnatten"),
        "natten.org/install",
        downloads="https://whl.natten.org",
        architecture_variable="NATTEN_CUDA_ARCH",
        build_requirements=("cmake", "ninja", "wheel"),
        sdist_up_to=_LAST_TORCH_FOR_CXX17,
    ),
    Recipe(
        "gsplat",
        ("gsplat", "gsplat_cuda"),
        "gsplat's README",
        downloads="https://docs.gsplat.studio/whl",
        build_requirements=("ninja", "wheel"),
        sdist_up_to=_LAST_TORCH_FOR_CXX17,
        newer_source="git+https://github.com/nerfstudio-project/gsplat.git",
    ),
    Recipe(
        "gptqmodel",
        ("gptqmodel", "gptqmodel_marlin_kernels", "gptqmodel_exllamav2_kernels"),
        "GPTQModel's README",
        build_requirements=("ninja", "wheel"),
    ),
    _from_git(
        "apex",
        "NVIDIA/apex",
        *("apex", "amp_C", "apex_C", "fused_layer_norm_cuda", "fused_adam_cuda"),
        *("fused_weight_gradient_mlp_cuda", "scaled_upper_triang_masked_softmax_cuda"),
        *("scaled_masked_softmax_cuda", "scaled_softmax_cuda", "fused_dense_cuda"),
    )._replace(
        variables={"APEX_CPP_EXT": "1", "APEX_CUDA_EXT": "1"},
        build_requirements=("ninja", "packaging", "wheel"),
        needed_by=_LARGE_MODEL_TRAINERS,
        without="transformers and most others then use torch's own layers",
    ),
    _from_git("detectron2", "facebookresearch/detectron2")._replace(cuda_variables=_FORCE_CUDA),
    _from_git("pytorch3d", "facebookresearch/pytorch3d")._replace(cuda_variables=_FORCE_CUDA),
    _from_git("sageattention", "thu-ml/SageAttention")._replace(
        without="start the program without its option for SageAttention",
        on_windows="take its port from https://github.com/woct0rdho/SageAttention/releases",
    ),
    _from_git(
        "tinycudann",
        "NVlabs/tiny-cuda-nn",
        *("tinycudann", "tinycudann_bindings"),
        folder="bindings/torch",
    )._replace(
        architecture_variable="TCNN_CUDA_ARCHITECTURES",
        spell_architectures=lambda gpus: ",".join(map(str, gpus)),
        build_requirements=("ninja", "setuptools<81", "wheel"),
    ),
    _from_git("nvdiffrast", "NVlabs/nvdiffrast", "nvdiffrast", "_nvdiffrast_c"),
    _from_git(
        "flash-attn-3",
        "Dao-AILab/flash-attention",
        "flash_attn_3",
        "flash_attn_3_cuda",
        folder="hopper",
    )._replace(is_heavy=True, architecture_variable=None, without=_OWN_ATTENTION),
    _from_git("groundingdino", "IDEA-Research/GroundingDINO"),
    _from_git("sam-2", "facebookresearch/sam2", "sam2")._replace(
        cuda_variables={"SAM2_BUILD_ALLOW_ERRORS": "0"}
    ),
    _from_git(
        "auto-gptq",
        "AutoGPTQ/AutoGPTQ",
        *("auto_gptq", "autogptq_cuda_64", "autogptq_cuda_256"),
        *("exllama_kernels", "exllamav2_kernels"),
    )._replace(
        build_requirements=("gekko", "ninja", "numpy", "wheel"),
        without="it is no longer maintained, and transformers now uses gptqmodel",
    ),
    _from_git(
        "autoawq-kernels", "casper-hansen/AutoAWQ_kernels", "awq_ext", "exl_ext", "exlv2_ext"
    )._replace(without="AutoAWQ then uses its Triton kernels"),
    _from_git("exllamav2", "turboderp-org/exllamav2", "exllamav2", "exllamav2_ext")._replace(
        downloads="https://github.com/turboderp-org/exllamav2/releases"
    ),
    _from_git("kaolin", "NVIDIAGameWorks/kaolin")._replace(
        page="https://nvidia-kaolin.s3.us-east-2.amazonaws.com/torch-{torch_patch}_{cuda}.html",
        variables={"IGNORE_TORCH_VER": "1"},
        cuda_variables=_FORCE_CUDA,
        build_requirements=("cython", "ninja", "setuptools<81", "wheel"),
    ),
)
