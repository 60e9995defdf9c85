"""An entry with no code for the GPU is rebuilt for it."""

import os
import shlex

import pytest

from abicheck.repair.caches import journal
from support import Venv, abicheck, codes, library, scan
from support.caches import TAG, entry, ninja, outcomes, repair
from support.gpu_code import KERNEL, machine, require_nvcc

pytestmark = pytest.mark.slow

_CUDA = """
nvcc = {nvcc}
cuda_cflags = -Xcompiler -fPIC -gencode=arch=compute_80,code=sm_80
rule cuda_compile
  command = $nvcc $cuda_cflags -c $in -o $out
build kernel.cuda.o: cuda_compile {folder}/kernel.cu
"""
# What nvcc's start-up code calls, so that the entry loads without a CUDA runtime.
_REGISTRATION = """
__cudaRegisterFatBinary __cudaRegisterFatBinaryEnd __cudaUnregisterFatBinary __cudaInitModule
__cudaRegisterFunction __cudaPopCallConfiguration __cudaGetKernel __cudaLaunchKernel
cudaLaunchKernel
"""


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    made = Venv(tmp_path_factory.mktemp("env"))
    source = "".join(f"long {name}() {{ return 0; }}" for name in _REGISTRATION.split())
    runtime = library(made.torch_lib / "libregistration.so", source)
    made.install_torch("2.14.1+cu130", cuda="13.0", global_needs=[runtime])
    return made


@pytest.fixture
def folder(env, cache):
    folder = entry(cache, env, build=False, tag=TAG.replace("cpu", "cu130"))
    (folder / "kernel.cu").write_text(KERNEL)
    text = (folder / "build.ninja").read_text().replace("link main.o", "link kernel.cuda.o main.o")
    (folder / "build.ninja").write_text(text + _CUDA.format(nvcc=require_nvcc(), folder=folder))
    ninja(folder)
    return folder


def test_the_advised_repair_adds_the_gpu_and_lasts(env, folder):
    (finding,) = scan(folder, "--gpu=9.0", python=env.python).binary()["findings"]
    words = shlex.split(finding["fix"]["commands"][0])
    result = abicheck(*words[words.index("repair") :], "--format=json")
    assert (result.status, outcomes(result)) == (0, [("recompile", "done")])
    assert result.binary()["built_for"]["gpu"] == ["sm_80", "sm_90"]
    assert "no work to do" in ninja(folder)
    assert journal.latest(str(folder)).runtime["machine"]["gpus"] == ["sm_90"]
    assert outcomes(repair(env, "--undo")) == [("undo", "done")]
    assert scan(folder, python=env.python).binary()["built_for"]["gpu"] == ["sm_80"]


def test_a_login_nodes_gpu_is_not_taken_for_the_jobs(env, folder, tmp_path):
    (tmp_path / "sbatch").touch(0o755)
    login = machine(tmp_path, (75, "Tesla T4")) | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert "jit-cache/login-node" in codes(repair(env, "--dry-run", env=login).report)
    told = repair(env, "--dry-run", "--gpu=90", env=login)
    assert outcomes(told) == [("recompile", "planned")]


def test_a_gpu_that_nvcc_has_dropped(env, folder):
    result = repair(env, "--gpu=30")
    assert outcomes(result) == [("recompile", "failed")]
    assert "cannot compile for sm_30" in result.stdout
