"""The extension against real torch. Each environment builds once."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest

from abicheck.diagnose.building import tools
from abicheck.findings import Report
from abicheck.probe import child, extension, recipe
from abicheck.scanning.advised import advised
from abicheck.sources.live.read import read_runtime
from support import library
from support.scenes import scene_with

pytestmark = pytest.mark.slow
on_cpu, on_cuda = pytest.mark.xdist_group("probe-cpu"), pytest.mark.xdist_group("probe-cuda")

# The stand-in's memory is the host's, so a CPU tensor passes for one on its GPU.
_TORCH_WITHOUT_A_GPU = """
import types, torch
torch.Tensor.to = lambda tensor, device: tensor.clone()
torch.cuda.current_stream = lambda device: types.SimpleNamespace(cuda_stream=0)
"""
# One interpreter for every case, as importing torch takes longer than all of them.
_EACH_FAULT = f"""{_TORCH_WITHOUT_A_GPU}
import os
from . import extension_device
def main(path, cases):
    for name, fault in cases:
        os.environ["STAND_IN"] = fault
        extension_device.main(path, 0, name)
"""
_PASSES = [
    ("kernel-launch", "", "results are right"),
    ("launch-limits", "", "1024 threads and 101376 shared bytes"),
    ("memcpy-arguments", "", "64 copies"),
]
_FAILURES = [
    *(("kernel-launch", f"cudaSetDevice={n}", n) for n in (35, 802, 803)),
    *(("kernel-launch", f"cudaLaunchKernel={n}", n) for n in (209, 222)),
    ("kernel-launch", "cudaStreamSynchronize=719", 719),
    ("kernel-launch", "wrong-result", "1 of its 10007 results are wrong"),
    ("launch-limits", "cudaFuncSetAttribute=1", 1),
    ("launch-limits", "lenient", "over the limit"),
    ("memcpy-arguments", "cudaMemcpyAsync=1", 1),
    ("memcpy-arguments", "short-copy", "other bytes"),
    ("memcpy-arguments", "lenient", "was accepted"),
]


@contextlib.contextmanager
def environment(**variables):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, str(value))
        yield


def build(python, folders, cxx="c++"):
    with environment(
        XDG_CACHE_HOME=folders.mktemp("cache"),
        CXX=f"{cxx} -Wall -Wextra -Werror",
        NVCC_APPEND_FLAGS="-Werror all-warnings -Xcompiler=-Wall,-Wextra,-Werror",
    ):
        return extension.build(scene_with(read_runtime(str(python))), print)


def ask(python, module, variables=None, **arguments):
    return child.ask(str(python), module, arguments, name="?", timeout=600, variables=variables)


def outcomes(answer):
    imported, *others = answer.results
    assert (imported.name, imported.result) == ("torch-import", "passed")
    return {result.name: result.result for result in others}


@pytest.fixture(scope="module")
def cuda_build(cuda_python, tmp_path_factory):
    if not tools.cuda_home(read_runtime(str(cuda_python))):
        pytest.skip("needs nvcc")
    return build(cuda_python, tmp_path_factory)


@on_cpu
def test_host_checks_pass_on_cpu_torch(cpu_python, tmp_path_factory):
    built = build(cpu_python, tmp_path_factory)
    assert built[1:] == (False, "this torch is not a CUDA build", False, ())
    answer = ask(cpu_python, "host", path=built.path)
    assert outcomes(answer) == {"libstdcxx-symbols": "passed", "torch-extension": "passed"}, answer
    assert os.path.isfile(answer.facts["libstdcxx"])
    assert answer.facts["glibcxx"].startswith("GLIBCXX_3.4.")
    assert answer.facts["cxxabi"].startswith("CXXABI_1.3.")


def test_without_an_extension_the_library_is_still_named(cpu_python):
    answer = ask(cpu_python, "host", path=None)
    assert outcomes(answer) == {"libstdcxx-symbols": "skipped"}
    assert answer.facts["libstdcxx"] in answer.results[-1].detail


def test_another_load_failure_is_not_laid_on_libstdcxx(cpu_python, tmp_path):
    path = library(tmp_path / "abicheck_probe.so", "int gone(); int f() { return gone(); }")
    answer = ask(cpu_python, "host", path=str(path))
    assert outcomes(answer) == {"libstdcxx-symbols": "skipped", "torch-extension": "failed"}


@on_cpu
def test_gcc_14_is_too_new_for_this_libstdcxx(cpu_python, gcc14, tmp_path_factory):
    built = build(cpu_python, tmp_path_factory, gcc14)
    assert not built.failed, built.detail
    answer = ask(cpu_python, "host", path=built.path)
    if int(answer.facts["cxxabi"].rpartition(".")[2]) >= 15:
        pytest.skip("needs a libstdc++ older than GCC 14's")
    assert outcomes(answer) == {"libstdcxx-symbols": "failed", "torch-extension": "failed"}
    (finding,) = built.findings
    assert finding.family == "cxx-runtime"
    assert "__cxa_call_terminate" in finding.symbols
    scene = scene_with(read_runtime(str(cpu_python)))
    (finding,) = advised(Report(None, findings=built.findings), scene).findings
    assert finding.fix.commands[0].startswith("export CXX=")
    assert "abicheck repair" not in str(finding)


@on_cuda
def test_the_cuda_part_compiles_and_loads(cuda_python, cuda_build):
    assert cuda_build[1:] == (True, "", False, ())
    answer = ask(cuda_python, "host", path=cuda_build.path)
    assert outcomes(answer) == {"libstdcxx-symbols": "passed", "torch-extension": "passed"}, answer


@on_cuda
def test_the_real_runtime_without_a_device(cuda_python, cuda_build):
    arguments = {"path": cuda_build.path, "device": 0, "name": "kernel-launch"}
    answer = ask(cuda_python, "extension_device", {"CUDA_VISIBLE_DEVICES": ""}, **arguments)
    (result,) = answer.results
    assert (result.result, result.device) == ("failed", 0)
    assert result.cuda_error in (35, 100)  # no driver, no device


@on_cuda
def test_each_fault_reaches_the_result(cuda_python, cuda_build, tmp_path, monkeypatch):
    source = Path(__file__).with_name("stand_in_runtime.cpp").read_text()
    stand_in = library(tmp_path / "libstand_in.so", source, cxx=True)
    children = shutil.copytree(Path(recipe.__file__).with_name("children"), tmp_path / "children")
    (children / "each_fault.py").write_text(_EACH_FAULT)
    monkeypatch.setattr(child, "__file__", str(tmp_path / "child.py"))
    cases = [*_PASSES, *_FAILURES]
    variables = {"LD_PRELOAD": str(stand_in)}
    asked = [case[:2] for case in cases]
    answer = ask(cuda_python, "each_fault", variables, path=cuda_build.path, cases=asked)
    for case, result in zip(cases, answer.results, strict=True):
        assert result.result == ("passed" if case in _PASSES else "failed"), (case, result)
        if isinstance(case[2], int):
            assert result.cuda_error == case[2], (case, result)
        else:
            assert (result.cuda_error, case[2] in result.detail) == (None, True), (case, result)
