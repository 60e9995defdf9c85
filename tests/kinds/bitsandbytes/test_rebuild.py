"""`repair --source`, with real CMake, on a project with bitsandbytes' options and output name."""

import os
import re
import shutil
import subprocess

import pytest

from support import abicheck, codes
from support.gpu_code import KERNEL, require_nvcc

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake on PATH"),
]
FAILED = "bitsandbytes-setup/build-failed"

_PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(miniature LANGUAGES CXX)
if(COMPUTE_BACKEND STREQUAL "cuda")
  set(CMAKE_CUDA_ARCHITECTURES ${COMPUTE_CAPABILITY})
  enable_language(CUDA)
  string(REGEX REPLACE "^([0-9]+)[.]([0-9]+).*" "cuda\\\\1\\\\2" variant
    ${CMAKE_CUDA_COMPILER_VERSION})
  add_library(miniature SHARED interface.cpp kernel.cu)
else()
  set(variant cpu)
  add_library(miniature SHARED interface.cpp)
endif()
set_target_properties(miniature PROPERTIES OUTPUT_NAME bitsandbytes_${variant}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/bitsandbytes)
"""


@pytest.fixture
def checkout(tmp_path):
    root = tmp_path / "check out"
    (root / "bitsandbytes").mkdir(parents=True)
    (root / "bitsandbytes/__init__.py").write_text('__version__ = "0.45.5"\n')
    (root / "CMakeLists.txt").write_text(_PROJECT)
    (root / "interface.cpp").write_text(
        'extern "C" { void get_context() {} void cget_managed_ptr() {} }'
    )
    (root / "kernel.cu").write_text(KERNEL)
    return root


@pytest.fixture
def rebuild(venv, checkout):
    def rebuild(*options, **env):
        arguments = ["--source", checkout, "--python", venv.python, "--format=json", *options]
        return abicheck("repair", *arguments, env=env, timeout=600)

    return rebuild


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def outcome(result):
    return result.status, [repair["result"] for repair in result.report["repairs"]]


def test_a_cuda_library_is_built_installed_and_undone(install, rebuild, checkout):
    said = subprocess.check_output([require_nvcc(), "--version"], text=True)
    cuda = re.search(r"release (\d+\.\d+)", said)[1]
    folder = install("0.45.5", cuda=cuda)
    package, source = contents(folder), contents(checkout)

    planned = rebuild("--gpu=86", "--dry-run")
    assert outcome(planned) == (1, ["planned"])
    assert "-DCOMPUTE_CAPABILITY=86" in planned.report["repairs"][0]["commands"][0]
    assert contents(folder) == package

    done = rebuild("--gpu=86")
    assert outcome(done) == (0, ["done"]), done.stdout
    built = done.binary(f"cuda{cuda.replace('.', '')}.so")
    assert (built["status"], built["built_for"]["gpu"][0]) == ("ok", "sm_86")
    assert contents(checkout) == source

    assert outcome(rebuild("--undo")) == (0, ["done"])
    assert contents(folder) == package


def test_a_replaced_library_comes_back_with_a_plain_undo(install, rebuild, venv):
    library = install("0.45.5", cuda=None) / "libbitsandbytes_cpu.so"
    library.write_text("damaged")
    assert outcome(rebuild()) == (0, ["done"])
    assert library.read_bytes().startswith(b"\x7fELF")
    assert abicheck("repair", "--undo", "--python", venv.python).status == 0
    assert library.read_text() == "damaged"


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("interface.cpp", "not C++", "CMake exited"),
        ("interface.cpp", "void absent(); void f() { absent(); }", "broken too"),
        ("bitsandbytes/__init__.py", '__version__ = "0.50.2"', "0.45.5 is installed"),
    ],
)
def test_a_bad_build_changes_nothing(install, rebuild, checkout, name, text, said):
    folder = install("0.45.5", cuda=None)
    before = contents(folder)
    (checkout / name).write_text(text)
    result = rebuild()
    assert (outcome(result), codes(result.report)) == ((1, ["failed"]), [FAILED])
    assert said in result.report["findings"][0]["message"]
    assert contents(folder) == before


def test_an_nvcc_of_another_major_is_refused(install, rebuild):
    install("0.45.5", cuda="99.0")
    assert "nvcc of CUDA 99" in rebuild("--gpu=86").report["findings"][0]["message"]


def test_a_checkout_that_anyone_may_write_to_is_not_run(install, rebuild, checkout):
    install("0.45.5", cuda=None)
    (checkout / "CMakeLists.txt").chmod(0o666)
    result = rebuild()
    assert (outcome(result), codes(result.report)) == ((1, ["skipped"]), ["jit-cache/untrusted"])


def test_a_login_node_builds_nothing_for_itself(install, rebuild, tmp_path, monkeypatch):
    install("0.45.5")
    for name in ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "sbatch").touch(0o755)
    (finding,) = rebuild(PATH=f"{tmp_path}:{os.environ['PATH']}").report["findings"]
    assert finding["code"] == "jit-cache/login-node"
    assert re.match("srun .* repair --source", finding["fix"]["commands"][0])


def test_bad_usage(rebuild, checkout):
    assert "not installed" in rebuild().stderr
    assert "takes no PATH" in rebuild(checkout).stderr
    (checkout / "CMakeLists.txt").unlink()
    assert rebuild().status == 2
