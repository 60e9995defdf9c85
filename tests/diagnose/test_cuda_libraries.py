import pytest

from support import codes, dlopen_error, library
from support.snippets import defines, uses


def require_absent(name):
    if dlopen_error(name) is None:
        pytest.skip(f"needs a system without {name}")


def test_missing_for_another_cuda(tmp_path, torch_venv, only):
    require_absent("libcudart.so.11.0")
    (torch_venv.site / "torch/version.py").write_text("__version__ = '2.14.1'\ncuda = '13.0'\n")
    cudart = library(tmp_path / "sdk/libcudart.so.11.0", defines("cudaMalloc"))
    path = library(tmp_path / "op.so", uses("cudaMalloc"), needs=[cudart])
    finding = only(path, "cuda-libraries/missing")
    assert finding["message"].startswith("built for CUDA 11, but this torch brings CUDA 13")
    assert "nvidia-cuda-runtime-cu11==11.*" in str(finding["fix"])
    assert "--target" in str(finding["fix"])
    assert "ln -s" not in str(finding["fix"])


def test_missing_but_in_the_toolkit(tmp_path, only, cures, monkeypatch):
    require_absent("libcudart.so.11.0")
    cudart = library(tmp_path / "cuda/lib64/libcudart.so.11.0")
    path = library(tmp_path / "op.so", needs=[cudart])
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "cuda"))
    assert cures(only(path, "cuda-libraries/missing")["fix"], path)


def test_shadowed(tmp_path, only, cures, monkeypatch):
    old = library(tmp_path / "toolkit/libcublas.so.12")
    new = library(tmp_path / "wheel/libcublas.so.12", defines("cublasNew"))
    path = library(tmp_path / "op.so", uses("cublasNew"), needs=[new], runpath=new.parent)
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{old.parent}:{tmp_path}")
    fix = only(path, "cuda-libraries/shadowed")["fix"]
    assert fix["commands"] == [f"export LD_LIBRARY_PATH={tmp_path}"]
    assert cures(fix, path)


def test_shadowed_though_torch_imports(tmp_path, venv, report_of, monkeypatch):
    own = library(venv.site / "nvidia/cuda_runtime/lib/libcudart.so.12")
    venv.install_torch("2.5.1", cuda="12.4", global_needs=[own])
    with open(venv.site / "torch/__init__.py", "a") as source:
        source.write('def _preload_cuda_deps():\n    {"cuda_runtime": "libcudart.so.*[0-9]"}\n')
    other = library(tmp_path / "toolkit/libcudart.so.12")
    assert codes(report_of(other)) == []
    monkeypatch.setenv("LD_LIBRARY_PATH", str(other.parent))
    (finding,) = report_of(other)["findings"]
    assert (finding["code"], finding["severity"]) == ("cuda-libraries/shadowed", "warning")
    assert finding["fix"]["commands"] == ["unset LD_LIBRARY_PATH"]


def test_mixed_versions(tmp_path, only):
    name, symbol = "libnvJitLink.so.12", "__nvJitLinkAddData_12_4"
    new = library(tmp_path / "sdk" / name, defines(symbol), versions=f"{name} {{ *; }};")
    library(tmp_path / name, defines("older"), versions=f"{name} {{ *; }};")
    sparse = library(tmp_path / "libcusparse.so.12", uses(symbol), needs=[new], runpath="$ORIGIN")
    path = library(tmp_path / "op.so", needs=[sparse], runpath="$ORIGIN")
    finding = only(path, "cuda-libraries/mixed-versions")
    assert (finding["library"], finding["symbols"]) == (name, [symbol])


def test_driver(tmp_path, only):
    require_absent("libcuda.so.1")
    driver = library(tmp_path / "sdk/libcuda.so.1", defines("cuInit"))
    path = library(tmp_path / "op.so", uses("cuInit"), needs=[driver])
    assert only(path, "driver/not-installed")["library"] == "libcuda.so.1"


def test_a_package_that_lacks_its_own_requirements_gets_those(venv, only):
    require_absent("libcublas.so.11")
    cublas = library(venv.root / "sdk/libcublas.so.11")
    path = library(venv.site / "search/_gpu.so", needs=[cublas])
    venv.install("search", requires=["nvidia-cublas-cu11>=11.10"])
    fix = only(path, "cuda-libraries/missing")["fix"]
    assert fix["commands"][-1].endswith(" 'nvidia-cublas-cu11>=11.10'")
    assert "--target" not in str(fix)
