"""Each fault is seen to stop the real compiler, and each fix to cure it. None needs a GPU."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from abicheck.diagnose.building.triton import ptxas_release
from abicheck.knowledge.triton import cuda_knows

pytestmark = pytest.mark.slow

LAUNCHER = "from triton.backends.nvidia.driver import CudaUtils; CudaUtils()"
KERNEL = """
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def total(x):
    tl.store(x, tl.sum(tl.load(x + tl.arange(0, 128)), 0))

triton.compile(triton.compiler.ASTSource(total, {"x": "*fp32"}), target=GPUTarget("cuda", %d, 32))
"""


@pytest.fixture
def fails(tmp_path):
    """Runs code from an empty cache, and returns its errors if it fails."""

    def errors(python, code, **variables):
        (tmp_path / "job.py").write_text(code)
        given = {"TRITON_CACHE_DIR": tempfile.mkdtemp(dir=tmp_path), **variables}
        environment = {**os.environ, **{name: str(value) for name, value in given.items()}}
        done = subprocess.run(
            [python, tmp_path / "job.py"], env=environment, capture_output=True, text=True
        )
        return done.stdout + done.stderr if done.returncode else ""

    return errors


@pytest.fixture
def triton(cuda_python, home):
    """An interpreter whose Triton has been used."""
    (home / ".triton/cache/KEY").mkdir(parents=True)
    (home / ".triton/cache/KEY/kernel.json").write_text("{}")
    return cuda_python


@pytest.fixture
def tools(cuda_python):
    return next(cuda_python.parents[1].glob("lib/*/site-packages/triton/backends/nvidia/bin"))


def only(folder, *programs):
    """Returns a folder for PATH that has just these programs."""
    folder.mkdir()
    for name in programs:
        (folder / name).symlink_to(shutil.which(name))
    return folder


def test_a_sound_triton_is_not_mentioned(triton, check, fails, real_driver):
    assert not fails(triton, LAUNCHER, LD_LIBRARY_PATH=real_driver)
    for gpu in ("sm_70", "sm_90", "sm_110", "sm_121"):
        assert check(triton, gpu=gpu, LD_LIBRARY_PATH=real_driver) == {}


@pytest.mark.parametrize("cc", ["g++", "env gcc", "", "/no/such/gcc", "no headers", "only cc"])
def test_the_c_compiler(triton, check, fails, after_fix, real_driver, tmp_path, cc):
    variables = {"CC": cc}
    if cc == "no headers":
        (tmp_path / "slim").write_text('#!/bin/sh\nexec gcc -nostdinc "$@"\n')
        (tmp_path / "slim").chmod(0o755)
        variables = {"CC": tmp_path / "slim"}
    elif cc == "only cc":
        variables = {"PATH": only(tmp_path / "bin", "cc", "as", "ld")}
    variables["LD_LIBRARY_PATH"] = real_driver
    assert fails(triton, LAUNCHER, **variables)
    (finding,) = check(triton, **variables).values()
    assert finding.code == "toolchain/no-c-compiler"
    cured = after_fix(finding, **variables)
    assert (fails(triton, LAUNCHER, **cured), check(triton, **cured)) == ("", {})


def test_libcuda(triton, check, fails, after_fix, real_driver, tmp_path):
    variables = {"LD_LIBRARY_PATH": real_driver, "TRITON_LIBCUDA_PATH": tmp_path}
    if "libcuda.so.1" not in fails(triton, LAUNCHER, **variables):
        pytest.skip("this machine's linker finds a driver by itself")
    cured = after_fix(check(triton, **variables)["no-libcuda"], **variables)
    assert (fails(triton, LAUNCHER, **cured), check(triton, **cured)) == ("", {})


@pytest.mark.parametrize(
    ("gpu", "variable", "wrong"),
    [(70, "TRITON_PTXAS_PATH", "ptxas-blackwell"), (110, "TRITON_PTXAS_BLACKWELL_PATH", "ptxas")],
)
def test_ptxas(triton, check, fails, after_fix, tools, gpu, variable, wrong):
    variables = {variable: tools / wrong}
    assert f"'sm_{gpu}" in fails(triton, KERNEL % gpu, **variables)
    finding = check(triton, gpu=str(gpu), **variables)["triton-ptxas"]
    assert f"does not know sm_{gpu}" in finding.message
    cured = after_fix(finding, **variables)
    assert (fails(triton, KERNEL % gpu, **cured), check(triton, gpu=str(gpu), **cured)) == ("", {})


@pytest.mark.parametrize("name", ["ptxas", "ptxas-blackwell"])
def test_the_release_and_the_gpus_are_those_that_ptxas_itself_gives(tools, name):
    release = ptxas_release(str(tools / name))
    said = subprocess.check_output([tools / name, "--version"], text=True)
    assert "release {}.{},".format(*release) in said
    for gpu in (50, 70, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121):
        done = subprocess.run([tools / name, f"-arch=sm_{gpu}", "--version"], capture_output=True)
        assert (done.returncode == 0) == cuda_knows(release, gpu), gpu


@pytest.mark.exhaustive
def test_inductor_wants_gxx_where_torchs_extensions_take_cxx(
    cpu_python, check, fails, after_fix, home, tmp_path
):
    (home / "inductor/fxgraph/ab").mkdir(parents=True)
    variables = {"PATH": only(tmp_path / "bin", "c++")}
    code = "from torch._inductor.cpp_builder import get_cpp_compiler; get_cpp_compiler()"
    assert "InvalidCxxCompiler" in fails(cpu_python, code, **variables)
    cured = after_fix(check(cpu_python, **variables)["no-compiler"], **variables)
    assert (fails(cpu_python, code, **cured), check(cpu_python, **cured)) == ("", {})


@pytest.mark.exhaustive
def test_the_libraries_that_flashinfer_links(check, fails, after_fix, real_driver):
    python = os.environ.get("ABICHECK_TEST_VLLM_PYTHON")
    if not python or not shutil.which("nvcc"):
        pytest.skip("needs nvcc, and vLLM's environment: set ABICHECK_TEST_VLLM_PYTHON")
    variables = {
        "FLASHINFER_CUDA_ARCH_LIST": "9.0a",
        "LD_LIBRARY_PATH": real_driver,
        "PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}",
    }
    code = (
        "from flashinfer.jit.quantization import gen_quantization_module\n"
        "gen_quantization_module().build_and_load()"
    )
    errors, found = fails(python, code, **variables), check(python, **variables)
    assert bool(errors) == bool(found), errors
    assert ("no-libcuda" in found) == bool(re.search(r"cannot find -lcuda\b", errors))
    assert ("incomplete-toolkit" in found) == ("cannot find -lcudart" in errors)
    for finding in found.values():
        variables = after_fix(finding, **variables)
    assert (fails(python, code, **variables), check(python, **variables)) == ("", {})
