import os
import subprocess
from pathlib import Path

import pytest

from abicheck.advice.adviser import adviser_for
from abicheck.diagnose.building import jit_toolchain
from abicheck.sources.live.gpus import assuming
from abicheck.sources.live.read import read_runtime
from support.scenes import scene_with

_OF_THE_DEVELOPER = ("CC", "CXX", "LIBRARY_PATH", "TRITON_", "FLASHINFER_", "TVM_FFI_", "SLURM_")


@pytest.fixture(autouse=True)
def no_caches(home, monkeypatch):
    for name in list(os.environ):
        if name.startswith(_OF_THE_DEVELOPER):
            monkeypatch.delenv(name)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(home / "inductor"))


@pytest.fixture
def check(monkeypatch):
    """Returns the findings about the compilers' tools by their codes, with these variables set."""

    def findings(python, *paths, gpu=None, driver=None, **variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, str(value))
            runtime = assuming(read_runtime(str(python)), [gpu] if gpu else [], driver)
            scene = scene_with(runtime)
            found = list(map(adviser_for(scene), jit_toolchain.diagnose(scene, [*map(str, paths)])))
        assert all(finding.severity == "warning" for finding in found)
        return {finding.code.partition("/")[2]: finding for finding in found}

    return findings


@pytest.fixture
def after_fix():
    """Returns the variables that a shell has once it has run a finding's commands."""

    def variables(finding, **before):
        script = "\n".join(["set -e", *finding.fix.commands, "/usr/bin/env -0"])
        environment = {**os.environ, **{name: str(value) for name, value in before.items()}}
        listing = subprocess.check_output(["/bin/bash", "-c", script], env=environment, text=True)
        after = dict(row.split("=", 1) for row in listing.split("\0") if row)
        return {name: v for name, v in after.items() if name in before or name not in os.environ}

    return variables


@pytest.fixture(scope="session")
def real_driver():
    """A folder with NVIDIA's real libcuda, which links and loads without a GPU."""
    prefix = os.environ.get("ABICHECK_TEST_CUDA_COMPAT")
    if not prefix:
        pytest.skip("needs NVIDIA's cuda-compat package: set ABICHECK_TEST_CUDA_COMPAT")
    return next(Path(prefix).rglob("libcuda.so.1")).parent
