"""Cures that need PyTorch's own index, for which a second local one stands in."""

import json
import os
import subprocess
import sys

import pytest

from support import EXT_SUFFIX, Venv, extension, library
from support.changing import made_for
from support.index import LocalIndex, build_wheel
from support.snippets import uses

pytestmark = pytest.mark.slow

OLD, NEW = "_ZN3c106check1Ev", "_ZN3c106check2Ev"
WITH_ANOTHER_ADDRESS = """
import sys
from abicheck.knowledge import torch_wheels
torch_wheels.TORCH_INDEX = sys.argv.pop(1)
from abicheck.__main__ import main
sys.exit(main())
"""


class Indexes:
    """An environment with the user's index, and PyTorch's for the build `+cpu`."""

    def __init__(self, made, users, torchs, folder):
        self.made, self.users, self.torchs, self.folder = made, users, torchs, folder
        self.env = {**os.environ, **users.environment(), "UV_CACHE_DIR": str(folder / "uv")}
        self.env["UV_INDEX_URL"] = self.env.pop("UV_DEFAULT_INDEX")

    def torch(self, version, symbol, requires=()):
        built = Venv(self.folder / version)
        built.install_torch(version, c10=f'extern "C" int {symbol}() {{ return 1; }}')
        paths = (path for path in (built.site / "torch").rglob("*") if path.is_file())
        files = {str(path.relative_to(built.site)): path for path in paths}
        self.c10 = files["torch/lib/libc10.so"]
        return self.torchs.add(build_wheel(self.folder, "torch", version, files, requires=requires))

    def op(self, name, version, symbol, requires=(), needs=()):
        path = self.folder / name / version / f"_C{EXT_SUFFIX}"
        files = {f"{name}/__init__.py": "import torch\nfrom . import _C"}
        files[f"{name}/{path.name}"] = extension(path, uses(symbol), needs=[self.c10, *needs])
        return build_wheel(self.folder, name, version, files, requires=requires)

    def install(self, *wheels):
        pins = ["==".join(wheel.name.split("-")[:2]) for wheel in wheels]
        words = ["--no-deps", "--no-index", "--find-links", self.folder, "-p", self.made.python]
        subprocess.run(["uv", "pip", "install", "-q", *words, *pins], env=self.env, check=True)

    def repair(self, *options):
        command = [sys.executable, "-c", WITH_ANOTHER_ADDRESS, f"http://{self.torchs.host}/whl/"]
        command += ["repair", "--packages", "--python", self.made.python, "--format=json"]
        done = subprocess.run([*command, *options], env=self.env, capture_output=True, text=True)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def paste_the_plan(self):
        report = self.repair("--dry-run")
        assert report.get("repairs"), report["findings"]
        for command in (line for row in report["repairs"] for line in row["commands"]):
            subprocess.run(command, shell=True, check=True, env=self.env)

    def assert_has(self, code, *releases):
        subprocess.run([self.made.python, "-Bc", code], check=True)
        assert {path.stem for path in self.made.site.glob("*.dist-info")} >= {*releases}


@pytest.fixture(params=["uv", "pip"])
def indexes(request, tmp_path):
    with LocalIndex() as users, LocalIndex(root="whl/cpu") as torchs:
        yield Indexes(made_for(request.param, tmp_path / "env"), users, torchs, tmp_path)


@pytest.mark.parametrize("cure", [Indexes.repair, Indexes.paste_the_plan])
def test_another_torch_brings_what_only_its_index_has(indexes, cure):
    indexes.torchs.add(build_wheel(indexes.folder, "triton-rocm", "3.1"))
    indexes.torch("2.91.0+cpu", OLD, requires=["triton-rocm==3.1"])
    torch = indexes.torch("2.92.0+cpu", NEW)
    indexes.install(torch, indexes.op("private", "1.0", OLD, requires=["torch==2.91.0"]))
    cure(indexes)
    indexes.assert_has("import private", "torch-2.91.0+cpu", "triton_rocm-3.1")
    assert not [request for request in indexes.torchs.requests if "private" in request.path]


def test_a_package_whose_kernels_have_moved_gets_them_and_not_their_placeholder(indexes):
    indexes.install(indexes.torch("2.92.0+cpu", NEW), indexes.op("xformers", "0.0.33", OLD))
    indexes.users.add(build_wheel(indexes.folder, "xformers", "0.0.36", requires=["mslk"]))
    indexes.users.add(build_wheel(indexes.folder, "mslk", "0.0.0", {}))
    assert not indexes.repair().get("repairs")
    indexes.torchs.add(indexes.op("mslk", "1.1.0+cpu", NEW))
    indexes.repair()
    indexes.assert_has("import xformers, mslk._C", "xformers-0.0.36", "mslk-1.1.0+cpu")


def test_pypis_torchvision_beside_a_cpu_torch_gives_way_to_the_cpu_build(indexes):
    torch = indexes.torch("2.92.0+cpu", NEW)
    indexes.torchs.add(indexes.op("torchvision", "0.90.0+cpu", NEW))
    cuda = library(indexes.folder / "libc10_cuda.so")
    indexes.install(torch)
    indexes.users.add(indexes.op("torchvision", "0.90.0", NEW, needs=[cuda]))
    words = ["uv", "pip", "install", "-q", "-p", indexes.made.python, "torchvision"]
    subprocess.run(words, env=indexes.env, check=True)
    indexes.paste_the_plan()
    indexes.assert_has("import torchvision", "torchvision-0.90.0+cpu")
