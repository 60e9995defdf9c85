"""Advice about torch is pasted into bash, where the real pip or uv carries it out.

PyTorch's indexes cannot be reached from everywhere, so local ones stand in for them. They hold
tiny wheels with the names, versions and pins of the real ones.
"""

import contextlib
import os
import re
import subprocess
import sys
import venv as venv_module
from dataclasses import replace

import pytest

import abicheck
from abicheck.advice.adviser import fix_for
from abicheck.advice.setup import MachineSetup
from abicheck.findings.actions import Uninstall, one_way
from abicheck.findings.needs import Package, Reinstall, TorchForGpu, TorchThatBuilt, TritonForTorch
from abicheck.findings.shorthand import pip, replacing
from abicheck.knowledge.architectures import Sm
from abicheck.knowledge.torch_wheels import TORCH_INDEX
from abicheck.machine.runtime import Gpu
from abicheck.report.outline import to_paste
from abicheck.sources.live.read import read_runtime
from support import failure_logs as logs
from support.index import LocalIndex, build_wheel
from support.scenes import scene_with

pytestmark = pytest.mark.slow

# For each torch: its torchvision and torchaudio, the build on PyPI, and those on PyTorch's index.
RELEASES = {
    "2.6.0": ("0.21.0", "2.6.0", "cu124", "cpu cu118 cu124 cu126"),
    "2.8.0": ("0.23.0", "2.8.0", "cu128", "cpu cu126 cu128 cu129"),
    "2.14.1": ("0.29.1", "2.11.1", "cu130", "cpu cu126 cu130 cu132"),
    "2.15.0": ("0.29.2", "2.11.1", "cu132", "cpu cu132 cu134"),
    "2.16.0": ("0.29.2", "2.11.1", "cu132", "cpu cu132 cu134 cu135"),
}
COMPANIONS = ("torchvision", "torchaudio")


def torch_files(version, label):
    cuda = f"{label[2:-1]}.{label[-1]}" if label.startswith("cu") else None
    text = f"__version__ = '{version}+{label}'\ncuda = {cuda!r}\nhip = None\n"
    return {"torch/version.py": text, "torch/__init__.py": "from torch.version import __version__"}


@pytest.fixture(scope="module")
def indexes(tmp_path_factory):
    """The local indexes by label. PyPI's label is empty."""
    folder, found = tmp_path_factory.mktemp("wheels"), {}
    with contextlib.ExitStack() as stack:
        for version, (*beside, default, labels) in RELEASES.items():
            for label in ("", *labels.split()):
                index = found[label] = found.get(label) or stack.enter_context(LocalIndex())
                local = f"+{label}" if label else ""
                files = torch_files(version, label or default)
                index.add(build_wheel(folder, "torch", version + local, files))
                for name, release in zip(COMPANIONS, beside, strict=True):
                    pin = "torch" if version.startswith("2.1") else f"torch=={version}"
                    index.add(build_wheel(folder, name, release + local, requires=[pin]))
        for version in ("3.8.0", "3.9.0"):
            found[""].add(build_wheel(folder, "triton", version))
        for name in ("engine", "engine-gpu"):
            files = {"engine/__init__.py": f"kind = {name!r}"}
            found[""].add(build_wheel(folder, name, "1.0", files))
        yield found


class Environment:
    def __init__(self, root, installer, indexes):
        venv_module.create(root, symlinks=True, with_pip=installer == "pip")
        self.python, self._indexes, self._installer = root / "bin/python", indexes, installer
        self.site = next(root.glob("lib/*/site-packages"))

    def install(self, label, *requirements):
        start, option = f"{self.python} -m pip install", "--index-url"
        if self._installer == "uv":
            start, option = f"uv pip install --python {self.python}", "--index"
        index = f" {option} {TORCH_INDEX}{label}" if label else ""
        assert self.paste([f"{start} {' '.join(requirements)}{index}"])

    def paste(self, commands):
        """Return whether the commands all succeed. They are pasted as a report prints them."""
        assert commands
        address = re.escape(TORCH_INDEX) + r"(\w+)"
        script = re.sub(address, lambda m: self._indexes[m[1]].url, "\n".join(to_paste(commands)))
        variables = {**os.environ, **self._indexes[""].environment(), "UV_NO_CACHE": "1"}
        return subprocess.run(["bash", "-c", script], env=variables).returncode == 0

    def versions(self):
        names = (path.name.removesuffix(".dist-info") for path in self.site.glob("*.dist-info"))
        found = dict(name.split("-") for name in names)
        return {name: v for name, v in found.items() if name not in ("pip", "setuptools")}

    def advised(self, advice, gpu=None, driver=None):
        gpus = (Gpu(Sm.parse(gpu), ""),) if gpu else ()
        runtime = replace(read_runtime(str(self.python)), gpus=gpus, driver=driver)
        return fix_for(advice, MachineSetup(scene_with(runtime))).commands

    def explained(self, log):
        frames = logs.traceback("torch/cuda/__init__.py", site=str(self.site))
        sign = "Resolved 3 packages in 1ms\n" if self._installer == "uv" else ""
        return abicheck.explain(sign + frames + log).findings[0].fix.commands


@pytest.fixture(params=["pip", "uv"])
def environment(request, tmp_path, indexes, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    return Environment(tmp_path / "venv", request.param, indexes)


def family(torch, label):
    local, (vision, audio, *_) = f"+{label}" if label else "", RELEASES[torch]
    return {"torch": torch + local, "torchvision": vision + local, "torchaudio": audio + local}


def with_family(environment, torch, label):
    environment.install(label, *(f"{n}=={v}" for n, v in family(torch, label).items()))


@pytest.mark.parametrize("source", ["scan", "log"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (("2.15.0", ""), ("2.14.1", "cu126")),
        (("2.14.1", ""), ("2.14.1", "cu126")),
        (("2.8.0", "cu128"), ("2.8.0", "cu126")),
    ],
    ids=["no such build of this release", "PyPI's", "another index's"],
)
def test_an_old_gpu_gets_a_whole_family_that_exists(environment, source, before, after):
    with_family(environment, *before)
    if source == "scan":
        commands = environment.advised([TorchForGpu()], gpu="sm_61")
    else:
        reported = f"{before[0]}+{before[1] or RELEASES[before[0]][2]}"
        commands = environment.explained(logs.unsupported(61) + logs.torch(reported))
    assert environment.paste(commands)
    assert environment.versions() == family(*after)


def test_a_cpu_torch_keeps_its_release(environment):
    with_family(environment, "2.16.0", "cpu")
    log = "AssertionError: Torch not compiled with CUDA enabled" + logs.torch("2.16.0+cpu")
    assert environment.paste(environment.explained(log))
    assert environment.versions() == family("2.16.0", "cu132")


def test_torch_stays_where_its_replacement_cannot_be_had(environment, indexes, monkeypatch):
    with_family(environment, "2.14.1", "")
    monkeypatch.setattr(indexes["cu126"], "status", 404)
    assert not environment.paste(environment.advised([TorchForGpu()], gpu="sm_61"))
    assert environment.versions() == family("2.14.1", "")


def test_a_binary_for_pypis_torch_does_not_get_the_build_with_other_strings(environment):
    with_family(environment, "2.8.0", "cu126")
    need = TorchThatBuilt(None, ("2.6.0",), "the release that built it")
    assert environment.paste(environment.advised([need]))
    assert environment.versions() == family("2.6.0", "")


def test_triton_is_the_one_that_torch_names(environment):
    environment.install("", "torch==2.15.0", "triton==3.8.0")
    assert environment.paste(environment.advised([TritonForTorch()]))
    assert environment.versions()["triton"] == "3.9.0"


def kind_of_engine(environment):
    code = "import engine; print(engine.kind)"
    return subprocess.check_output([environment.python, "-c", code], text=True).strip()


def test_a_rival_goes_only_once_its_replacement_is_there(environment):
    environment.install("", "engine")
    absent = one_way("", *replacing(["engine"], pip("engine-npu")))
    assert not environment.paste(environment.advised(absent))
    assert kind_of_engine(environment) == "engine"
    present = one_way("", *replacing(["engine"], pip("engine-gpu")))
    assert environment.paste(environment.advised(present))
    assert kind_of_engine(environment) == "engine-gpu"
    assert environment.versions() == {"engine_gpu": "1.0"}


def test_shared_files_are_not_removed_while_the_index_is_out(environment, indexes, monkeypatch):
    environment.install("", "engine-gpu")
    environment.install("", "engine")
    advice = one_way("", Uninstall(("engine",)), Reinstall(Package("engine-gpu")))
    with monkeypatch.context() as meanwhile:
        meanwhile.setattr(indexes[""], "status", 404)
        commands = environment.advised(advice)
        assert not environment.paste(commands)
        assert not any(environment.paste([command]) for command in commands)  # As from JSON.
    assert kind_of_engine(environment) == "engine"
    assert environment.paste(environment.advised(advice))
    assert kind_of_engine(environment) == "engine-gpu"
