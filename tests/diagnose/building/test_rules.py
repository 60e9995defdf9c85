"""When each compiler counts as used, and the faults that need a release or a machine we lack."""

import os
import shutil
import socket
from dataclasses import replace

import pytest

from abicheck.diagnose.building import jit_toolchain
from abicheck.machine import cluster
from abicheck.sources.live.read import read_runtime
from support import codes, library, scan
from support.scenes import scene_with

pytestmark = pytest.mark.slow

NO_TOOLS = {"PATH": ""}


def install_torch(venv, cuda="12.8", pin='triton==3.5.1; platform_system == "Linux"'):
    version = f"__version__ = '2.9.1'\ncuda = {cuda!r}\nhip = None\n"
    files = {"torch/__init__.py": "", "torch/version.py": version}
    venv.install("torch", "2.9.1", files, requires=[pin] if pin else [])


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def ptxas(path, release):
    """If it is run, it leaves a file beside itself."""
    return program(path, f'touch "$0.ran" # Cuda compilation tools, release {release}, V1')


def install_triton(venv, version="3.5.1", name="triton", **tools):
    folder = venv.site / "triton/backends/nvidia/bin"
    for tool, release in tools.items():
        ptxas(folder / tool.replace("_", "-"), release)
    venv.install(name, version, {"triton/__init__.py": ""})
    return folder


def toolkit(folder, release, *libraries):
    program(folder / "bin/nvcc", f'[ "$1" = --version ] && echo "release {release}, V1"')
    for name in libraries:
        library(folder / name)
    return folder


def fill(root, name="entry/file"):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text("")
    return root


@pytest.fixture
def used(venv):
    """An environment whose Triton, once it is installed, is in use."""
    install_torch(venv)
    venv.install("liger-kernel")
    return venv


def test_a_scan_reports_these_as_warnings(venv):
    install_triton(venv, ptxas="12.8")
    assert codes(scan("--gpu", "121", python=venv.python, env=NO_TOOLS).report) == []
    venv.install("liger-kernel")
    result = scan("--gpu", "121", python=venv.python, env=NO_TOOLS)
    assert codes(result.report) == ["toolchain/no-c-compiler", "toolchain/triton-ptxas"]
    assert result.status == 0


def test_being_installed_is_not_being_used(venv, check, home):
    install_torch(venv, cuda=None)
    install_triton(venv, "3.2.0", ptxas="12.4")
    venv.install("apache-tvm-ffi")
    # This much is left by imports alone.
    for folder in ("inductor", ".triton/cache", ".triton/autotune"):
        (home / folder).mkdir(parents=True)
    fill(home / ".cache/tvm-ffi", "libtorch_c_dlpack_addon_torch29-cpu.so")
    assert check(venv.python, gpu="sm_120", **NO_TOOLS) == {}


def test_another_environments_cache_is_no_use_of_ours(venv, check, home):
    for root in (".triton/cache", ".cache/flashinfer", ".cache/tvm-ffi", "inductor"):
        fill(home / root)
    assert check(venv.python, gpu="sm_90", **NO_TOOLS) == {}


def test_a_cache_or_a_package_shows_use(venv, check, home, tmp_path):
    install_triton(venv)
    root = fill(tmp_path / "cache")
    found = check(venv.python, TRITON_CACHE_DIR=root, **NO_TOOLS)
    assert found["no-c-compiler"].evidence[-1] == ("its cache", str(root))
    venv.install("vllm")
    assert check(venv.python, **NO_TOOLS)["no-c-compiler"].evidence[-1] == ("used by", "vllm")
    # A scan of named paths is about those alone.
    assert check(venv.python, home, TRITON_CACHE_DIR=root, **NO_TOOLS) == {}
    assert check(venv.python, root / "entry", TRITON_CACHE_DIR=root, **NO_TOOLS)


def test_inductor_needs_a_cxx_compiler_only_for_the_cpu(venv, check, home):
    install_torch(venv)
    fill(home / "inductor", "ab/kernel.py")
    assert check(venv.python, **NO_TOOLS) == {}
    fill(home / "inductor", "cd/kernel.main.cpp")
    assert "torch.compile" in check(venv.python, **NO_TOOLS)["no-compiler"].message


def test_a_fault_that_two_compilers_share_is_reported_once(venv, home):
    install_torch(venv, cuda=None)
    install_triton(venv)
    venv.install("unsloth")
    runtime = read_runtime(str(venv.python))
    scene = scene_with(replace(runtime, python=runtime.python._replace(base_prefix=str(home))))
    (finding,) = jit_toolchain.diagnose(scene)
    assert finding.code == "toolchain/no-python-headers"
    assert jit_toolchain.news([finding], known=[finding]) == []
    assert jit_toolchain.news([finding], known=[]) == [finding]


@pytest.mark.parametrize(("version", "is_refused"), [("3.3.1", False), ("3.4.0", True)])
def test_a_cxx_compiler_as_cc(venv, check, version, is_refused):
    install_triton(venv, version)
    venv.install("sglang")
    assert bool(check(venv.python, CC="g++")) == is_refused


@pytest.mark.parametrize(
    ("version", "tools", "gpu", "driver", "said"),
    [
        ("3.5.1", {"ptxas": "12.8"}, "120", "570", None),
        ("3.5.1", {"ptxas": "12.8"}, "121", "580", "does not know sm_121"),
        ("3.5.1", {"ptxas": "12.8"}, "130", "600", None),  # newer than our table
        ("3.5.1", {"ptxas": "12.8"}, "80", "470", "needs driver 525"),
        ("3.5.1", {}, "121", "580", None),  # a build that finds its ptxas elsewhere
        ("3.3.1", {"ptxas": "12.4", "ptxas_blackwell": "12.8"}, "120", "570", None),
        ("3.3.1", {"ptxas": "12.4", "ptxas_blackwell": "12.8"}, "121", "580", "Triton 3.4 or"),
        ("3.2.0", {"ptxas": "12.4"}, "120", "570", "Triton 3.3 or"),
        ("3.8.0", {"ptxas": "12.9", "ptxas_blackwell": "13.3"}, "90", "570", None),
        ("3.8.0", {"ptxas": "12.9", "ptxas_blackwell": "13.3"}, "120", "570", "needs driver 580"),
    ],
)
def test_tritons_own_ptxas(venv, check, version, tools, gpu, driver, said):
    folder = install_triton(venv, version, **tools)
    venv.install("sglang")
    finding = check(venv.python, gpu=gpu, driver=driver).get("triton-ptxas")
    assert said in f"{finding.message} {finding.fix.summary}" if said else finding is None
    assert not list(folder.glob("*.ran"))


def test_the_ptxas_that_is_advised_suits_the_gpu_and_triton(venv, check, after_fix, tmp_path):
    install_triton(venv, "3.4.0", ptxas="12.8")
    venv.install("sglang")
    too_new = ptxas(tmp_path / "cuda/bin/ptxas", "13.0")
    variables = {"CUDA_HOME": tmp_path / "cuda", "TRITON_PTXAS_PATH": too_new}
    assert "too new" in check(venv.python, gpu="90", **variables)["triton-ptxas"].message
    ptxas(venv.site / "nvidia/cuda_nvcc/bin/ptxas", "12.9")
    cured = after_fix(check(venv.python, gpu="121", **variables)["triton-ptxas"], **variables)
    assert cured["TRITON_PTXAS_PATH"] != str(too_new)
    assert check(venv.python, gpu="121", **cured) == {}


@pytest.mark.parametrize("harm", [os.unlink, lambda path: path.chmod(0o644)])
def test_a_ptxas_that_is_gone_or_cannot_run(used, check, harm):
    harm(install_triton(used, ptxas="12.8") / "ptxas")
    assert "triton==3.5.1" in check(used.python, gpu="90")["triton-ptxas"].fix.commands[-1]


def test_a_variable_that_names_no_file_is_passed_over_as_triton_does(used, check):
    install_triton(used, ptxas="12.8")
    assert check(used.python, gpu="90", TRITON_PTXAS_PATH="/no/such/ptxas") == {}


@pytest.mark.parametrize(("version", "is_faulted"), [("3.5.0", False), ("3.6.0", True)])
def test_tritons_release_against_torchs_pin(used, check, version, is_faulted):
    install_triton(used, version)
    found = check(used.python)
    assert list(found) == ["triton-release"] * is_faulted
    if is_faulted:
        assert found["triton-release"].fix.commands[-1].endswith("--no-deps triton==3.5.1")
        used.install("kernels", requires=["triton>=3.6"])
        fix = check(used.python)["triton-release"].fix
        assert ("kernels" in fix.summary, fix.commands) == (True, ())


def test_a_torch_without_a_pin_faults_only_triton_for_windows(venv, check):
    install_torch(venv, pin=None)
    venv.install("unsloth")
    info = install_triton(venv, "3.8.0").parents[3] / "triton-3.8.0.dist-info"
    assert check(venv.python) == {}
    shutil.rmtree(info)
    install_triton(venv, "3.8.0.post29", "triton-windows")
    assert "triton-windows==3.5.*" in check(venv.python)["triton-release"].fix.commands[-1]


@pytest.fixture
def bare_driver(tmp_path):
    """A driver as a container is often given it, without the name that `-lcuda` asks for."""
    if shutil.which("nvidia-smi"):
        pytest.skip("this machine has a driver, which the linker would find")
    return library(tmp_path / "driver/libcuda.so.1").parent


@pytest.mark.parametrize(("version", "links"), [("3.5.1", False), ("3.6.0", True)])
def test_the_name_that_triton_links(venv, check, after_fix, bare_driver, version, links):
    install_triton(venv, version)
    venv.install("sglang")
    found = check(venv.python, LD_LIBRARY_PATH=bare_driver)
    assert list(found) == ["no-libcuda"] * (not links)
    if not links:
        cured = after_fix(found["no-libcuda"], LD_LIBRARY_PATH=bare_driver)
        assert check(venv.python, **cured) == {}
        library(bare_driver / "user.so", flags=["-lcuda", f"-L{cured['TRITON_LIBCUDA_PATH']}"])


@pytest.fixture
def flashinfer(venv, check):
    install_torch(venv)
    venv.install("flashinfer-python")
    program(venv.root / "bin/ninja", "")
    return lambda **options: check(venv.python, **options)


def test_flashinfer_needs_nvcc_unless_it_builds_nothing(flashinfer, venv, tmp_path):
    assert flashinfer(CUDA_HOME=tmp_path) == {} or shutil.which("nvidia-smi")
    assert list(flashinfer(gpu="90", CUDA_HOME=tmp_path)) == ["no-nvcc"]
    assert flashinfer(gpu="90", CUDA_HOME=tmp_path, FLASHINFER_DISABLE_JIT="1") == {}
    venv.install("flashinfer-jit-cache")
    assert flashinfer(gpu="90", CUDA_HOME=tmp_path) == {}


@pytest.mark.parametrize(
    ("release", "gpu", "faults"),
    [
        ("13.0", "90", []),  # not torch's CUDA, which is no fault here
        ("11.8", "80", ["nvcc-mismatch"]),
        ("12.8", "121", ["unsupported-architecture"]),
    ],
)
def test_flashinfers_nvcc(flashinfer, tmp_path, release, gpu, faults):
    home = toolkit(tmp_path, release, "lib64/libcudart.so", "lib64/stubs/libcuda.so")
    assert list(flashinfer(gpu=gpu, CUDA_HOME=home)) == faults


def test_flashinfers_own_variable_for_nvcc(flashinfer, tmp_path):
    home = toolkit(tmp_path / "old", "11.8", "lib64/libcudart.so", "lib64/stubs/libcuda.so")
    nvcc = toolkit(tmp_path / "new", "12.8") / "bin/nvcc"
    assert flashinfer(gpu="90", CUDA_HOME=home, FLASHINFER_NVCC=nvcc) == {}
    found = flashinfer(gpu="90", CUDA_HOME=home, FLASHINFER_NVCC="/no/nvcc")
    assert found["no-nvcc"].fix.commands == ("unset FLASHINFER_NVCC",)


def test_flashinfer_with_a_toolkit_laid_out_as_condas(flashinfer, after_fix, bare_driver, tmp_path):
    lib = "targets/x86_64-linux/lib"
    home = toolkit(tmp_path / "cuda", "12.8", f"{lib}/libcudart.so", f"{lib}/stubs/libcuda.so")
    variables = {"CUDA_HOME": home, "LD_LIBRARY_PATH": bare_driver}
    found = flashinfer(**variables)
    assert "no-libcuda" in found
    for finding in found.values():
        variables = after_fix(finding, **variables)
    assert flashinfer(**variables) == {}


def test_tvm_ffi_needs_nvcc_only_where_it_has_built_cuda(venv, check, home, tmp_path):
    install_torch(venv)
    venv.install("apache-tvm-ffi")
    root = fill(home / ".cache/tvm-ffi", "add_1/main.cpp")
    variables = {"CUDA_HOME": tmp_path, **NO_TOOLS}
    assert list(check(venv.python, **variables)) == ["no-compiler", "no-ninja"]
    fill(root, "add_2/cuda.cu")
    assert "tvm-ffi" in check(venv.python, **variables)["no-nvcc"].message


@pytest.fixture
def home_on_nfs(home, monkeypatch):
    """A test cannot mount a file system, so the kernel's answer is replaced."""
    monkeypatch.setattr(cluster, "file_system_of", lambda p: "nfs4" if str(home) in p else "ext4")


@pytest.mark.parametrize(
    ("job", "is_shared"),
    [
        ({"SLURM_JOB_NUM_NODES": "2"}, True),
        ({"WORLD_SIZE": "16", "LOCAL_WORLD_SIZE": "8"}, True),
        ({"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_LOCAL_SIZE": "1"}, True),
        ({}, False),
        ({"WORLD_SIZE": "8", "LOCAL_WORLD_SIZE": "8", "SLURM_JOB_NUM_NODES": "1"}, False),
        ({"WORLD_SIZE": "8", "PET_NNODES": "1:4"}, False),
        ({"SLURM_JOB_NUM_NODES": "2", "TRITON_CACHE_MANAGER": "mine:Manager"}, False),
    ],
)
def test_a_cache_that_machines_share(used, check, after_fix, home_on_nfs, job, is_shared):
    install_triton(used)
    found = check(used.python, **job)
    assert list(found) == ["shared-by-machines"] * is_shared
    if is_shared:
        assert check(used.python, **after_fix(found["shared-by-machines"], **job)) == {}


def test_a_cache_for_each_machine_is_not_shared(used, check, home, home_on_nfs):
    install_triton(used)
    job = {"SLURM_JOB_NUM_NODES": "4", "SLURM_NODEID": "3"}
    for name in ("node3", socket.gethostname()):
        assert check(used.python, TRITON_CACHE_DIR=home / name, **job) == {}
    assert check(used.python, TRITON_CACHE_DIR=home / "job-1234", **job)
