"""A real module of tvm-ffi's and one of FlashInfer's, which tvm-ffi loads."""

import os
from pathlib import Path

import pytest

from support.jit import CompilingUser, cut, errors, state_of
from support.jobs import announced, repairs, succeeded

pytestmark = [pytest.mark.slow, pytest.mark.exhaustive]


@pytest.fixture
def python():
    if not os.environ.get("ABICHECK_TEST_VLLM_PYTHON"):
        pytest.skip("needs an interpreter with FlashInfer: set ABICHECK_TEST_VLLM_PYTHON")
    return Path(os.environ["ABICHECK_TEST_VLLM_PYTHON"])


def flashinfer_user(python, folder):
    """The toolkit is the one that came with FlashInfer's environment, laid out as CUDA_HOME."""
    if not os.environ.get("ABICHECK_TEST_CUDA_COMPAT"):
        pytest.skip("needs a libcuda to link against: set ABICHECK_TEST_CUDA_COMPAT")
    driver = Path(os.environ["ABICHECK_TEST_CUDA_COMPAT"], "cuda-compat")
    (toolkit,) = python.parents[1].glob("lib/*/site-packages/nvidia/cu13")
    home = folder / "cuda"
    for name in ("bin", "lib64"):
        (home / name).mkdir(parents=True)
    (home / "include").symlink_to(toolkit / "include")
    (home / "bin/nvcc").write_text(f'#!/bin/sh\nexec "{toolkit}/bin/nvcc" "$@"\n')
    (home / "bin/nvcc").chmod(0o755)
    (home / "lib64/libcudart.so").symlink_to(toolkit / "lib/libcudart.so.13")
    (home / "lib64/libcuda.so").symlink_to(driver / "libcuda.so")
    settings = {"CUDA_HOME": home, "FLASHINFER_CUDA_ARCH_LIST": "9.0a"}
    return CompilingUser(python, folder, "flashinfer_module.py", **settings)


@pytest.mark.parametrize("name", ["half", "quantization"], ids=["tvm-ffi", "FlashInfer"])
def test_a_module_is_ok_and_is_cured_when_cut_short(python, tmp_path, name):
    user = CompilingUser(python, tmp_path, "tvm_ffi_module.py")
    user = user if name == "half" else flashinfer_user(python, tmp_path)
    result = succeeded(user.job()).stdout
    library = user.one(f"{name}.so")
    before = state_of(library.parent)
    healthy = user.check("scan")
    assert (healthy.status, healthy.binary(library)["status"]) == (0, "ok")
    hooked = succeeded(user.job(hook=True))
    assert (hooked.stdout, "abicheck" in hooked.stderr) == (result, False)

    cut(library, 9000)
    assert user.job().status == -7
    assert errors(user.check("scan")) == ["wrong-platform/truncated"]
    assert repairs(user.check("repair")) == [("clear", "done")]
    assert succeeded(user.job()).stdout == result

    cut(library, 9000)
    ranks = user.ranks(2)
    assert [rank.stdout for rank in ranks] == [result] * 2
    assert sum(len(announced(rank)) for rank in ranks) == 1
    after = state_of(library.parent)
    assert all(after[path] == before[path] for path in before if path.suffix == ".o")


def test_a_compiler_that_is_too_new(python, gcc14, tmp_path):
    user = CompilingUser(python, tmp_path, "tvm_ffi_module.py", CXX=gcc14)
    hooked = succeeded(user.job(hook=True))
    assert (hooked.stdout, len(announced(hooked))) == ("result 21 True\n", 1)
    assert repairs(user.check("repair", "--undo")) == [("undo", "done")]
    assert "CXXABI_1.3.15" in user.job().stderr
    assert repairs(user.check("repair")) == [("relink", "done")]
    assert succeeded(user.job()).stdout == hooked.stdout

    cut(user.one("half.so"), 9000)
    assert repairs(user.check("repair")) == [("relink", "done")]
    assert succeeded(user.job()).stdout == hooked.stdout


def test_the_verdict_follows_what_ninja_makes_of_its_folder(python, tmp_path):
    user = CompilingUser(python, tmp_path, "tvm_ffi_module.py")
    result = succeeded(user.job()).stdout
    folder = user.one("half.so").parent

    cut(folder / "build.ninja", 0)
    assert user.check("scan", folder.parent).binary()["status"] == "ok"
    assert succeeded(user.job()).stdout == result

    cut(folder / "cpp_0.o", 0, zeros=True)
    (folder / "half.so").unlink()
    assert user.job().status == 1
    assert errors(user.check("scan", folder.parent)) == ["jit-cache/damaged"]
    assert succeeded(user.job(hook=True)).stdout == result

    cut(folder / "half.so", 4096, zeros=True)
    assert user.check("scan", folder.parent).status == 1
    assert user.check("scan", folder.parent, CXX="g++").status == 0
    assert succeeded(user.job(CXX="g++")).stdout == result
