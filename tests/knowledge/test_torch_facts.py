"""The tool that writes torch_facts.json, against indexes on the loopback interface."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.index import LocalIndex, build_wheel

TOOL = Path(__file__).parents[2] / "tools/torch_facts"
LINUX = "linux-x86_64"


@pytest.fixture
def pypi():
    with LocalIndex() as index:
        yield index


@pytest.fixture
def torchs_index():
    with LocalIndex() as index:
        yield index


@pytest.fixture
def publish(tmp_path, pypi):
    def add(name, version, *requires, cuda=None, python=312, to=pypi, yanked=False):
        tag = f"cp{python}-cp{python}-manylinux_2_28_x86_64"
        files = {f"{name}/version.py": f"cuda: Optional[str] = {cuda!r}\n"}
        to.add(
            build_wheel(tmp_path, name, version, files, requires=requires, tag=tag), yanked=yanked
        )

    return add


@pytest.fixture(autouse=True)
def releases(publish, torchs_index):
    for python in (311, 312):
        wanted = ("triton==3.6.0", "nvidia-curand-cu12", "nvidia-nvtx-cu12")
        publish("torch", "2.10.0", *wanted, cuda="12.8", python=python)
    wanted = ("triton~=3.9.0", "cuda-toolkit[cublas,nvtx]", 'nvidia-nccl-cu13; extra == "more"')
    publish("torch", "2.15.0", *wanted, cuda="13.2")
    publish("torchvision", "0.25.0", "torch==2.10.0")
    publish("torchvision", "0.29.1", "torch>=2.14")
    publish("torchvision", "0.29.2", "torch>=2.14")
    for name in ("torchaudio", "torchtext", "xformers"):
        publish(name, "0.0.1", "torch==1.7.0")
    publish("triton-windows", "3.6.0.post1")
    for label in ("cpu", "cu126", "rocm7.1"):
        publish("torch", f"2.10.0+{label}", to=torchs_index)


@pytest.fixture
def regenerate(tmp_path, pypi, torchs_index):
    def run():
        file = tmp_path / "facts.json"
        options = ("--index", pypi.url, "--torch-index", torchs_index.url, "--file", file)
        done = subprocess.run([sys.executable, TOOL, *options], capture_output=True, text=True)
        run.status, run.said = done.returncode, done.stderr
        return json.loads(file.read_text())

    return run


def test_the_tables_come_from_the_wheels(regenerate, publish):
    publish("torch", "2.16.0rc1", cuda="13.2")
    publish("torchvision", "0.29.3", "torch>=2.14", yanked=True)

    facts = regenerate()

    assert facts["pypi"][LINUX] == {"2.10.0+cu128": "3.11 3.12", "2.15.0+cu132": "3.12"}
    assert facts["index"][LINUX] == {"2.10.0+cpu": "3.12", "2.10.0+cu126": "3.12"}
    assert facts["gpus"][LINUX]["2.10+cu126"] == "50 60 70 75 80 86 90"
    assert facts["brings"] == {
        "2.10.0": {"triton": "3.6", "nvidia": "curand nvtoolsext"},
        "2.15.0": {"triton": "3.9", "nvidia": "cublas"},
    }
    assert facts["ports"] == {"triton-windows": {"3.6": "3.6.0.post1"}}
    assert facts["pairings"]["torchvision"] == {
        "2.10.0": "==0.25.0",
        "2.15.0": ">=0.29.1,<=0.29.2",
        "2.15.*": ">=0.29.1,<=0.29.2",
    }


def test_a_second_run_opens_only_new_wheels(regenerate, publish, pypi):
    regenerate()
    publish("torchvision", "0.30.0", "torch>=2.15")
    pypi.requests.clear()

    assert regenerate()["pairings"]["torchvision"]["2.15.0"] == ">=0.29.1,<=0.30.0"
    opened = {Path(request.path).name for request in pypi.requests if "/files/" in request.path}
    assert opened == {"torchvision-0.30.0-cp312-cp312-manylinux_2_28_x86_64.whl"}


def test_the_rows_of_an_index_that_is_down_are_kept(regenerate, torchs_index):
    before = regenerate()
    torchs_index.status = 503

    assert regenerate() == before
    assert "kept the rows of PyTorch's index" in regenerate.said


def test_a_build_whose_gpus_are_not_known_stops_it(regenerate, publish):
    before = regenerate()
    publish("torch", "2.40.0", cuda="19.0")

    assert regenerate() == before
    assert regenerate.status == 1
    assert "add the GPUs of torch 2.40.0+cu190" in regenerate.said
