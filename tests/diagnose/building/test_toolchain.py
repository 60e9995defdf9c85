import os
import shutil
import subprocess

import pytest

from support import Venv, codes, scan
from support.caches import entry
from support.scenes import scene_with

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    made = Venv(tmp_path_factory.mktemp("env"))
    made.install_torch("2.13.0+cu126", cuda="12.6")
    return made


@pytest.fixture
def warnings(env, tmp_path):
    folder = entry(tmp_path, env, tag="cache")

    def found(cuda=False, **variables):
        if cuda:
            with open(folder / "build.ninja", "a") as file:
                file.write("nvcc = nvcc\n")
        result = scan(folder, python=env.python, env=variables)
        assert result.status == 0
        return {finding["code"]: finding for finding in result.report["findings"]}

    return found


def pretend_gcc(folder, version):
    script = folder / f"gcc-{version}"
    script.write_text(f"#!/bin/sh\necho 'gcc version {version}' >&2\n")
    script.chmod(0o755)
    return str(script)


def test_a_sound_toolchain_is_not_mentioned(warnings):
    assert warnings() == {}


def test_nothing_is_said_where_nothing_is_compiled(env):
    assert codes(scan(python=env.python, env={"PATH": ""}).report) == []


def test_no_compiler_and_no_ninja(warnings):
    assert set(warnings(PATH="")) == {"toolchain/no-compiler", "toolchain/no-ninja"}


def test_a_compiler_too_old(warnings, tmp_path):
    found = warnings(CXX=pretend_gcc(tmp_path, "4.8.5"))
    assert found["toolchain/compiler-too-old"]["fix"]["commands"][0].startswith("export CXX=")


def test_a_compiler_newer_than_the_runtime(warnings, gcc14):
    assert list(warnings(CXX=str(gcc14))) == ["toolchain/compiler-too-new"]
    assert (
        warnings(CXX=str(gcc14), LD_PRELOAD=str(gcc14.parent.parent / "lib/libstdc++.so.6")) == {}
    )


def test_no_python_headers(env):
    from dataclasses import replace

    from abicheck.diagnose.building import toolchain
    from abicheck.sources.live.read import read_runtime

    runtime = read_runtime(str(env.python))
    bare = replace(runtime, python=runtime.python._replace(base_prefix=str(env.root)))
    assert "toolchain/no-python-headers" in [
        f.code for f in toolchain.diagnose(scene_with(bare), [])
    ]


def test_no_nvcc(warnings, tmp_path):
    assert list(warnings(cuda=True, CUDA_HOME=str(tmp_path))) == ["toolchain/no-nvcc"]


def test_a_host_compiler_that_is_not_there(warnings, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/nvcc").write_text("#!/bin/sh\necho 'release 12.8, V1'\n")
    (tmp_path / "bin/nvcc").chmod(0o755)
    found = warnings(cuda=True, CUDA_HOME=str(tmp_path), CC="gcc-0")
    assert found["toolchain/no-compiler"]["fix"]["commands"] == ["unset CC"]
    assert "toolchain/no-compiler" not in warnings(cuda=True, CUDA_HOME=str(tmp_path), CC="gcc")


def test_nvcc_against_torch_the_host_compiler_and_the_architectures(warnings, tmp_path):
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")
    if not nvcc or "release 13" not in os.popen(f"{nvcc} --version").read():
        pytest.skip("needs CUDA 13's nvcc")
    found = warnings(
        cuda=True, CC=pretend_gcc(tmp_path, "99.1"), TORCH_CUDA_ARCH_LIST="3.5;8.0+PTX"
    )
    slugs = ["nvcc-mismatch", "host-compiler-too-new", "unsupported-architecture"]
    assert list(found) == [f"toolchain/{slug}" for slug in slugs]
    assert "sm_35" in found["toolchain/unsupported-architecture"]["message"]
    # Triton compiles C with $CC, so the advice must not name a C++ compiler.
    commands = "; ".join(found["toolchain/host-compiler-too-new"]["fix"]["commands"])
    script = f"{commands}; echo 'int class;' > a.c; $CC -c a.c && test -n \"$CXX\" && ! $CXX -c a.c"
    subprocess.run(script, shell=True, cwd=tmp_path, check=True)
