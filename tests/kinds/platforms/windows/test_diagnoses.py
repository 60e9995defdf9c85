"""Findings for Windows binaries, made on any system from DLLs that mingw-w64 builds."""

from dataclasses import replace

import pytest

from abicheck.knowledge.cuda_libraries import cuda_major_of
from abicheck.scanning import pipeline
from support import library, mingw
from support.mingw import dll
from support.scenes import scene_with

pytestmark = mingw.needs_mingw

OLD, NEW = "?check@c10@@YAXH@Z", "?check@c10@@YAXH_N@Z"
MUTEX = {"MSVCP140.dll": ["_Mtx_lock"]}


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site"


@pytest.fixture
def machine(tmp_path, site):
    return lambda **options: mingw.machine(tmp_path / "py", tmp_path / "win", site, **options)


def package(site, name, source=""):
    (site / name).mkdir(parents=True)
    (site / name / "__init__.py").write_text(source)
    return site / name


def torch(site, imports=None, cuda=None):
    version = f"__version__ = '2.13.0'\ncuda = {cuda!r}\n"
    (package(site, "torch") / "version.py").write_text(version)
    return dll(site / "torch/lib/c10.dll", [NEW], imports)


def report(path, runtime):
    return pipeline.judge([str(path)], scene_with(runtime))


def only(path, runtime, code):
    """The one finding, and everything that it says."""
    (binary,) = report(path, runtime).binaries
    assert [finding.code for finding in binary.findings] == [code]
    said = repr(binary.findings[0])
    assert not any(word in said for word in ("LD_LIBRARY_PATH", "apt-get"))
    return binary.findings[0], said


def test_the_chain_down_to_a_missing_dll(tmp_path, machine):
    dll(tmp_path / "middle.dll", ["f"], {"deep.dll": ["g"]})
    top = dll(tmp_path / "top.dll", imports={"middle.dll": ["f"]})
    finding, said = only(top, machine(), "missing-library/not-found")
    assert finding.library == "deep.dll"
    assert "top.dll → middle.dll" in said
    assert "error 126" in said


@pytest.mark.parametrize(("exports", "cures"), [(["f"], True), (["g"], False)])
def test_a_copy_on_path_is_offered_only_if_it_would_do(tmp_path, machine, exports, cures):
    dll(tmp_path / "bin/DEP.dll", exports)
    top = dll(tmp_path / "top.dll", imports={"dep.dll": ["f"]})
    finding, _ = only(top, machine(path=[tmp_path / "bin"]), "windows-dll/only-on-path")
    assert ("os.add_dll_directory" in finding.fix.summary) == cures


def test_condas_python_3_9_does_search_path(tmp_path, machine):
    dll(tmp_path / "bin/dep.dll", ["f"])
    top = dll(tmp_path / "top.dll", imports={"dep.dll": ["f"]})
    runtime = machine(path=[tmp_path / "bin"])
    runtime = replace(runtime, python=runtime.python._replace(is_conda=True, version="3.9.18"))
    assert report(top, runtime).binaries[0].loads


def test_a_missing_torch_export_is_torchs(tmp_path, site):
    torch(site)
    top = dll(tmp_path / "op.pyd", imports={"C10.dll": [OLD]})
    finding, said = only(top, mingw.from_tags(site), "torch-abi/missing-symbol")
    assert finding.symbols == (OLD,)
    assert "error 127" in said
    pytest.importorskip("pycxxfilt", reason="only pycxxfilt reads MSVC's names")
    assert ("torch has", "void c10::check(int, bool)") in finding.evidence


def test_a_cuda_build_on_a_cpu_torch(tmp_path, site):
    torch(site)
    top = dll(tmp_path / "op.pyd", imports={"c10.dll": [NEW], "c10_cuda.dll": ["f"]})
    assert "CPU-only" in only(top, mingw.from_tags(site), "torch-abi/other-variant")[1]


def test_torch_finds_its_own_dependencies_on_path_and_in_the_toolkit(tmp_path, site, machine):
    torch(site, {"dep.dll": ["f"]}, cuda="12.4")
    dll(tmp_path / "bin/dep.dll", ["f"])
    dll(tmp_path / "cuda/bin/cudart64_12.dll", ["f"])
    top = dll(tmp_path / "op.pyd", imports={"c10.dll": [NEW], "cudart64_12.dll": ["f"]})
    toolkit = {"CUDA_PATH_V12_4": str(tmp_path / "cuda")}
    assert report(top, machine(path=[tmp_path / "bin"], **toolkit)).binaries[0].loads
    without = report(top, machine(**toolkit))
    assert without.binaries[0].status == "unknown"
    assert without.findings[0].message.startswith("`import torch` fails: needs dep.dll")


def test_torchs_mkl_is_assumed_only_from_tags(site, machine):
    c10 = torch(site, {"mkl_intel_thread.1.dll": ["f"]})
    assert report(c10, mingw.from_tags(site)).binaries[0].loads
    assert "mkl<=" in only(c10, machine(), "missing-library/not-found")[0].fix.commands[0]


@pytest.mark.parametrize("bundled", [False, True])
def test_another_pythons_dll(tmp_path, bundled):
    if bundled:
        dll(tmp_path / "python310.dll", ["PyLong_FromLong"])
    top = dll(tmp_path / "op.pyd", ["PyInit_op"], {"python310.dll": ["PyLong_FromLong"]})
    assert "Python 3.10" in only(top, mingw.from_tags(), "python-abi/other-libpython")[1]


def test_a_missing_cuda_dll(tmp_path):
    top = dll(tmp_path / "op.dll", imports={"cudart64_110.dll": ["f"], "nvcuda.dll": ["cuInit"]})
    finding, _ = only(top, mingw.from_tags(), "cuda-libraries/missing")
    assert "nvidia-cuda-runtime-cu11" in finding.fix.commands[0]


@pytest.mark.parametrize(
    ("name", "major"),
    [
        ("cudart64_92.dll", 9),
        ("cudart64_110.dll", 11),
        ("CUDART64_12.DLL", 12),
        ("cublasLt64_11.dll", 11),
        ("nvrtc64_120_0.dll", 12),
        ("cufft64_11.dll", 12),
        ("cupti64_2024.1.1.dll", None),
    ],
)
def test_cuda_majors_in_names(name, major):
    assert cuda_major_of(name) == major


def test_the_visual_cxx_runtime(tmp_path, machine):
    top = dll(tmp_path / "op.dll", imports=MUTEX)
    assert report(top, mingw.from_tags()).binaries[0].loads
    assert "vc_redist.x64" in only(top, machine(), "windows-dll/vc-runtime-missing")[1]
    dll(tmp_path / "win/system32/msvcp140.dll", ["other"])
    assert "rename" not in only(top, machine(), "windows-dll/vc-runtime-too-old")[1]


@pytest.mark.parametrize("name", ["MSVCP140D.dll", "ucrtbased.dll", "libomp140.x86_64.dll"])
def test_what_only_visual_studio_installs(tmp_path, name):
    top = dll(tmp_path / "op.dll", imports={name: ["f"]})
    assert only(top, mingw.from_tags(), "windows-dll/developers-runtime")[0].library == name


@pytest.mark.parametrize(
    ("linker", "version", "opts_out", "fails"),
    [
        ((14, 40), (14, 26), False, True),
        ((14, 40), (14, 40), False, False),
        ((14, 39), (14, 26), False, False),
        ((14, 44), (14, 26), True, False),
    ],
)
def test_new_mutexes_in_an_old_msvcp140(tmp_path, machine, linker, version, opts_out, fails):
    names = ["_Mtx_lock", "_Mtx_init_in_situ"]
    dll(tmp_path / "py/msvcp140.dll", names, version=version)
    top = dll(tmp_path / "op.dll", imports={"MSVCP140.dll": names[: 1 + opts_out]})
    mingw.patch(top, linker=linker)
    assert report(top, machine()).binaries[0].loads is not fails
    if fails:
        said = only(top, machine(), "windows-dll/old-msvcp140")[1]
        assert all(word in said for word in ("error 1114", "14.26", "rename"))


def test_an_old_msvcp140_in_another_package(site):
    mingw.patch(torch(site, MUTEX), linker=(14, 42))
    old = dll(package(site, "gui") / "msvcp140.dll", ["_Mtx_lock"], version=(14, 26))
    finding, _ = only(old, mingw.from_tags(site), "windows-dll/old-msvcp140-in-package")
    assert finding.severity == "warning"


def test_a_delay_load_is_a_warning(tmp_path):
    top = dll(tmp_path / "op.dll", delayed={"late.dll": ["f"]})
    finding, _ = only(top, mingw.from_tags(), "windows-dll/delay-load")
    assert (finding.severity, finding.library) == ("warning", "late.dll")


def test_a_missing_ordinal(tmp_path):
    dll(tmp_path / "dep.dll", ["#2"])
    top = dll(tmp_path / "op.dll", imports={"dep.dll": ["#2", "#30"]})
    finding, _ = only(top, mingw.from_tags(), "missing-symbol/undefined")
    assert (finding.library, finding.symbols) == ("dep.dll", ("#30",))


def test_error_193(tmp_path):
    arm = mingw.patch(dll(tmp_path / "arm.dll"), machine=0xAA64)
    assert "error 193" in only(arm, mingw.from_tags(), "wrong-platform/other-architecture")[1]
    elf = library(tmp_path / "linux.so")
    assert "error 193" in only(elf, mingw.from_tags(), "wrong-platform/other-system")[1]


def test_numpy_1(tmp_path, site):
    (package(site, "numpy") / "version.py").write_text("version = '2.1.0'")
    called = {"python311.dll": ["PyCapsule_Type", "PyCapsule_GetPointer", "PyImport_ImportModule"]}
    source = 'const char check[] = "module compiled against ABI version";'
    top = dll(tmp_path / "op.pyd", ["PyInit_op"], called, source=source)
    assert "NumPy 1" in only(top, mingw.from_tags(site), "numpy-abi/built-for-numpy-1")[1]


@pytest.mark.parametrize(
    ("source", "status"), [("os.add_dll_directory(libs)", "ok"), ("", "broken")]
)
def test_a_package_that_adds_its_own_folder(site, source, status):
    root, name = package(site, "pkg", source), f"blas-{'0a' * 16}.dll"
    dll(root / "libs" / name.upper(), ["f"])
    top = dll(root / "core.pyd", ["PyInit_core"], {name: ["f"]})
    (binary,) = report(top, mingw.from_tags(site)).binaries
    assert (binary.loads, binary.status) == (False, status)
